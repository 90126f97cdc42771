package schemas

import "time"

// The roles of a token.
const (
	RoleAdmin    = "admin"    // may do anything
	RoleOperator = "operator" // runs the fleet and every tenant's apps, but grants nothing and takes no keys
	RoleDeployer = "deployer" // reads and changes one tenant's apps
	RoleViewer   = "viewer"   // reads them
	RoleNode     = "node"     // lets nodes join
	RoleServer   = "server"   // lets servers join the centre
)

// TokenRequest asks for a token.
type TokenRequest struct {
	Role string `json:"role"`
	// Tenant is that of a deployer or viewer.
	Tenant string `json:"tenant,omitempty"`
	// Name says who holds it, in the audit trail.
	Name string `json:"name,omitempty"`
	// Site and Uses limit a join token to one site, and to so many joins.
	Site string `json:"site,omitempty"`
	Uses int    `json:"uses,omitempty"`
	// Cluster is the one whose agents it admits. It is made if there is none of that name.
	Cluster string `json:"cluster,omitempty"`
	// ExpiresInSeconds is 0 for a token that lasts until it is revoked.
	ExpiresInSeconds int64 `json:"expiresInSeconds,omitempty"`
}

// Token describes a token. The centre keeps only its hash, so Token is set only when it is new.
type Token struct {
	ID      string    `json:"id"`
	Role    string    `json:"role"`
	Tenant  string    `json:"tenant,omitempty"`
	Name    string    `json:"name,omitempty"`
	Site    string    `json:"site,omitempty"`
	Cluster string    `json:"cluster,omitempty"`
	Uses    int       `json:"uses,omitempty"`
	Used    int       `json:"used,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Revoked bool      `json:"revoked,omitempty"`
	Token   string    `json:"token,omitempty"`
}

// Identity is who a request is from, and where the centre's servers are.
type Identity struct {
	Token
	Servers []string `json:"servers"`
	// Version is that of the server that answered.
	Version string `json:"version,omitempty"`
}

// Revoked is a node that has been shut out, and the join token that was revoked with it, if any.
type Revoked struct {
	NodeID
	Token string `json:"token,omitempty"`
}

// The kinds that only an admin may apply.
const (
	KindTenant           = "Tenant"
	KindIdentityProvider = "IdentityProvider"
)

// TenantSpec limits the tenant of the manifest's name.
type TenantSpec struct {
	Quota Quota `json:"quota,omitzero"`
	// MaxPriority is the highest that its deployers may give an app.
	MaxPriority int `json:"maxPriority,omitempty"`
	// CrossTenantAffinity lets its deployers write affinity terms about other tenants' tasks, which can keep those off nodes.
	CrossTenantAffinity bool `json:"crossTenantAffinity,omitempty"`
	// Allow is what its apps may have of their nodes.
	Allow HostAccess `json:"allow,omitzero"`
}

// HostAccess is what lets a task reach beyond its container.
type HostAccess struct {
	// HostPaths may be mounted, with all that is under them. Devices are among them.
	HostPaths   []string `json:"hostPaths,omitempty"`
	HostNetwork bool     `json:"hostNetwork,omitempty"`
	// Capabilities may be added, beside those that Docker gives anyway.
	Capabilities []string `json:"capabilities,omitempty"`
	// Privileged allows that mode, and so all the rest.
	Privileged bool `json:"privileged,omitempty"`
}

// Quota bounds the sum over a tenant's apps. What is left out is not bounded.
type Quota struct {
	Apps      *int     `json:"apps,omitempty"`
	Tasks     *int     `json:"tasks,omitempty"`
	Resources Requests `json:"resources,omitzero"`
}

// Tenant is what a tenant uses, and may use.
type Tenant struct {
	Name  string    `json:"name"`
	Usage []Allowed `json:"usage"`
}

// Allowed is the use of one thing: apps, tasks, cpu in thousandths, bytes, bits a second, or an extended resource.
type Allowed struct {
	Name  string `json:"name"`
	Used  int64  `json:"used"`
	Quota *int64 `json:"quota,omitempty"`
}

// IdentityProviderSpec lets people sign in by OpenID Connect.
type IdentityProviderSpec struct {
	Issuer   string `json:"issuer"`
	ClientID string `json:"clientID"`
	// Scopes are asked for beside openid.
	Scopes        []string `json:"scopes,omitempty"`
	UsernameClaim string   `json:"usernameClaim,omitempty"`
	GroupsClaim   string   `json:"groupsClaim,omitempty"`
	// Session is how long a sign-in lasts.
	Session string  `json:"session,omitempty"`
	Grants  []Grant `json:"grants"`
}

// Grant gives a role to one user, or to the members of one group.
type Grant struct {
	User   string `json:"user,omitempty"`
	Group  string `json:"group,omitempty"`
	Role   string `json:"role"`
	Tenant string `json:"tenant,omitempty"`
}

// PathSignIn needs no token. GET lists the Providers, and POST takes a SignIn and answers with a Token.
const PathSignIn = "/auth/v1/oidc"

// Provider is what a client needs to get an ID token.
type Provider struct {
	Name     string   `json:"name"`
	Issuer   string   `json:"issuer"`
	ClientID string   `json:"clientID"`
	Scopes   []string `json:"scopes"`
}

// SignIn trades an ID token for one of the centre's, under the first grant that fits.
type SignIn struct {
	Provider string `json:"provider"`
	IDToken  string `json:"idToken"`
	// Role and Tenant, if set, choose among the user's grants.
	Role   string `json:"role,omitempty"`
	Tenant string `json:"tenant,omitempty"`
}
