package schemas

import (
	"slices"
	"time"
)

// Template is what the tasks of one revision of an app share, in the sites that have the same
// overrides, with defaults filled in and quantities and config resolved. A change to it replaces the tasks.
type Template struct {
	Tenant string            `json:"tenant"`
	App    string            `json:"app"`
	Labels map[string]string `json:"labels,omitempty"`
	// Image, Command, Args, Env and Setup are the main container's.
	Image   string            `json:"image"`
	Command []string          `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Resources is reserved for all the containers together.
	Resources Resources        `json:"resources,omitzero"`
	Extended  map[string]int64 `json:"extended,omitempty"`
	// BandwidthBits is reserved on the line to each of ISPs, or with none on
	// the node's first line.
	BandwidthBits    int64              `json:"bandwidthBits,omitempty"`
	ISPs             []string           `json:"isps,omitempty"`
	Ports            []Port             `json:"ports,omitempty"`
	NodeSelector     map[string]string  `json:"nodeSelector,omitempty"`
	Affinity         Affinity           `json:"affinity,omitzero"`
	Tolerations      []Toleration       `json:"tolerations,omitempty"`
	Spread           []SpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	WhenDisconnected Disconnected       `json:"whenDisconnected"`
	StopGraceSeconds int                `json:"stopGraceSeconds"`
	// AwayGraceSeconds is the app's disconnectedGracePeriodSeconds.
	AwayGraceSeconds int `json:"awayGraceSeconds,omitempty"`

	Setup *Setup `json:"setup,omitempty"`
	// Init run to completion in order, before the others start. Sidecars share the main container's network.
	Init        []TaskContainer `json:"init,omitempty"`
	Sidecars    []TaskContainer `json:"sidecars,omitempty"`
	Volumes     []TaskVolume    `json:"volumes,omitempty"`
	PullSecrets []SecretValue   `json:"pullSecrets,omitempty"`
	HostNetwork bool            `json:"hostNetwork,omitempty"`
	// Hostname may name variables, as command does.
	Hostname string `json:"hostname,omitempty"`
	// Job is set if a task ends when its main container exits, and is never started again.
	Job bool `json:"job,omitempty"`
	// Restarted tells the tasks after a restart from those before.
	Restarted string `json:"restarted,omitempty"`
}

// TaskContainer is one of a task's containers.
type TaskContainer struct {
	// Name is empty for the main one.
	Name    string            `json:"name,omitempty"`
	Image   string            `json:"image"`
	Command []string          `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Setup
}

// Setup is what a container has beyond an image, a command and variables.
type Setup struct {
	PullPolicy PullPolicy             `json:"pullPolicy,omitempty"`
	WorkingDir string                 `json:"workingDir,omitempty"`
	SecretEnv  map[string]SecretValue `json:"secretEnv,omitempty"`
	// Limits has the cpu and memory that are enforced, of which 0 is none. Only a template's own may be nil, for its Resources.
	Limits    *Resources      `json:"limits,omitempty"`
	Mounts    []VolumeMount   `json:"mounts,omitempty"`
	Devices   []Device        `json:"devices,omitempty"`
	Security  SecurityContext `json:"security,omitzero"`
	Readiness *Probe          `json:"readiness,omitempty"`
	Liveness  *Probe          `json:"liveness,omitempty"`
	Startup   *Probe          `json:"startup,omitempty"`
	Lifecycle Lifecycle       `json:"lifecycle,omitzero"`
}

// VolumeKind is what a TaskVolume is made of.
type VolumeKind string

// The kinds of volume.
const (
	VolumeFiles   VolumeKind = "files"   // read-only, from a ConfigMap or Secret
	VolumeEmpty   VolumeKind = "empty"   // goes with its task
	VolumeMemory  VolumeKind = "memory"  // the same, off the disk
	VolumeHost    VolumeKind = "host"    // Source is a path on the node
	VolumeReplica VolumeKind = "replica" // lasts; one for each slot
	VolumeClaim   VolumeKind = "claim"   // lasts; Source is its name
)

