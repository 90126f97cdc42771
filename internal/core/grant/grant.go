// Package grant says who a token's holder is in an attached cluster, and what of it they may reach.
package grant

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Prefix begins every name that an agent takes on, so that none is one of Kubernetes' own or of the cluster's users.
const Prefix = "skerry:"

// Admins is the group of the centre's admins. Agents bind it to cluster-admin.
const Admins = Prefix + "role:" + schemas.RoleAdmin

// Group is that of the subjects of a ClusterGrant.
func Group(grant string) string { return Prefix + "grant:" + grant }

// Access is that of one token to one cluster.
type Access struct {
	User   string
	Groups []string
	// Whole is set for the whole cluster. Otherwise it reaches Namespaces, which are sorted.
	Whole      bool
	Namespaces []string
	rights     []right
}

// right is a grant's in one namespace, or in all.
type right struct{ grant, role, namespace string }

// Keeps reports whether nothing of an earlier access has been taken away.
func (a Access) Keeps(earlier Access) bool {
	return !slices.ContainsFunc(earlier.rights, func(r right) bool {
		return !slices.Contains(a.rights, r) && !slices.Contains(a.rights, right{r.grant, r.role, ""})
	})
}

// Of is a token's access. The cluster may be nil.
func Of(s *state.State, token state.Token, cluster *state.Cluster) (access Access, granted bool) {
	if cluster == nil {
		return access, false
	}
	access = Access{User: Prefix + "token:" + token.ID, Groups: []string{Prefix + "role:" + token.Role}, Whole: token.Role == schemas.RoleAdmin}
	if token.Name != "" {
		access.User = Prefix + "user:" + token.Name
	}
	if token.Tenant != "" {
		access.Groups = append(access.Groups, Prefix+"tenant:"+token.Tenant)
	}
	namespaces := map[string]bool{}
	for name, grant := range s.Grants {
		if slices.ContainsFunc(grant.Subjects, func(subject schemas.Subject) bool { return is(token, subject) }) && cluster.Meets(grant.Clusters) {
			access.Groups, access.Whole = append(access.Groups, Group(name)), access.Whole || len(grant.Namespaces) == 0
			if len(grant.Namespaces) == 0 {
				access.rights = append(access.rights, right{name, grant.ClusterRole, ""})
			}
			for _, namespace := range grant.Namespaces {
				namespaces[namespace], access.rights = true, append(access.rights, right{name, grant.ClusterRole, namespace})
			}
		}
	}
	if slices.Sort(access.Groups); !access.Whole {
		access.Namespaces = slices.Sorted(maps.Keys(namespaces))
	}
	return access, access.Whole || len(namespaces) > 0
}

func is(token state.Token, subject schemas.Subject) bool {
	fits := func(wanted, has string) bool { return wanted == "" || wanted == has }
	return fits(subject.User, token.Name) && fits(subject.Token, token.ID) && fits(subject.Tenant, token.Tenant) && fits(subject.Role, token.Role)
}

// Refusal is what someone without access is told. It is the same whether or not there is such a cluster.
func Refusal(token state.Token, cluster string) string {
	if token.Role == schemas.RoleAdmin {
		return fmt.Sprintf("cluster %.80q not found; see skerry get clusters", cluster)
	}
	return fmt.Sprintf("forbidden: the %s token %s is granted no cluster %.80q; ask an admin for a ClusterGrant", token.Role, token.ID, cluster)
}
