package schemas

import "time"

// AuditVersion is the stored format of an AuditBatch.
const AuditVersion = 1

// AuditBatch is one message of StreamAudit.
type AuditBatch struct {
	Version  int              `json:"v"`
	Requests []ClusterRequest `json:"requests"`
}

// ClusterRequest is one that was made to an attached cluster. One that lasts or changes something comes twice
// with the same ID: as it begins, and as it ends. No body and no header is kept.
type ClusterRequest struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Cluster string    `json:"cluster"`
	// Role, Token, Name and Tenant are empty for a stranger. User is who the cluster took the caller for.
	Role    string `json:"role,omitempty"`
	Token   string `json:"token,omitempty"`
	Name    string `json:"name,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	User    string `json:"kubernetes_user,omitempty"`
	Address string `json:"address"`

	Verb        string `json:"verb"`
	APIGroup    string `json:"api_group,omitempty"`
	Resource    string `json:"resource,omitempty"`
	Subresource string `json:"subresource,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
	Object      string `json:"object,omitempty"`
	// URI is the path and the query.
	URI string `json:"uri"`

	Ended  time.Time `json:"ended_at,omitzero"`
	Status int       `json:"status,omitempty"`
	// Message says why the centre refused it, or ended it.
	Message string `json:"message,omitempty"`
}