// TaskVolume is a VolumeSpec, resolved.
type TaskVolume struct {
	Name   string     `json:"name"`
	Kind   VolumeKind `json:"kind"`
	Source string     `json:"source,omitempty"`
	// HostType is a HostPath's Type.
	HostType  string `json:"hostType,omitempty"`
	SizeBytes int64  `json:"sizeBytes,omitempty"`
	Files     []File `json:"files,omitempty"`
}

// File holds Data or, if that is set, the value of Secret. Its path is relative.
type File struct {
	Path   string       `json:"path"`
	Mode   FileMode     `json:"mode"`
	Data   []byte       `json:"data,omitempty"`
	Secret *SecretValue `json:"secret,omitempty"`
}

// Main is the main container.
func (t *Template) Main() TaskContainer {
	main := TaskContainer{Image: t.Image, Command: t.Command, Args: t.Args, Env: t.Env}
	if t.Setup != nil {
		main.Setup = *t.Setup
	}
	if main.Limits == nil {
		main.Limits = new(t.Resources)
	}
	return main
}

// Containers has the main one, the sidecars and the init containers, in that order.
func (t *Template) Containers() []TaskContainer {
	return slices.Concat([]TaskContainer{t.Main()}, t.Sidecars, t.Init)
}

// Secrets has every value that a task needs, maybe more than once, in no order.
func (t *Template) Secrets() []SecretValue {
	values := slices.Clone(t.PullSecrets)
	for _, c := range t.Containers() {
		for _, value := range c.SecretEnv {
			values = append(values, value)
		}
	}
	for _, volume := range t.Volumes {
		for _, file := range volume.Files {
			if file.Secret != nil {
				values = append(values, *file.Secret)
			}
		}
	}
	return values
}

// Lasting names the volume as a task in a slot has it, unless it goes with its task.
func (t *Template) Lasting(volume *TaskVolume, slot int) (VolumeID, bool) {
	if volume.Kind == VolumeReplica {
		return VolumeID{Tenant: t.Tenant, Name: ReplicaVolume(t.App, volume.Name, slot)}, true
	}
	return VolumeID{Tenant: t.Tenant, Name: volume.Source}, volume.Kind == VolumeClaim
}

// Pinned reports whether the template's tasks have lasting volumes, and so stay on their nodes.
func (t *Template) Pinned() bool {
	return slices.ContainsFunc(t.Volumes, func(v TaskVolume) bool { return v.Kind == VolumeReplica || v.Kind == VolumeClaim })
}

// Feature is something that not every runtime can do.
type Feature string

// The features.
const (
	FeatureMounts   Feature = "volumes"
	FeatureSidecars Feature = "sidecars"
	FeatureInit     Feature = "init containers"
	FeatureSecurity Feature = "a security context or devices"
)

// Needs has the features that the template's tasks use.
func (t *Template) Needs() (needs []Feature) {
	if t.Setup == nil && len(t.Sidecars)+len(t.Init) == 0 {
		return nil
	}
	need := func(feature Feature, used bool) {
		if used && !slices.Contains(needs, feature) {
			needs = append(needs, feature)
		}
	}
	need(FeatureSidecars, len(t.Sidecars) > 0)
	need(FeatureInit, len(t.Init) > 0)
	for _, c := range t.Containers() {
		s := &c.Security
		need(FeatureMounts, len(c.Mounts) > 0)
		need(FeatureSecurity, len(c.Devices)+len(s.Capabilities.Add)+len(s.Capabilities.Drop)+len(s.SupplementalGroups) > 0 || s.RunAsUser != nil ||
			s.RunAsGroup != nil || s.RunAsUserName != "" || s.RunAsNonRoot || s.FSGroup != nil || s.ReadOnlyRootFilesystem || s.AllowPrivilegeEscalation != nil || s.Privileged)
	}
	return needs
}

// Leased reports whether the template's tasks run only under a lease.
func (t *Template) Leased() bool { return t.WhenDisconnected == DisconnectedStop }

// StopGrace is the time between asking a task to stop and killing it.
func (t *Template) StopGrace() time.Duration { return time.Duration(t.StopGraceSeconds) * time.Second }

// AwayGrace is how long a task is left on its node after that is lost.
func (t *Template) AwayGrace() time.Duration { return time.Duration(t.AwayGraceSeconds) * time.Second }
