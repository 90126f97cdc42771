package kinds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxClusterNames = 1000
	maxSubjects     = 500
	maxNamespaces   = 200
	maxSubjectBytes = 254
)

func admitCluster(_ string, spec *schemas.ClusterSpec, errs *FieldErrors) {
	if spec.Tenants == nil {
		spec.Tenants = []string{schemas.DefaultTenant}
	}
	if slices.Contains(spec.Tenants, schemas.AnyTenant) {
		spec.Tenants = []string{schemas.AnyTenant}
	} else {
		admitNames("spec.tenants", spec.Tenants, maxClusterNames, errs)
		spec.Tenants = slices.Compact(spec.Tenants)
	}
	spec.IngressTenant = cmp.Or(spec.IngressTenant, schemas.DefaultTenant)
	errs.check("spec.ingressTenant", schemas.CheckName(spec.IngressTenant))
}

// admitNames checks them, and sorts them.
func admitNames(path Path, names []string, most int, errs *FieldErrors) {
	if errs.checkCount(path, len(names), most) {
		for i, name := range names {
			errs.check(path.Index(i), schemas.CheckName(name))
		}
	}
	slices.Sort(names)
}

// admitClusterSelector refuses one that is left out, as a slip should not pick every cluster.
func admitClusterSelector(path Path, selector *schemas.ClusterSelector, errs *FieldErrors) {
	if selector == nil {
		errs.add(path, "is required", "write {names: [NAME]} or {matchLabels: {KEY: VALUE}}, or {} for every cluster")
		return
	}
	if selector.Names != nil && len(selector.Names) == 0 {
		errs.add(path.Field("names"), "is empty", "name a cluster, or leave it out")
	}
	admitNames(path.Field("names"), selector.Names, maxClusterNames, errs)
	labels := schemas.LabelSelector{MatchLabels: selector.MatchLabels, MatchExpressions: selector.MatchExpressions}
	constraints{errs: errs}.selector(path, &labels)
	selector.Names, selector.MatchExpressions = slices.Compact(selector.Names), labels.MatchExpressions
}

func admitClusterGrant(_ string, spec *schemas.ClusterGrantSpec, errs *FieldErrors) {
	if len(spec.Subjects) == 0 {
		errs.add("spec.subjects", "is empty", "add one such as {user: ana@example.com} or {tenant: acme, role: deployer}")
	}
	if errs.checkCount("spec.subjects", len(spec.Subjects), maxSubjects) {
		for i, subject := range spec.Subjects {
			checkSubject(Path("spec.subjects").Index(i), subject, errs)
		}
	}
	admitClusterSelector("spec.clusters", spec.Clusters, errs)
	if spec.Namespaces != nil && len(spec.Namespaces) == 0 {
		errs.add("spec.namespaces", "is empty", "name one, or leave it out to grant the whole cluster")
	}
	admitNames("spec.namespaces", spec.Namespaces, maxNamespaces, errs)
	spec.Namespaces = slices.Compact(spec.Namespaces)
	if role := spec.ClusterRole; len(role) > maxSubjectBytes || role == "." || role == ".." || strings.ContainsFunc(role, func(r rune) bool { return r <= ' ' || r == '/' || r == '%' }) {
		errs.add("spec.clusterRole", fmt.Sprintf("%.80q is not the name of a ClusterRole", role), "write one such as view or edit")
	}
}

func checkSubject(path Path, subject schemas.Subject, errs *FieldErrors) {
	switch {
	case subject == schemas.Subject{}:
		errs.add(path, "names nobody", "add one of: user, token, tenant, role")
	case len(subject.User)+len(subject.Token) > maxSubjectBytes:
		errs.add(path, "is too long", fmt.Sprintf("keep a name within %d bytes", maxSubjectBytes))
	case strings.HasPrefix(subject.Token, "skerry1."):
		errs.add(path.Field("token"), "is a whole token, which the log would keep", "give its ID; see skerry token list")
	case subject.Role != "" && !slices.Contains(People, subject.Role):
		errs.add(path.Field("role"), fmt.Sprintf("%.80q is not known", subject.Role), "use one of: "+strings.Join(People, ", "))
	case subject.Tenant != "":
		errs.check(path.Field("tenant"), schemas.CheckName(subject.Tenant))
	}
	errs.checkText(path.Field("user"), subject.User)
	errs.checkText(path.Field("token"), subject.Token)
}
