package schemas

import (
	"encoding/json"
	"strings"
)

// APIVersion is the apiVersion of every Skerry manifest.
const APIVersion = "skerry/v1"

// KindApp is the kind whose spec is an AppSpec.
const KindApp = "App"

// Manifest is one declared object. Kind says which type Spec holds.
type Manifest struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Metadata   Metadata        `json:"metadata"`
	Spec       json.RawMessage `json:"spec"`
}

// Metadata names an object. Namespace is its tenant.
type Metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// AnnotationSource names the set of files that an object was applied from, for pruning.
const AnnotationSource = "skerry/source"

// AppSpec declares a long-running service or, with Job, work that ends. It sets one of Replicas, PerSite
// and EveryNode; with none, it has one replica.
type AppSpec struct {
	Image     string `json:"image"`
	Replicas  *int   `json:"replicas,omitempty"`
	PerSite   *int   `json:"perSite,omitempty"`
	EveryNode bool   `json:"everyNode,omitempty"`

	Command   []string          `json:"command,omitempty"`
	Args      []string          `json:"args,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	Resources Requests          `json:"resources,omitzero"`
	ISPs      []string          `json:"isps,omitempty"`
	Ports     []Port            `json:"ports,omitempty"`

	NodeSelector map[string]string  `json:"nodeSelector,omitempty"`
	Affinity     Affinity           `json:"affinity,omitzero"`
	Tolerations  []Toleration       `json:"tolerations,omitempty"`
	Spread       []SpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	// Tiers are filled in order, and then all other sites.
	Tiers []Tier `json:"tiers,omitempty"`
	// Clusters, if set, has Replicas divided among attached clusters and the sites.
	Clusters *AppClusters `json:"clusters,omitempty"`
	// An app of higher Priority is placed first and, unless its PreemptionPolicy is Never, may evict lower ones.
	Priority         int    `json:"priority,omitempty"`
	PreemptionPolicy string `json:"preemptionPolicy,omitempty"`

	WhenDisconnected Disconnected `json:"whenDisconnected,omitempty"`
	// DisconnectedGracePeriodSeconds is how long a task is left on its node after that is lost.
	DisconnectedGracePeriodSeconds int  `json:"disconnectedGracePeriodSeconds,omitempty"`
	TerminationGracePeriodSeconds  *int `json:"terminationGracePeriodSeconds,omitempty"`

	// These are the main container's, as in a ContainerSpec.
	ImagePullPolicy PullPolicy           `json:"imagePullPolicy,omitempty"`
	WorkingDir      string               `json:"workingDir,omitempty"`
	EnvValueFrom    map[string]EnvSource `json:"envValueFrom,omitempty"`
	EnvFrom         []EnvFrom            `json:"envFrom,omitempty"`
	Limits          *Limits              `json:"limits,omitempty"`
	VolumeMounts    []VolumeMount        `json:"volumeMounts,omitempty"`
	Devices         []Device             `json:"devices,omitempty"`
	SecurityContext SecurityContext      `json:"securityContext,omitzero"`
	ReadinessProbe  *Probe               `json:"readinessProbe,omitempty"`
	LivenessProbe   *Probe               `json:"livenessProbe,omitempty"`
	StartupProbe    *Probe               `json:"startupProbe,omitempty"`
	Lifecycle       Lifecycle            `json:"lifecycle,omitzero"`

	InitContainers   []ContainerSpec `json:"initContainers,omitempty"`
	Sidecars         []ContainerSpec `json:"sidecars,omitempty"`
	Volumes          []VolumeSpec    `json:"volumes,omitempty"`
	ImagePullSecrets []NameRef       `json:"imagePullSecrets,omitempty"`
	HostNetwork      bool            `json:"hostNetwork,omitempty"`
	Hostname         string          `json:"hostname,omitempty"`

	Strategy                Strategy   `json:"strategy,omitzero"`
	MinReadySeconds         int        `json:"minReadySeconds,omitempty"`
	ProgressDeadlineSeconds int        `json:"progressDeadlineSeconds,omitempty"`
	Overrides               []Override `json:"overrides,omitempty"`
	Autoscale               *Autoscale `json:"autoscale,omitempty"`
	Job                     *JobSpec   `json:"job,omitempty"`
}

// Main has the fields of the main container.
func (s *AppSpec) Main() ContainerSpec {
	return ContainerSpec{
		Image: s.Image, ImagePullPolicy: s.ImagePullPolicy, Command: s.Command, Args: s.Args, WorkingDir: s.WorkingDir,
		Env: s.Env, EnvValueFrom: s.EnvValueFrom, EnvFrom: s.EnvFrom, Resources: s.Resources, Limits: s.Limits,
		VolumeMounts: s.VolumeMounts, Devices: s.Devices, SecurityContext: s.SecurityContext,
		ReadinessProbe: s.ReadinessProbe, LivenessProbe: s.LivenessProbe, StartupProbe: s.StartupProbe, Lifecycle: s.Lifecycle,
	}
}

// SetMain is the reverse of Main. The main container has no name.
func (s *AppSpec) SetMain(c ContainerSpec) {
	s.Image, s.ImagePullPolicy, s.Command, s.Args, s.WorkingDir = c.Image, c.ImagePullPolicy, c.Command, c.Args, c.WorkingDir
	s.Env, s.EnvValueFrom, s.EnvFrom, s.Resources, s.Limits = c.Env, c.EnvValueFrom, c.EnvFrom, c.Resources, c.Limits
	s.VolumeMounts, s.Devices, s.SecurityContext = c.VolumeMounts, c.Devices, c.SecurityContext
	s.ReadinessProbe, s.LivenessProbe, s.StartupProbe, s.Lifecycle = c.ReadinessProbe, c.LivenessProbe, c.StartupProbe, c.Lifecycle
}

// Protocol is the transport of a port.
type Protocol string

// The protocols of a port.
const (
	TCP Protocol = "TCP"
	UDP Protocol = "UDP"
)

// Port asks for one host port that leads to ContainerPort or, with Count, for
// a block of consecutive ports that are mapped one to one. HostPort fixes the
// port, or the first of the block; without it placement picks.
type Port struct {
	Name          string `json:"name"`
	ContainerPort int    `json:"containerPort,omitempty"`
	HostPort      int    `json:"hostPort,omitempty"`
	// HostIP narrows a fixed HostPort to one of the node's addresses.
	HostIP   string   `json:"hostIP,omitempty"`
	Count    int      `json:"count,omitempty"`
	Protocol Protocol `json:"protocol,omitempty"`
	// Private keeps it from being published. Without an address of its own, a container has it at its node's loopback.
	Private bool `json:"private,omitempty"`
}

// Size is the number of host ports that p takes.
func (p Port) Size() int { return max(1, p.Count) }

// Variable is the environment variable that tells a task which port to listen on for p.
func (p Port) Variable() string {
	return "PORT_" + strings.ToUpper(strings.ReplaceAll(p.Name, "-", "_"))
}

// Disconnected says what becomes of a task whose node is lost.
type Disconnected string

// The values of whenDisconnected.
const (
	DisconnectedReplace Disconnected = "replace"
	DisconnectedKeep    Disconnected = "keep"
	DisconnectedStop    Disconnected = "stop" // it runs only under a lease, and is replaced once that has run out
)
