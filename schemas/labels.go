package schemas

import "time"

// LabelChange sets some of the operator's labels on a node or a site, and removes others.
type LabelChange struct {
	Set    map[string]string `json:"set,omitempty"`
	Remove []string          `json:"remove,omitempty"`
}

// TaintChange sets and removes taints, each by its key and effect. To Remove, an empty effect stands for all.
type TaintChange struct {
	Set    []Taint `json:"set,omitempty"`
	Remove []Taint `json:"remove,omitempty"`
}

// KindMetricLabel is the kind whose spec is a MetricLabelSpec.
const KindMetricLabel = "MetricLabel"

// MetricLabelSpec turns the result of a PromQL query into a label on each node.
type MetricLabelSpec struct {
	// URL is that of a Prometheus server.
	URL   string `json:"url"`
	Query string `json:"query"`
	// Label gets the value as a whole number, rounded to a multiple of Step.
	Label string `json:"label,omitempty"`
	Step  int    `json:"step,omitempty"`
	// TimeLabel gets the time at which the value was first seen, in Unix seconds.
	TimeLabel string `json:"timeLabel,omitempty"`
	// Interval is the time between queries. A value that none confirms for ExpireAfter is removed.
	Interval    string `json:"interval,omitempty"`
	ExpireAfter string `json:"expireAfter,omitempty"`
	// NodeFrom and SiteFrom name the labels of a series that say which node it is about.
	NodeFrom string `json:"nodeFrom,omitempty"`
	SiteFrom string `json:"siteFrom,omitempty"`
	// Clusters are those whose Kubernetes Nodes get the labels too.
	Clusters *ClusterSelector `json:"clusters,omitempty"`
	// QueryFrom is empty for the centre, or QueryFromCluster.
	QueryFrom string `json:"queryFrom,omitempty"`
	// ClusterFrom names the label of a series that says which cluster its node is in.
	ClusterFrom string `json:"clusterFrom,omitempty"`
}

// Who asks Prometheus. With QueryFromCluster each cluster's agent does, and Skerry's own nodes get no label.
const (
	QueryFromCentre  = "centre"
	QueryFromCluster = "cluster"
)

// EventMetricClusterChecked says that a MetricLabel does better or worse in a cluster, or labels more or fewer nodes. Its Reason is a MetricState.
const EventMetricClusterChecked EventType = "metriclabel.cluster-checked"

// MetricState is how a MetricLabel's latest query went.
type MetricState string

// The states of a MetricLabel.
const (
	MetricWaiting MetricState = "waiting" // it has not run yet
	MetricOK      MetricState = "ok"
	MetricPartial MetricState = "partial" // some of the answer could not be used
	MetricFailing MetricState = "failing"
)

// MetricLabel is a MetricLabel and how it is doing.
type MetricLabel struct {
	Name    string      `json:"name"`
	Label   string      `json:"label"`
	State   MetricState `json:"state"`
	Since   time.Time   `json:"since"`
	Message string      `json:"message,omitempty"`
	// Nodes have the label at present.
	Nodes    int      `json:"nodes"`
	Manifest Manifest `json:"manifest"`
	// Clusters has each that it selects. State, Message and Nodes cover them too.
	Clusters []ClusterMetric `json:"clusters,omitempty"`
}

// ClusterMetric is how a MetricLabel is doing in one cluster.
type ClusterMetric struct {
	Cluster string      `json:"cluster"`
	State   MetricState `json:"state"`
	Since   time.Time   `json:"since"`
	Message string      `json:"message,omitempty"`
	Nodes   int         `json:"nodes"`
}
