package schemas

import (
	"encoding/json"
	"strconv"
)

// Unless they say otherwise, the types in this file have the names, shapes and meanings that Kubernetes gives them.

// ContainerSpec is a sidecar or an init container. An AppSpec has the same fields for its main one.
type ContainerSpec struct {
	Name            string               `json:"name"`
	Image           string               `json:"image"`
	ImagePullPolicy PullPolicy           `json:"imagePullPolicy,omitempty"`
	Command         []string             `json:"command,omitempty"`
	Args            []string             `json:"args,omitempty"`
	WorkingDir      string               `json:"workingDir,omitempty"`
	Env             map[string]string    `json:"env,omitempty"`
	EnvValueFrom    map[string]EnvSource `json:"envValueFrom,omitempty"`
	EnvFrom         []EnvFrom            `json:"envFrom,omitempty"`
	Resources       Requests             `json:"resources,omitzero"`
	Limits          *Limits              `json:"limits,omitempty"`
	VolumeMounts    []VolumeMount        `json:"volumeMounts,omitempty"`
	Devices         []Device             `json:"devices,omitempty"`
	SecurityContext SecurityContext      `json:"securityContext,omitzero"`
	ReadinessProbe  *Probe               `json:"readinessProbe,omitempty"`
	LivenessProbe   *Probe               `json:"livenessProbe,omitempty"`
	StartupProbe    *Probe               `json:"startupProbe,omitempty"`
	Lifecycle       Lifecycle            `json:"lifecycle,omitzero"`
}

// PullPolicy says where an image comes from. With none, its tag is resolved to a digest, which a node pulls if it lacks it.
type PullPolicy string

// PullNever runs the image that the node holds under that name.
const PullNever PullPolicy = "Never"

// Limits are enforced in place of what a container reserves. What they leave out is not limited.
type Limits struct {
	CPU    Quantity `json:"cpu,omitempty"`
	Memory Quantity `json:"memory,omitempty"`
}

// EnvSource is where the value of one variable comes from. Just one field is set.
type EnvSource struct {
	ConfigMapKeyRef *KeyRef `json:"configMapKeyRef,omitempty"`
	SecretKeyRef    *KeyRef `json:"secretKeyRef,omitempty"`
}

// KeyRef names one value of a ConfigMap or Secret of the app's tenant.
type KeyRef struct {
	Name     string `json:"name"`
	Key      string `json:"key"`
	Optional bool   `json:"optional,omitempty"`
}

// EnvFrom makes a variable of each value of a ConfigMap or Secret. Later ones, and then env and envValueFrom, outrank it.
type EnvFrom struct {
	ConfigMapRef *NameRef `json:"configMapRef,omitempty"`
	SecretRef    *NameRef `json:"secretRef,omitempty"`
	Prefix       string   `json:"prefix,omitempty"`
}

// NameRef names a ConfigMap or Secret of the app's tenant.
type NameRef struct {
	Name     string `json:"name"`
	Optional bool   `json:"optional,omitempty"`
}

// Device gives a container one of the host's, as Docker's --device does.
type Device struct {
	HostPath      string `json:"hostPath"`
	ContainerPath string `json:"containerPath,omitempty"`
	// Permissions has some of r, w and m; with none, all.
	Permissions string `json:"permissions,omitempty"`
}

// SecurityContext is who a container runs as, and what it may do.
type SecurityContext struct {
	RunAsUser  *int `json:"runAsUser,omitempty"`
	RunAsGroup *int `json:"runAsGroup,omitempty"`
	// RunAsUserName is a user of the image, with :GROUP if need be, in place of those numbers.
	RunAsUserName      string `json:"runAsUserName,omitempty"`
	RunAsNonRoot       bool   `json:"runAsNonRoot,omitempty"`
	SupplementalGroups []int  `json:"supplementalGroups,omitempty"`
	// FSGroup is a further group, which owns the task's files and its new volumes.
	FSGroup                  *int         `json:"fsGroup,omitempty"`
	Capabilities             Capabilities `json:"capabilities,omitzero"`
	ReadOnlyRootFilesystem   bool         `json:"readOnlyRootFilesystem,omitempty"`
	AllowPrivilegeEscalation *bool        `json:"allowPrivilegeEscalation,omitempty"`
	Privileged               bool         `json:"privileged,omitempty"`
}

// Capabilities are Linux's, without CAP_, or ALL.
type Capabilities struct {
	Add  []string `json:"add,omitempty"`
	Drop []string `json:"drop,omitempty"`
}

// Probe is a check that a node makes of a container. Just one action is set, and a number that is 0 has its default.
type Probe struct {
	Exec      *ExecAction `json:"exec,omitempty"`
	HTTPGet   *HTTPAction `json:"httpGet,omitempty"`
	TCPSocket *TCPAction  `json:"tcpSocket,omitempty"`

	InitialDelaySeconds int `json:"initialDelaySeconds,omitempty"`
	PeriodSeconds       int `json:"periodSeconds,omitempty"`
	TimeoutSeconds      int `json:"timeoutSeconds,omitempty"`
	SuccessThreshold    int `json:"successThreshold,omitempty"`
	FailureThreshold    int `json:"failureThreshold,omitempty"`
}

// The defaults of a Probe. Its SuccessThreshold is 1.
const (
	DefaultProbePeriodSeconds    = 10
	DefaultProbeTimeoutSeconds   = 1
	DefaultProbeFailureThreshold = 3
)

// ExecAction runs a command in the container, and passes if that exits with 0.
type ExecAction struct {
	Command []string `json:"command"`
}

// HTTPAction passes on a status from 200 to 399. Port is a number in the container, or the name of one of the app's.
type HTTPAction struct {
	Path        string       `json:"path,omitempty"`
	Port        IntOrString  `json:"port"`
	Scheme      string       `json:"scheme,omitempty"`
	HTTPHeaders []HTTPHeader `json:"httpHeaders,omitempty"`
}

// HTTPHeader is one header of a request.
type HTTPHeader struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// TCPAction passes if the port takes a connection.
type TCPAction struct {
	Port IntOrString `json:"port"`
}

// Lifecycle is how a container is stopped.
type Lifecycle struct {
	// PreStop runs before the signal, and counts against the grace period.
	PreStop    *Hook  `json:"preStop,omitempty"`
	StopSignal string `json:"stopSignal,omitempty"`
}

// Hook has just one action set.
type Hook struct {
	Exec    *ExecAction  `json:"exec,omitempty"`
	HTTPGet *HTTPAction  `json:"httpGet,omitempty"`
	Sleep   *SleepAction `json:"sleep,omitempty"`
}

// SleepAction waits.
type SleepAction struct {
	Seconds int `json:"seconds"`
}

// IntOrString is a whole number, or text such as 25% or a port's name. In JSON a number has no quotes.
type IntOrString string

// Int is the number, if it is one.
func (v IntOrString) Int() (int, bool) {
	n, err := strconv.Atoi(string(v))
	return n, err == nil
}

// MarshalJSON implements json.Marshaler.
func (v IntOrString) MarshalJSON() ([]byte, error) {
	if n, ok := v.Int(); ok {
		return json.Marshal(n)
	}
	return json.Marshal(string(v))
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *IntOrString) UnmarshalJSON(data []byte) error {
	var number json.Number
	if err := json.Unmarshal(data, &number); err != nil {
		return json.Unmarshal(data, (*string)(v))
	}
	*v = IntOrString(number)
	return nil
}
