package schemas

import "time"

// The kinds about attached clusters. Only an admin may apply them.
const (
	KindCluster      = "Cluster"
	KindClusterGrant = "ClusterGrant"
)

// RoleCluster lets the agents of one cluster connect.
const RoleCluster = "cluster"

// LabelCluster is one that every cluster has, with its name.
const LabelCluster = "skerry/cluster"

// AnyTenant stands for all of them.
const AnyTenant = "*"

// PathClusters goes on with a cluster's name, and then a path of its Kubernetes API.
const PathClusters = "/clusters/"

// ClusterDomain follows a cluster's name in a TLS server name, with which a request needs no PathClusters.
const ClusterDomain = ".cluster.skerry.invalid"

// What becomes of an attached cluster.
const (
	EventClusterBound    EventType = "cluster.bound"    // its first agent has connected
	EventClusterSwitched EventType = "cluster.switched" // an operator has given its name to another
	EventClusterReady    EventType = "cluster.ready"
	EventClusterSilent   EventType = "cluster.silent"
	EventClusterLost     EventType = "cluster.lost"
)

// ClusterSpec says what an attached cluster may be used for. The manifest's labels are the cluster's.
type ClusterSpec struct {
	// Tenants may run apps on it. Left out, it is the default tenant alone.
	Tenants []string `json:"tenants"`
	// IngressTenant holds the host names of its marked Ingresses.
	IngressTenant string `json:"ingressTenant,omitempty"`
	// Unschedulable moves apps off it, and keeps it from being chosen as one of the least loaded.
	Unschedulable bool `json:"unschedulable,omitempty"`
}

// ClusterSelector picks the clusters that meet all of its conditions. An empty one picks every cluster.
type ClusterSelector struct {
	Names            []string          `json:"names,omitempty"`
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty"`
}

// ClusterGrantSpec lets some users through the tunnel.
type ClusterGrantSpec struct {
	Subjects []Subject        `json:"subjects"`
	Clusters *ClusterSelector `json:"clusters"`
	// Namespaces are all that they reach. With none, it is the whole cluster.
	Namespaces []string `json:"namespaces,omitempty"`
	// ClusterRole, if set, is bound to them there. Otherwise the cluster's own bindings say what they may do.
	ClusterRole string `json:"clusterRole,omitempty"`
}

// Subject is the holders of the tokens that have all of its fields.
type Subject struct {
	// User is a token's name, or that of someone who has signed in.
	User   string `json:"user,omitempty"`
	Token  string `json:"token,omitempty"`
	Tenant string `json:"tenant,omitempty"`
	Role   string `json:"role,omitempty"`
}

// ClusterState is how the centre hears a cluster.
type ClusterState string

// The states of a cluster.
const (
	ClusterWaiting ClusterState = "waiting" // no agent of it has been heard yet
	ClusterReady   ClusterState = "ready"
	ClusterSilent  ClusterState = "silent"
	ClusterLost    ClusterState = "lost"
)

// Cluster is an attached one, and how it is doing.
type Cluster struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	State  ClusterState      `json:"state"`
	Since  time.Time         `json:"since"`
	// UID is that of its namespace kube-system.
	UID    string         `json:"uid,omitempty"`
	Spec   ClusterSpec    `json:"spec"`
	Agents []ClusterAgent `json:"agents"`
	// Load is nil while no agent reports it.
	Load *ClusterLoad `json:"load,omitempty"`
	// Refused has the agents of other clusters that have lately asked for its name.
	Refused []ClusterAgent `json:"refused,omitempty"`
	// Granted is set if the caller may use its Kubernetes API.
	Granted  bool      `json:"granted"`
	Manifest *Manifest `json:"manifest,omitempty"`
}

// ClusterAgent is one that is connected.
type ClusterAgent struct {
	Name string `json:"name"`
	// Instance tells its process from every other.
	Instance string    `json:"instance"`
	UID      string    `json:"uid"`
	Version  string    `json:"version"`
	Since    time.Time `json:"since"`
	// Servers is how many of the centre's it has a link to, and Streams how many it carries.
	Servers int `json:"servers"`
	Streams int `json:"streams"`
	// TunnelOnly is set if it changes nothing in its cluster by itself.
	TunnelOnly bool `json:"tunnelOnly,omitempty"`
	ClusterHealth
}

// ClusterHealth is what an agent finds of its cluster.
type ClusterHealth struct {
	// Trouble says why it cannot serve, and is empty if it can.
	Trouble    string       `json:"trouble,omitempty"`
	Kubernetes string       `json:"kubernetes,omitempty"`
	Load       *ClusterLoad `json:"load,omitempty"`
}

// ClusterLoad is the sum over the nodes of a cluster that are ready and take Pods.
type ClusterLoad struct {
	Nodes     int       `json:"nodes"`
	Pods      int       `json:"pods"`
	Capacity  Resources `json:"capacity"`
	Requested Resources `json:"requested"`
	// CPUPercent and MemoryPercent are what is used if Measured is set, and otherwise what is requested.
	CPUPercent    int  `json:"cpuPercent"`
	MemoryPercent int  `json:"memoryPercent"`
	Measured      bool `json:"measured,omitempty"`
}

// ClusterAccess is what a kubeconfig for a cluster is made of.
type ClusterAccess struct {
	// Authority is the centre's certificate, in PEM, and ServerName the cluster's name with ClusterDomain.
	Authority  string `json:"authority"`
	ServerName string `json:"serverName"`
	// User and Groups are who the cluster takes the caller for.
	User   string   `json:"user"`
	Groups []string `json:"groups"`
	// Namespaces is empty for one who reaches the whole cluster.
	Namespaces []string `json:"namespaces"`
}

// ClusterSwitch gives a cluster's name to the one with a UID or, without that, to the next that connects.
type ClusterSwitch struct {
	UID string `json:"uid,omitempty"`
}
