package divide

import "github.com/skerry-edge/skerry/schemas"

// These are the parts of Kubernetes' objects that an app can set. What has no field here, no tenant can ask for.

type object struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Spec       spec     `json:"spec,omitempty"`
	// These are a ConfigMap's.
	Immutable  bool              `json:"immutable,omitempty"`
	BinaryData map[string][]byte `json:"binaryData,omitempty"`
}

type spec interface{ isSpec() }

func (deploymentSpec) isSpec() {}
func (serviceSpec) isSpec()    {}
func (policySpec) isSpec()     {}

type metadata struct {
	Name        string            `json:"name,omitempty"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type policySpec struct{ schemas.NetworkPolicySpec }

type serviceSpec struct {
	Selector map[string]string     `json:"selector"`
	Ports    []schemas.ServicePort `json:"ports"`
}

type deploymentSpec struct {
	Replicas             int                   `json:"replicas"`
	Selector             schemas.LabelSelector `json:"selector"`
	Template             podTemplate           `json:"template"`
	Strategy             strategy              `json:"strategy"`
	MinReadySeconds      int                   `json:"minReadySeconds,omitempty"`
	ProgressDeadline     int                   `json:"progressDeadlineSeconds,omitempty"`
	RevisionHistoryLimit int                   `json:"revisionHistoryLimit"`
	Paused               bool                  `json:"paused"`
}

type strategy struct {
	Type          string                `json:"type"`
	RollingUpdate schemas.RollingUpdate `json:"rollingUpdate,omitzero"`
}

type podTemplate struct {
	Metadata metadata `json:"metadata"`
	Spec     podSpec  `json:"spec"`
}

type podSpec struct {
	Containers       []container                `json:"containers"`
	InitContainers   []container                `json:"initContainers,omitempty"`
	Volumes          []volume                   `json:"volumes,omitempty"`
	ImagePullSecrets []schemas.NameRef          `json:"imagePullSecrets,omitempty"`
	Hostname         string                     `json:"hostname,omitempty"`
	GraceSeconds     int                        `json:"terminationGracePeriodSeconds"`
	NodeSelector     map[string]string          `json:"nodeSelector,omitempty"`
	Affinity         schemas.Affinity           `json:"affinity,omitzero"`
	Spread           []schemas.SpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	Security         podSecurity                `json:"securityContext"`
	// These are always false.
	Token        bool `json:"automountServiceAccountToken"`
	ServiceLinks bool `json:"enableServiceLinks"`
}

type podSecurity struct {
	FSGroup            *int           `json:"fsGroup,omitempty"`
	SupplementalGroups []int          `json:"supplementalGroups,omitempty"`
	Seccomp            seccompProfile `json:"seccompProfile"`
}

type seccompProfile struct {
	Type string `json:"type"`
}

type container struct {
	Name       string                `json:"name"`
	Image      string                `json:"image"`
	PullPolicy schemas.PullPolicy    `json:"imagePullPolicy"`
	Command    []string              `json:"command,omitempty"`
	Args       []string              `json:"args,omitempty"`
	WorkingDir string                `json:"workingDir,omitempty"`
	Env        []variable            `json:"env"`
	Ports      []containerPort       `json:"ports,omitempty"`
	Resources  resources             `json:"resources,omitzero"`
	Mounts     []schemas.VolumeMount `json:"volumeMounts,omitempty"`
	Security   security              `json:"securityContext,omitzero"`
	Readiness  *schemas.Probe        `json:"readinessProbe,omitempty"`
	Liveness   *schemas.Probe        `json:"livenessProbe,omitempty"`
	Startup    *schemas.Probe        `json:"startupProbe,omitempty"`
	Lifecycle  lifecycle             `json:"lifecycle,omitzero"`
}

type security struct {
	RunAsUser                *int                 `json:"runAsUser,omitempty"`
	RunAsGroup               *int                 `json:"runAsGroup,omitempty"`
	RunAsNonRoot             bool                 `json:"runAsNonRoot,omitempty"`
	Capabilities             schemas.Capabilities `json:"capabilities,omitzero"`
	ReadOnlyRootFilesystem   bool                 `json:"readOnlyRootFilesystem,omitempty"`
	AllowPrivilegeEscalation *bool                `json:"allowPrivilegeEscalation,omitempty"`
}

type lifecycle struct {
	PreStop *schemas.Hook `json:"preStop,omitempty"`
}

type resources struct {
	Requests map[string]string `json:"requests,omitempty"`
	Limits   map[string]string `json:"limits,omitempty"`
}

type containerPort struct {
	Name          string           `json:"name"`
	ContainerPort int              `json:"containerPort"`
	Protocol      schemas.Protocol `json:"protocol"`
}

type variable struct {
	Name  string       `json:"name"`
	Value string       `json:"value,omitempty"`
	From  variableFrom `json:"valueFrom,omitzero"`
}

type variableFrom struct {
	Secret *schemas.KeyRef `json:"secretKeyRef,omitempty"`
	Field  *fieldRef       `json:"fieldRef,omitempty"`
}

type fieldRef struct {
	APIVersion string `json:"apiVersion"`
	Path       string `json:"fieldPath"`
}

type volume struct {
	Name      string                   `json:"name"`
	ConfigMap *schemas.ConfigMapSource `json:"configMap,omitempty"`
	Secret    *schemas.SecretSource    `json:"secret,omitempty"`
	EmptyDir  *emptyDir                `json:"emptyDir,omitempty"`
}

type emptyDir struct {
	Medium    string `json:"medium,omitempty"`
	SizeLimit int64  `json:"sizeLimit,omitempty,string"`
}
