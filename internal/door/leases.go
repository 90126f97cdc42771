package door

import (
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/schemas"
)

const maxReplyBytes = 256

// askForLeases passes a request on to the reconciler. It keeps nothing: the subject of the
// answer says whose it is. A node asks again if it hears nothing.
func (d *Door) askForLeases(m *nats.Msg) {
	id, _, g := d.guestOf(m.Subject)
	if g == nil || len(m.Reply) > maxReplyBytes || strings.ContainsAny(m.Reply, "*>") || !strings.HasPrefix(m.Reply, id.SignalSubject(schemas.SignalInbox)+".") {
		return
	}
	if !g.offers.Allow() {
		d.dropped.WithLabelValues(dropTooMany).Inc()
		return
	}
	_ = d.Bus.Conn.PublishRequest(m.Subject, d.leaseInbox+"."+m.Reply, nil)
}

func (d *Door) passLeases(m *nats.Msg) {
	_ = d.inside.Conn.Publish(strings.TrimPrefix(m.Subject, d.leaseInbox+"."), m.Data)
}
