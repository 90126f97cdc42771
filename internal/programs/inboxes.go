package programs

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const maxSubscriptions = 256

// inboxes has a connection's subscriptions. They get only the answers to what that connection sends.
type inboxes struct {
	subscribing sync.Mutex
	bySID       map[string]*inbox
}

type inbox struct {
	sid, subject string
	// It ends once delivered has come to most, unless that is 0.
	delivered, most uint64
	// proxy brings what the centre's NATS sends for it, once it has been the reply subject of a pull or an ack.
	proxy *proxy
}

func (c *session) subscribe(args []string) error {
	if len(args) != 2 && len(args) != 3 || len(args[0]) > maxSubjectBytes || !server.IsValidSubject(args[0]) {
		return errUnknownOperation
	}
	subject, sid := args[0], args[len(args)-1]
	c.subscribing.Lock()
	defer c.subscribing.Unlock()
	switch first, _, _ := strings.Cut(subject, "."); {
	// Nothing would ever come, and it is kinder to say so.
	case first == "skerry", first == "*", first == ">", strings.HasPrefix(first, "$"):
		c.out.send(encodeError(fmt.Sprintf("Permissions Violation for Subscription to %q; only inboxes may be subscribed to, so read events with a JetStream consumer", subject)))
	case len(c.bySID) >= maxSubscriptions:
		c.out.send(encodeError("Maximum Subscriptions Exceeded"))
	case c.bySID == nil:
		c.bySID = map[string]*inbox{sid: {sid: sid, subject: subject}}
	case c.bySID[sid] == nil:
		c.bySID[sid] = &inbox{sid: sid, subject: subject}
	}
	return nil
}

func (c *session) unsubscribe(args []string) (err error) {
	var most uint64
	if len(args) == 2 {
		most, err = strconv.ParseUint(args[1], 10, 64)
	}
	if len(args) == 0 || len(args) > 2 || err != nil {
		return errUnknownOperation
	}
	c.subscribing.Lock()
	defer c.subscribing.Unlock()
	if in := c.bySID[args[0]]; in != nil {
		if in.most = most; in.delivered >= most {
			c.remove(in)
		}
	}
	return nil
}

// remove, find and deliver need the lock.
func (i *inboxes) remove(in *inbox) {
	if delete(i.bySID, in.sid); in.proxy != nil {
		_ = in.proxy.Unsubscribe() // it fails only once the connection is closed
	}
}

func (i *inboxes) find(reply string) *inbox {
	if server.IsValidLiteralSubject(reply) {
		for _, in := range i.bySID {
			if server.SubjectMatchesFilter(reply, in.subject) {
				return in
			}
		}
	}
	return nil
}

func (c *session) deliver(in *inbox, m *nats.Msg) {
	if in == nil || c.bySID[in.sid] != in {
		return
	}
	c.out.send(encodeMessage(in.sid, m))
	if in.delivered++; in.delivered == in.most {
		c.remove(in)
	}
}

// reply sends a message to the inbox that has its subject, if the connection has one.
func (c *session) reply(m *nats.Msg) {
	c.subscribing.Lock()
	defer c.subscribing.Unlock()
	c.deliver(c.find(m.Subject), m)
}
