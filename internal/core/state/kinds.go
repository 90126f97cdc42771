package state

import (
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// applyKind keeps the tables that follow from objects. Objects still has the old one.
func (s *State) applyKind(a *Applied) bool {
	switch change := a.Event.Object; change.Key.Kind {
	case schemas.KindApp:
		return s.applyApp(a)
	case schemas.KindMetricLabel:
		return s.applyMetric(a)
	case schemas.KindSecret:
		s.applySecret(change)
	case schemas.KindNetworkPolicy, schemas.KindService:
		s.setRule(change.Key, change.Manifest)
		s.rerule(change.Key.Tenant)
	case schemas.KindRoute:
		s.applyRoute(change)
	case schemas.KindAddressPool:
		s.applyPool(change)
	case schemas.KindTenant:
		s.rerule(change.Key.Name)
		if delete(s.Tenants, change.Key.Name); change.Manifest != nil {
			s.Tenants[change.Key.Name], _ = kinds.ResolveTenant(*change.Manifest) // it was admitted
		}
	case schemas.KindIdentityProvider:
		s.revokeTokens(func(t Token) bool { return t.Provider == change.Key.Name })
	case schemas.KindCluster:
		s.applyCluster(a)
	case schemas.KindClusterGrant:
		s.setGrant(change.Key.Name, change.Manifest)
	case schemas.KindPropagation:
		s.applyPropagation(a)
	case schemas.KindGitSource:
		s.applyGitSource(a)
	case schemas.KindWebhook:
		s.applyWebhook(a)
	}
	return true
}
