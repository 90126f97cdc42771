package state

import (
	"bytes"
	"encoding/json"

	"github.com/skerry-edge/skerry/schemas"
)

// Webhook is what the log knows of one. How far it has delivered is no event, and is kept elsewhere.
type Webhook struct {
	Key  ObjectKey           `json:"key"`
	Spec schemas.WebhookSpec `json:"spec"`
	// ByAdmin is set if an admin vouches for Spec. It comes from the token of the apply, and from no manifest.
	ByAdmin bool `json:"byAdmin,omitempty"`
	// Born is the record that created it, and Generation the last to change Spec or ByAdmin.
	Born       uint64 `json:"born"`
	Generation uint64 `json:"generation"`
	// From is Born or, if the log has been renamed since, the record that did that.
	From uint64 `json:"from"`
}

// ID is its key in State.Webhooks.
func (w *Webhook) ID() string { return SourceID(w.Key.Tenant, w.Key.Name) }

// OfFleet reports whether it gets the events of all tenants.
func (w *Webhook) OfFleet() bool { return w.Spec.Scope == schemas.ScopeFleet }

// Secret is the key of the one that it names.
func (w *Webhook) Secret() ObjectKey {
	return ObjectKey{Kind: schemas.KindSecret, Tenant: w.Key.Tenant, Name: w.Spec.SecretRef.Name}
}

// vouchForWebhook is vouch for a Webhook's event.
func (b *batch) vouchForWebhook(event *Event) (news bool) {
	key, m := event.Object.Key, event.Object.Manifest
	if key.Kind != schemas.KindWebhook || m == nil {
		return false
	}
	old := b.Webhooks[SourceID(key.Tenant, key.Name)]
	event.ByAdmin = b.ByAdmin || old != nil && old.ByAdmin && bytes.Equal(b.Objects[key].Manifest.Spec, m.Spec)
	return old != nil && old.ByAdmin != event.ByAdmin
}

func (s *State) applyWebhook(a *Applied) {
	key, m := a.Event.Object.Key, a.Event.Object.Manifest
	hook := Webhook{Key: key, ByAdmin: a.Event.ByAdmin, Born: s.Seq, Generation: s.Seq, From: s.Seq}
	if m == nil {
		delete(s.Webhooks, hook.ID())
		return
	}
	if old := s.Webhooks[hook.ID()]; old != nil {
		if old.ByAdmin == hook.ByAdmin && bytes.Equal(s.Objects[key].Manifest.Spec, m.Spec) {
			return
		}
		hook.Born, hook.From = old.Born, old.From
	}
	_ = json.Unmarshal(m.Spec, &hook.Spec) // it was admitted
	s.Webhooks[hook.ID()] = &hook
}

// rebaseWebhooks keeps a restore from having each send its whole history again.
func (s *State) rebaseWebhooks() {
	for id, old := range s.Webhooks {
		hook := *old
		hook.From = s.Seq
		s.Webhooks[id] = &hook
	}
}
