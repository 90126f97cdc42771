package schemas

import (
	"fmt"
	"strings"
	"time"
)

// The types in this file have the names, shapes and meanings that Kubernetes gives them.

// Affinity draws an app's tasks to some nodes, or to or away from other tasks.
type Affinity struct {
	NodeAffinity    NodeAffinity `json:"nodeAffinity,omitzero"`
	PodAffinity     PodAffinity  `json:"podAffinity,omitzero"`
	PodAntiAffinity PodAffinity  `json:"podAntiAffinity,omitzero"`
}

// NodeAffinity chooses nodes by their labels.
type NodeAffinity struct {
	Required  *NodeSelector       `json:"requiredDuringSchedulingIgnoredDuringExecution,omitempty"`
	Preferred []PreferredNodeTerm `json:"preferredDuringSchedulingIgnoredDuringExecution,omitempty"`
}

// NodeSelector matches a node that any of its terms matches.
type NodeSelector struct {
	Terms []NodeTerm `json:"nodeSelectorTerms"`
}

// NodeTerm matches a node that meets all of its requirements. An empty one matches none.
type NodeTerm struct {
	MatchExpressions []Requirement `json:"matchExpressions,omitempty"`
	// MatchFields can read only FieldName.
	MatchFields []Requirement `json:"matchFields,omitempty"`
}

// FieldName is a node's host name, as a key in MatchFields.
const FieldName = "metadata.name"

// PreferredNodeTerm adds its weight, from 1 to 100, to the nodes that it matches.
type PreferredNodeTerm struct {
	Weight     int      `json:"weight"`
	Preference NodeTerm `json:"preference"`
}

// Operator compares a label with a requirement's values, or a taint with a toleration.
type Operator string

// The operators. Gt and Lt are for nodes only, and Equal for tolerations.
const (
	OpIn           Operator = "In"
	OpNotIn        Operator = "NotIn"
	OpExists       Operator = "Exists"
	OpDoesNotExist Operator = "DoesNotExist"
	OpGt           Operator = "Gt"
	OpLt           Operator = "Lt"
	OpEqual        Operator = "Equal"
)

// Requirement is a condition on one label.
type Requirement struct {
	Key      string   `json:"key"`
	Operator Operator `json:"operator"`
	Values   []string `json:"values,omitempty"`
}

func (r Requirement) String() string {
	switch {
	case len(r.Values) == 0:
		return r.Key + " " + string(r.Operator)
	case len(r.Values) > 1:
		return fmt.Sprintf("%s %s (%.200s)", r.Key, r.Operator, strings.Join(r.Values, ", "))
	case r.Operator == OpIn:
		return r.Key + "=" + r.Values[0]
	}
	return r.Key + " " + string(r.Operator) + " " + r.Values[0]
}

// PodAffinity places tasks by the tasks that are already there.
type PodAffinity struct {
	Required  []PodTerm          `json:"requiredDuringSchedulingIgnoredDuringExecution,omitempty"`
	Preferred []PreferredPodTerm `json:"preferredDuringSchedulingIgnoredDuringExecution,omitempty"`
}

// PreferredPodTerm counts its weight, from 1 to 100, for each task that it matches.
type PreferredPodTerm struct {
	Weight int     `json:"weight"`
	Term   PodTerm `json:"podAffinityTerm"`
}

// PodTerm is some tasks, and the nodes that share a value of the label TopologyKey with theirs.
type PodTerm struct {
	// LabelSelector matches no task if it is nil.
	LabelSelector *LabelSelector `json:"labelSelector,omitempty"`
	TopologyKey   string         `json:"topologyKey"`
	// With neither Namespaces nor NamespaceSelector, the tasks are those of the app's own tenant.
	Namespaces        []string       `json:"namespaces,omitempty"`
	NamespaceSelector *LabelSelector `json:"namespaceSelector,omitempty"`
	// The tasks must also have, or not have, the app's own value of these labels.
	MatchLabelKeys    []string `json:"matchLabelKeys,omitempty"`
	MismatchLabelKeys []string `json:"mismatchLabelKeys,omitempty"`
}

// LabelSelector matches the labels that meet all of its parts. An empty one matches all.
type LabelSelector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty"`
}

// Labels that selectors can read although nobody sets them.
const (
	// LabelTenant is a tenant's name, for a NamespaceSelector.
	LabelTenant = "kubernetes.io/metadata.name"
	// LabelTemplate tells the tasks of one revision from those of another.
	LabelTemplate = "pod-template-hash"
)

// The values of a SpreadConstraint's WhenUnsatisfiable, and of its two policies.
const (
	DoNotSchedule  = "DoNotSchedule"
	ScheduleAnyway = "ScheduleAnyway"
	Honor          = "Honor"
	Ignore         = "Ignore"
)

// SpreadConstraint keeps the number of matching tasks even over the values of TopologyKey.
type SpreadConstraint struct {
	MaxSkew            int            `json:"maxSkew"`
	TopologyKey        string         `json:"topologyKey"`
	WhenUnsatisfiable  string         `json:"whenUnsatisfiable"`
	LabelSelector      *LabelSelector `json:"labelSelector,omitempty"`
	MatchLabelKeys     []string       `json:"matchLabelKeys,omitempty"`
	MinDomains         *int           `json:"minDomains,omitempty"`
	NodeAffinityPolicy string         `json:"nodeAffinityPolicy,omitempty"` // Honor if empty
	NodeTaintsPolicy   string         `json:"nodeTaintsPolicy,omitempty"`   // Ignore if empty
}

// Effect is what a taint does to the tasks that do not tolerate it.
type Effect string

// The effects.
const (
	NoSchedule       Effect = "NoSchedule"
	PreferNoSchedule Effect = "PreferNoSchedule"
	NoExecute        Effect = "NoExecute" // also stops those that run
)

// Check says why e is not an effect.
func (e Effect) Check() error {
	if e != NoSchedule && e != PreferNoSchedule && e != NoExecute {
		return fmt.Errorf("%.80q is not an effect; use NoSchedule, PreferNoSchedule or NoExecute", e)
	}
	return nil
}

// Taint keeps tasks off a node.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect Effect `json:"effect"`
	// Added is set by the centre. A toleration's seconds count from it.
	Added time.Time `json:"timeAdded,omitzero"`
}

func (t Taint) String() string {
	return strings.TrimSuffix(t.Key+"="+t.Value, "=") + ":" + string(t.Effect)
}

// Toleration lets an app's tasks onto nodes with a taint. An empty Key or Effect stands for any.
type Toleration struct {
	Key      string   `json:"key,omitempty"`
	Operator Operator `json:"operator,omitempty"` // Equal if empty
	Value    string   `json:"value,omitempty"`
	Effect   Effect   `json:"effect,omitempty"`
	// Seconds is how long a task stays under a NoExecute taint; nil is for ever.
	Seconds *int `json:"tolerationSeconds,omitempty"`
}

// The values of an app's PreemptionPolicy.
const (
	PreemptLowerPriority = "PreemptLowerPriority"
	PreemptNever         = "Never"
)
