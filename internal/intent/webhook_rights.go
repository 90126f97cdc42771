package intent

import (
	"bytes"
	"encoding/json"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// maxWebhooks bounds those that a tenant's own tokens may give it.
const maxWebhooks = 32

// withinWebhookRights refuses the changes by which a tenant would get, or steer, a Webhook that sends others' events.
func withinWebhookRights(s *state.State, by state.Token, changes []state.Event) error {
	if by.Role == schemas.RoleAdmin {
		return nil
	}
	operator, secrets, added := by.Role == schemas.RoleOperator, map[state.ObjectKey]bool{}, 0
	for i := range changes {
		switch e, key := &changes[i], changes[i].Object.Key; {
		case key.Kind == schemas.KindSecret && e.Reason != string(schemas.OutcomeUnchanged):
			secrets[key] = true
		case key.Kind == schemas.KindWebhook:
			switch old, m := s.Webhooks[state.SourceID(key.Tenant, key.Name)], e.Object.Manifest; {
			case old != nil && old.OfFleet() && !operator:
				return Refuse(Forbidden, "%s has scope: fleet, so only an operator may change or delete it", state.Spoken(key))
			case m == nil:
				added--
			case old == nil || !bytes.Equal(s.Objects[key].Manifest.Spec, m.Spec):
				if err := mayHook(*m, operator); err != nil {
					return err
				}
				if old == nil {
					added++
				}
			}
		}
	}
	if operator || len(secrets) == 0 && added <= 0 {
		return nil
	}
	count := added
	for _, hook := range s.Webhooks {
		if hook.Key.Tenant == by.Tenant {
			count++
		}
		// A Secret says which server is trusted to be the endpoint.
		if hook.OfFleet() && secrets[hook.Secret()] {
			return Refuse(Forbidden, "%s is that of a Webhook with scope: fleet; have an operator change it", state.Spoken(hook.Secret()))
		}
	}
	if added > 0 && count > maxWebhooks {
		return Refuse(Forbidden, "a tenant's deployers may give it %d Webhooks; delete some first", maxWebhooks)
	}
	return nil
}

// mayHook judges the spec of one who is no admin. Addresses are judged later, as they are dialled.
func mayHook(m schemas.Manifest, operator bool) error {
	var spec schemas.WebhookSpec
	_ = json.Unmarshal(m.Spec, &spec) // it was admitted
	name := state.Spoken(state.KeyOf(m))
	switch address, err := kinds.ParseWebhookURL(spec.URL); {
	case err != nil:
		return Refuse(Invalid, "%s: spec.url: %v", name, err)
	case spec.Scope == schemas.ScopeFleet && !operator:
		return Refuse(Forbidden, "%s: spec.scope: only an operator may have the events of the whole fleet sent; leave that out", name)
	case address.Scheme != "https":
		return Refuse(Forbidden, "%s: spec.url: only an admin may use http://; use https, or have an admin apply it", name)
	}
	return nil
}
