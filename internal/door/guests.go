package door

import (
	"crypto/ed25519"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
	"golang.org/x/sync/semaphore"
)

const (
	// maxRequests of one node may await an answer. An agent has a report and a fetch under way.
	maxRequests     = 8
	offersPerSecond = 50
	// Reports are weighed by what they cost the centre; see weight.
	reportsPerSecond = 20
	reportBurst      = 600
	complainEvery    = time.Minute
)

// guest is a node's latest connection.
type guest struct {
	client uint64
	joined uint64
	source netip.Addr
	// requests counts those that have not been answered.
	requests                                 *semaphore.Weighted
	offers, reports, fetches, secrets, pages *rate.Limiter
	complaint                                rate.Sometimes
	// ahead is the command that it holds, once the log is known to lack that.
	ahead atomic.Pointer[schemas.Held]
	// follows is its site's network, once it has asked for that.
	follows atomic.Pointer[siteNetwork]
}

// doorkeeper decides who signs in. Nodes that share a connection each prove their own key.
type doorkeeper struct{ *Door }

func (d doorkeeper) Check(client server.ClientAuthentication) bool {
	options := client.GetOpts()
	if subtle.ConstantTimeCompare([]byte(options.Token), []byte(d.secret)) == 1 {
		client.RegisterUser(&server.User{Username: "door"})
		return true
	}
	keys := strings.Split(options.Nkey, ",")
	signatures, err := base64.RawURLEncoding.DecodeString(options.Sig)
	if err != nil { // as NATS' client in JavaScript writes it
		signatures, err = base64.StdEncoding.DecodeString(options.Sig)
	}
	if err != nil || len(keys) > schemas.MaxNodesPerLink || len(signatures) != len(keys)*ed25519.SignatureSize {
		return false
	}
	for i, public := range keys {
		key, err := nkeys.FromPublicKey(public)
		if err != nil || !d.knows(public) || key.Verify(client.GetNonce(), signatures[i*ed25519.SignatureSize:][:ed25519.SignatureSize]) != nil {
			return false
		}
	}
	var ids []schemas.NodeID
	// Admitting under the view's lock means that a removal comes either before this, or finds the guest.
	d.View.Read(func(s *state.State) {
		if slices.ContainsFunc(keys, func(key string) bool { return !signsIn(s, key) }) {
			return
		}
		for _, key := range keys {
			node := s.NodeKeys[key]
			ids = append(ids, node.ID)
			d.seat(node.ID, &guest{
				client: client.GetID(), joined: node.Joined, source: d.sourceOf(client.GetID()), requests: semaphore.NewWeighted(maxRequests),
				offers: rate.NewLimiter(offersPerSecond, offersPerSecond), reports: rate.NewLimiter(reportsPerSecond, reportBurst),
				fetches: rate.NewLimiter(fetchBytesPerSecond, burstBytes), secrets: rate.NewLimiter(fetchBytesPerSecond, burstBytes),
				pages: rate.NewLimiter(fetchBytesPerSecond, burstBytes), complaint: rate.Sometimes{Interval: complainEvery},
			})
		}
	})
	if len(ids) == 0 {
		return false
	}
	var publish, subscribe server.SubjectPermission
	for _, id := range ids {
		publish.Allow = append(publish.Allow, id.Subject(schemas.SubjectReport)+".*", id.Subject(schemas.SubjectOffer), id.Subject(schemas.SubjectUsage),
			id.Subject(schemas.SubjectFetch), id.Subject(schemas.SubjectLease), id.Subject(schemas.SubjectSecrets), id.Subject(schemas.SubjectNetwork))
		subscribe.Allow = append(subscribe.Allow, id.Subject(schemas.SubjectNode)+".>")
	}
	client.RegisterUser(&server.User{Username: ids[0].String(), Permissions: &server.Permissions{Publish: &publish, Subscribe: &subscribe}})
	return true
}

// knows keeps a stranger from having many signatures checked.
func (d *Door) knows(key string) (known bool) {
	d.View.Read(func(s *state.State) { known = signsIn(s, key) })
	return known
}

func signsIn(s *state.State, key string) bool {
	return s.NodeKeys[key] != nil && !s.NodeKeys[key].Expired
}

// seat gives a node's place to a new connection, or with nil to none, and closes the one before.
func (d *Door) seat(id schemas.NodeID, next *guest) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := d.guests[id]; last != nil && (next == nil || next.client != last.client) {
		go func() { _ = d.server.DisconnectClientByID(last.client) }() // it has usually gone already
	}
	// Dialling again gives a node no new allowance.
	if last := d.guests[id]; last != nil && next != nil {
		next.reports, next.secrets, next.pages = last.reports, last.secrets, last.pages
	}
	if d.guests[id] = next; next == nil {
		delete(d.guests, id)
	}
}

// turnOut closes a lost node's connection too, as offers may be held up on it that would bring a dead node back.
func (d *Door) turnOut(_ *state.State, applied []state.Applied) {
	for _, a := range applied {
		switch a.Event.Type {
		case schemas.EventNodeRemoved, schemas.EventNodeRevoked, schemas.EventNodeExpired, schemas.EventNodeLost:
			d.seat(a.Event.NodeID(), nil)
		default:
		}
	}
}

// guestOf returns the node that speaks on a subject, or a nil guest if it has been removed.
func (d *Door) guestOf(subject string) (schemas.NodeID, string, *guest) {
	id, rest, _ := schemas.ParseSubject(subject)
	d.mu.Lock()
	defer d.mu.Unlock()
	return id, rest, d.guests[id]
}

// serverLog counts what the NATS server refuses by itself, and keeps strangers from filling the log.
type serverLog struct {
	bus.ServerLog
	door *Door
}

func (l serverLog) Warnf(format string, v ...any) { l.Errorf(format, v...) }

func (l serverLog) Errorf(format string, v ...any) {
	message := fmt.Sprintf(format, v...)
	switch {
	case strings.Contains(message, server.ErrMaxPayload.Error()):
		l.door.dropped.WithLabelValues(dropOversized).Inc()
	case strings.Contains(message, "Publish Violation"):
		l.door.dropped.WithLabelValues(dropForbidden).Inc()
	}
	l.door.Log.Debug("the door refused something", "detail", message)
}
