package intent

import (
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
)

// withinAccess refuses an app that asks more of its nodes than its tenant is allowed.
func withinAccess(key state.AppKey, app *state.App, tenant kinds.Tenant) error {
	beyond := kinds.Beyond(app.Spec, tenant.Allow)
	if len(beyond) == 0 {
		return nil
	}
	return Refuse(Forbidden, "app %s: %s: the tenant is not allowed %s; leave that out, or ask an admin to add %s to spec.allow of the Tenant %s",
		key, beyond[0].Path, beyond[0].Problem, beyond[0].Remedy, key.Tenant)
}
