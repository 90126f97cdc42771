package hub

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	orderEvery = 5 * time.Second
	// An order is given up after orderTimeout, and another server may take it over after orderLease.
	orderTimeout = 90 * time.Second
	orderLease   = 2 * time.Minute
	// After each failure the wait is three times as long, which keeps to the five failures an hour that Let's Encrypt allows.
	firstRetry, lastRetry = time.Minute, 6 * time.Hour
	// One tenant must not use up what an issuer allows the whole fleet.
	ordersPerHour = 30
	ordersAtOnce  = 8
)

var errOrderTaken = errors.New("another server has the order")

// wish is a Secret that an issuer is to fill, for the hosts of all the Routes that name it so.
type wish struct {
	tenant, secret, issuerName string
	issuer                     *schemas.CertificateIssuerSpec
	hosts                      []string
	order                      state.Order
}

func (w *wish) id() string { return state.SecretID(w.tenant, w.secret) }

// wanted changes with anything that could make an order end otherwise.
func (w *wish) wanted() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, *w.issuer, w.hosts)))
}

// retryAt is when an order may be placed.
func (w *wish) retryAt(order state.Order) time.Time {
	if order.Active {
		return order.Since.Add(orderLease)
	}
	if order.Failures == 0 || order.Wanted != w.wanted() {
		return time.Time{}
	}
	wait := firstRetry
	for range min(order.Failures-1, 8) {
		wait *= 3
	}
	return order.Since.Add(min(wait, lastRetry))
}

// wishesOf has them by ID. Of several issuers for one Secret, the first by name counts. One that does not exist is nil.
func wishesOf(s *state.State) map[string]*wish {
	wishes := map[string]*wish{}
	for tenant, routes := range s.Routes {
		for _, spec := range routes {
			for i, entry := range spec.TLS {
				id := state.SecretID(tenant, entry.SecretName)
				if entry.Issuer == "" {
					continue
				}
				if wishes[id] == nil {
					wishes[id] = &wish{tenant: tenant, secret: entry.SecretName, issuerName: entry.Issuer, order: s.Orders[id]}
				}
				wishes[id].issuerName, wishes[id].hosts = min(wishes[id].issuerName, entry.Issuer), append(wishes[id].hosts, hostsOf(spec, i)...)
			}
		}
	}
	for _, w := range wishes {
		w.hosts = slices.Compact(slices.Sorted(slices.Values(w.hosts)))
		if object := s.Objects[state.ObjectKey{Kind: schemas.KindCertificateIssuer, Name: w.issuerName}]; object != nil {
			_ = json.Unmarshal(object.Manifest.Spec, &w.issuer) // it was admitted
		}
	}
	return wishes
}

// due reports whether a certificate is missing, lacks a host, is another issuer's, or is in the last third of its life.
func (h *Hub) due(w *wish, now time.Time) bool {
	if w.issuer == nil || now.Before(w.retryAt(w.order)) {
		return false
	}
	have, _ := h.certificates.get(w.id())
	if have.leaf == nil {
		return true
	}
	renewAt := have.leaf.NotAfter.Add(-have.leaf.NotAfter.Sub(have.leaf.NotBefore) / 3)
	return now.After(renewAt) || len(routing.Uncovered(have.leaf, w.hosts)) > 0 || have.issuer != "" && have.issuer != w.issuerName
}

// keepCertified places the orders that are due, one at a time for each tenant.
func (h *Hub) keepCertified(ctx context.Context) {
	var busy sync.Map
	var placing sync.WaitGroup
	defer placing.Wait()
	turns, limits := make(chan struct{}, ordersAtOnce), map[string]*rate.Limiter{}
	for h.order.Wait(ctx, orderEvery) {
		var wishes map[string]*wish
		if h.View.Read(func(s *state.State) { wishes = wishesOf(s) }); len(wishes) == 0 || len(h.Reports()) == 0 {
			continue
		}
		if _, err := h.compile(ctx); err != nil {
			continue
		}
		for _, w := range wishes {
			if _, working := busy.Load(w.tenant); working || len(turns) == cap(turns) || !h.due(w, time.Now()) {
				continue
			}
			if limits[w.tenant] == nil {
				limits[w.tenant] = rate.NewLimiter(rate.Every(time.Hour/ordersPerHour), ordersPerHour)
			}
			if !limits[w.tenant].Allow() {
				continue
			}
			busy.Store(w.tenant, true)
			turns <- struct{}{}
			placing.Go(func() {
				if err := h.place(ctx, w); err == nil {
					defer h.order.Send()
				}
				busy.Delete(w.tenant)
				<-turns
			})
		}
	}
}

// place sees one order through. The log has each step, so that every server's gateways answer its challenges.
func (h *Hub) place(ctx context.Context, w *wish) error {
	hosts := strings.Join(w.hosts, ", ")
	err := h.step(ctx, w, schemas.EventCertificateOrdered, fmt.Sprintf("from %s, for %s", w.issuerName, hosts), func(order *state.Order) bool {
		// Another server may have finished one since this was found to be due.
		if time.Now().Before(w.retryAt(*order)) || !order.Since.Equal(w.order.Since) {
			return false
		}
		if order.Wanted != w.wanted() {
			order.Failures = 0
		}
		order.Wanted, order.Server, order.Since, order.Active, order.Challenges = w.wanted(), h.name, time.Now().UTC(), true, nil
		return true
	})
	if err != nil {
		return err
	}
	own := func(order *state.Order) bool { return order.Server == h.name }
	expires, failure := h.fill(ctx, w, func(ctx context.Context, challenges []state.Challenge) error {
		return h.step(ctx, w, schemas.EventCertificateChallenged, "gateways are to prove "+hosts, func(order *state.Order) bool {
			order.Challenges = challenges
			return own(order)
		})
	})
	if failure == nil {
		return h.step(ctx, w, schemas.EventCertificateIssued, fmt.Sprintf("for %s, until %s", hosts, expires.UTC().Format(time.RFC3339)), own)
	}
	message := report.Text(failure.Error(), report.MaxTextBytes)
	return h.step(ctx, w, schemas.EventCertificateFailed, message, func(order *state.Order) bool {
		order.Since, order.Active, order.Challenges, order.Failures, order.Error = time.Now().UTC(), false, nil, order.Failures+1, message
		return own(order)
	})
}

// step records a change to an order, if edit agrees to it.
func (h *Hub) step(ctx context.Context, w *wish, kind schemas.EventType, message string, edit func(*state.Order) bool) error {
	return h.centre.Intents().SetOrder(ctx, w.tenant, w.secret, func(order state.Order) (state.Event, error) {
		event := state.Event{Type: kind, EventData: schemas.EventData{Message: report.Text(message, report.MaxTextBytes)}}
		if !edit(&order) {
			return event, errOrderTaken
		}
		if kind != schemas.EventCertificateIssued {
			event.Order = &order
		}
		return event, nil
	})
}
