package kinds

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const maxGrants = 500

func admitProvider(_ string, spec *schemas.IdentityProviderSpec, errs *FieldErrors) {
	const remedy = "write the provider's issuer, such as https://accounts.example.com"
	if u := checkURL("spec.issuer", spec.Issuer, remedy, errs); u != nil && u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		errs.add("spec.issuer", "is plain HTTP, by which anyone on the way could sign in", remedy)
	}
	if spec.ClientID == "" {
		errs.add("spec.clientID", "is required", "register Skerry with the provider as a public client, and give its ID")
	}
	if len(spec.Scopes) == 0 {
		spec.Scopes = []string{"email", "profile"}
	}
	spec.UsernameClaim, spec.GroupsClaim = cmp.Or(spec.UsernameClaim, "email"), cmp.Or(spec.GroupsClaim, "groups")
	admitDuration("spec.session", &spec.Session, 12*time.Hour, time.Second, 30*24*time.Hour, errs)
	if len(spec.Grants) == 0 {
		errs.add("spec.grants", "is empty, so nobody could sign in", "add one such as {group: platform, role: operator}")
	}
	if !errs.checkCount("spec.grants", len(spec.Grants), maxGrants) {
		return
	}
	for i, grant := range spec.Grants {
		path := Path("spec.grants").Index(i)
		if (grant.User == "") == (grant.Group == "") {
			errs.add(path, "must name either a user or a group", "keep one of them")
		}
		if field, err := CheckRole(grant.Role, grant.Tenant, People); err != nil {
			errs.check(path.Field(field), err)
		}
	}
}

// People are the roles that use the API, from the most to the least powerful.
var People = []string{schemas.RoleAdmin, schemas.RoleOperator, schemas.RoleDeployer, schemas.RoleViewer}

// CheckRole says which field is wrong, and why, unless the role is among those given and has a tenant just if it needs one.
func CheckRole(role, tenant string, among []string) (field string, err error) {
	switch tenanted := role == schemas.RoleDeployer || role == schemas.RoleViewer; {
	case !slices.Contains(among, role):
		return "role", fmt.Errorf("%.80q is not known; use one of: %s", role, strings.Join(among, ", "))
	case tenanted && tenant == "":
		return "tenant", fmt.Errorf("is required for a %s; name the one whose apps it is for", role)
	case tenanted:
		return "tenant", schemas.CheckName(tenant)
	case tenant != "":
		return "tenant", fmt.Errorf("the role %s is not limited to a tenant; leave it out, or use deployer or viewer", role)
	}
	return "", nil
}
