package programs

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	subjectAPI  = "$JS.API."
	subjectPull = subjectAPI + "CONSUMER.MSG.NEXT." + schemas.StreamFeed + "."
	subjectAck  = "$JS.ACK." + schemas.StreamFeed + "."
	// An ack's subject ends with five numbers. Its longer form has a domain and an account before the stream.
	ackNumbers, shortAckTokens = 5, 9

	// A pull asks for at most maxBatch events, or else maxBatchBytes.
	maxBatch      = 10_000
	maxBatchBytes = 8 << 20
	leastInterval = 100 * time.Millisecond
	maxAckBytes   = 256

	headerPendingBytes = "Nats-Pending-Bytes"
)

var (
	ackPattern = regexp.MustCompile(`^` + nameSyntax + `(\.\d{1,20}){5}$`)
	// +NXT is left out, as it is also a pull.
	ackKinds = regexp.MustCompile(`^(\+ACK|\+WPI|\+TERM.*|-NAK.*|)$`)
)

// proxy is an inbox on the centre's NATS that stands for one of a program's.
type proxy struct {
	*nats.Subscription
	// prefix goes on with the program's reply subject, encoded as one token.
	prefix string
	// shortened is by how many bytes the messages passed on were smaller than NATS counts them. A client
	// that pulls by bytes is told of them with the next status, or it would wait for them for ever.
	shortened int
	byBytes   bool
}

// forward publishes on the centre's NATS, and has whatever answers there go to the program's inbox.
func (c *session) forward(subject string, data []byte, reply string, byBytes bool) error {
	conn, err := c.dial()
	if err != nil {
		return err
	}
	c.subscribing.Lock()
	defer c.subscribing.Unlock()
	in := c.find(reply)
	if in == nil {
		return conn.Publish(subject, data)
	}
	if in.proxy == nil {
		r := &proxy{prefix: conn.NewInbox() + "."}
		if r.Subscription, err = conn.Subscribe(r.prefix+"*", func(m *nats.Msg) { c.passBack(in, m) }); err != nil {
			return err
		}
		in.proxy = r
	}
	in.proxy.byBytes = byBytes
	return conn.PublishRequest(subject, in.proxy.prefix+base64.RawURLEncoding.EncodeToString([]byte(reply)), data)
}

func (c *session) passBack(in *inbox, m *nats.Msg) {
	c.subscribing.Lock()
	defer c.subscribing.Unlock()
	r := in.proxy
	if encoded, isStatus := strings.CutPrefix(m.Subject, r.prefix); isStatus {
		reply, _ := base64.RawURLEncoding.DecodeString(encoded) // forward encoded it
		if pending, err := strconv.Atoi(m.Header.Get(headerPendingBytes)); err == nil && r.byBytes {
			m.Header.Set(headerPendingBytes, strconv.Itoa(pending+r.shortened))
			r.shortened = 0
		}
		m.Subject, m.Reply = string(reply), ""
		c.deliver(in, m)
		return
	}
	// The consumer's filter has seen to this, unless someone with the run of NATS has changed it.
	tokens := strings.Split(m.Reply, ".")
	if !server.SubjectMatchesFilter(m.Subject, c.tenant.subjects()) || len(tokens) < shortAckTokens {
		return
	}
	if tokens = tokens[3:]; len(tokens) > 1+ackNumbers {
		tokens = tokens[2:]
	}
	ack := subjectAck + c.tenant.shown(strings.Join(tokens[:1+ackNumbers], "."))
	if r.byBytes {
		r.shortened += len(m.Reply) - len(ack)
	}
	m.Reply = ack
	c.deliver(in, m)
}

// pullRequest is the part of JetStream's that is passed on.
type pullRequest struct {
	Batch     int           `json:"batch,omitempty"`
	MaxBytes  int           `json:"max_bytes,omitempty"`
	Expires   time.Duration `json:"expires,omitempty"`
	Heartbeat time.Duration `json:"idle_heartbeat,omitempty"`
	NoWait    bool          `json:"no_wait,omitempty"`
}

func (c *session) pull(name string, m *nats.Msg) error {
	var request pullRequest
	data := bytes.TrimSpace(m.Data)
	malformed := len(data) > maxCallBytes || len(data) > 0 && json.Unmarshal(data, &request) != nil && json.Unmarshal(data, &request.Batch) != nil
	switch {
	case malformed, !namePattern.MatchString(name), request.MaxBytes < 0, request.Heartbeat != 0 && request.Heartbeat < leastInterval:
		c.reply(status(m.Reply, "400", "Bad Request"))
	case request.Batch > maxBatch && request.MaxBytes == 0:
		c.reply(status(m.Reply, "409", fmt.Sprint("Exceeded MaxRequestBatch of ", maxBatch)))
	case request.Batch > maxBatch && request.MaxBytes > maxBatchBytes:
		c.reply(status(m.Reply, "409", fmt.Sprint("Exceeded MaxRequestMaxBytes of ", maxBatchBytes)))
	default:
		request.Batch = max(request.Batch, 1)
		data, _ = json.Marshal(request) // numbers always encode
		return c.forward(subjectPull+c.tenant.stored(name), data, m.Reply, request.MaxBytes > 0)
	}
	return nil
}

func (c *session) acknowledge(rest string, m *nats.Msg) error {
	if !ackPattern.MatchString(rest) || len(m.Data) > maxAckBytes || !ackKinds.Match(m.Data) {
		c.forbid(m)
		return nil
	}
	return c.forward(subjectAck+c.tenant.stored(rest), m.Data, m.Reply, false)
}
