package intent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxGateways         = 5000
	maxGatewayAddresses = 16
)

// GatewayToken checks the secret of a gateway or an xDS client that says it is in a site.
func GatewayToken(s *state.State, secret, site string) (state.Token, error) {
	token, err := admits(s, identity.Hash(secret), schemas.RoleGateway)
	if err == nil && token.Site != "" && token.Site != site {
		err = Refuse(Forbidden, "the token admits only gateways of the site %s; make one with --site %.63s", token.Site, site)
	}
	return token, err
}

// CheckGateway says why the centre would refuse what a gateway says of itself.
func CheckGateway(info *schemas.GatewayInfo) error {
	if err := schemas.CheckName(info.Site); err != nil && info.Site != schemas.CentreSite {
		return fmt.Errorf("--site: %w", err)
	}
	if err := schemas.CheckHost(info.Name); err != nil {
		return fmt.Errorf("--name: %w", err)
	}
	if len(info.Addresses) > maxGatewayAddresses {
		return fmt.Errorf("--address is given %d times, and the limit is %d", len(info.Addresses), maxGatewayAddresses)
	}
	for _, address := range info.Addresses {
		if ip := address.IP; !ip.IsGlobalUnicast() && !ip.IsLoopback() || ip.Zone() != "" || ip.Is4In6() {
			return fmt.Errorf("--address: no client can reach %s; give an address such as 203.0.113.1", ip)
		}
		if err := schemas.CheckName(address.ISP); err != nil && address.ISP != "" {
			return fmt.Errorf("--address: %w", err)
		}
	}
	if slices.ContainsFunc([]int{info.HTTPPort, info.HTTPSPort, info.DNSPort}, func(port int) bool { return port != int(uint16(port)) }) {
		return errors.New("one of its ports is out of range")
	}
	return nil
}

func aboutGateway(kind schemas.EventType, site, name string) state.Event {
	return state.Event{Type: kind, EventData: schemas.EventData{Site: site, Name: name}}
}

// JoinGateway notes a gateway, or what has changed about it. held names the config that it has.
func (w *Writer) JoinGateway(ctx context.Context, secret string, info schemas.GatewayInfo, held schemas.Held) (token state.Token, err error) {
	if err := CheckGateway(&info); err != nil {
		return token, Refuse(Invalid, "%v", err)
	}
	decide := func(s *state.State) (_ []state.Event, err error) {
		if token, err = GatewayToken(s, secret, info.Site); err != nil {
			return nil, err
		}
		known, joined := s.Gateways[info.ID()]
		var aheadOf string
		// A log that has been found to lack records does not make up for them by growing.
		if !s.Fleet.Supersedes(held.Log) && (held.Log != s.Fleet.Log || held.Revision > s.Seq || held.Log == known.AheadOf) {
			aheadOf = held.Log
		}
		switch {
		case len(aheadOf) > report.MaxIDBytes:
			return nil, Refuse(Invalid, "its config is of no log")
		case joined && known.Token == token.Hash && known.AheadOf == aheadOf && reflect.DeepEqual(known.GatewayInfo, info):
			return nil, nil
		case joined && time.Since(known.Since).Abs() < leastKeyAge:
			return nil, Refuse(Later, "the gateway %s was changed a moment ago", info.ID())
		case !joined && len(s.Gateways) >= maxGateways:
			return nil, Refuse(Conflict, "a fleet takes up to %d gateways; remove some with skerry gateway remove", maxGateways)
		}
		event := aboutGateway(schemas.EventGatewayJoined, info.Site, info.Name)
		event.Gateway, event.TokenHash, event.AheadOf, event.Message = &info, token.Hash, aheadOf, describeGateway(&info)
		return []state.Event{event}, nil
	}
	// Only one that is sound, and has news, queues.
	if err := w.view.Sync(ctx); err != nil {
		return token, unreachable(err)
	}
	var events []state.Event
	if w.view.Read(func(s *state.State) { events, err = decide(s) }); len(events) > 0 {
		err = w.submit(ctx, token.Actor(), []string{"gateway " + info.ID()}, decide)
	}
	return token, err
}

func describeGateway(info *schemas.GatewayInfo) string {
	var at []string
	for _, address := range info.Addresses {
		at = append(at, netip.AddrPortFrom(address.IP, uint16(info.HTTPPort)).String())
	}
	return strings.TrimSuffix("gateway "+info.ID()+" at "+strings.Join(at, ", "), " at ")
}

// RemoveGateway forgets one, so that DNS no longer knows it. One that still runs joins again.
func (w *Writer) RemoveGateway(ctx context.Context, actor, site, name string) error {
	id := site + "/" + name
	return w.submit(ctx, actor, []string{"gateway " + id}, func(s *state.State) ([]state.Event, error) {
		if _, joined := s.Gateways[id]; !joined {
			return nil, Refuse(NotFound, "gateway %.130q not found; see skerry get gateways", id)
		}
		event := aboutGateway(schemas.EventGatewayRemoved, site, name)
		event.Message = "gateway " + id
		return []state.Event{event}, nil
	})
}

// Drained lets the nodes stop some departing tasks, each given with why it may. That is a conclusion, and nobody's doing.
func (w *Writer) Drained(ctx context.Context, tasks map[string]string) error {
	return w.submit(ctx, string(state.Reconciler), nil, func(s *state.State) (events []state.Event, _ error) {
		for id, message := range tasks {
			if s.Departing[id] {
				events = append(events, s.Tasks[id].Event(schemas.EventTaskDrained, state.Intents))
				events[len(events)-1].Message = message
			}
		}
		return events, nil
	})
}

// Issuing is who orders certificates and writes their Secrets.
var Issuing = state.Token{Role: schemas.RoleServer, ID: "acme"}

// SetOrder changes the order for a certificate. next says from the present one what to record, or refuses.
func (w *Writer) SetOrder(ctx context.Context, tenant, secret string, next func(state.Order) (state.Event, error)) error {
	id := state.SecretID(tenant, secret)
	return w.submit(ctx, Issuing.Actor(), []string{"order " + id}, func(s *state.State) ([]state.Event, error) {
		event, err := next(s.Orders[id])
		event.Tenant, event.Name = tenant, secret
		return []state.Event{event}, err
	})
}
