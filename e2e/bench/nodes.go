package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
)

// nodesVariable holds a fleet, and makes this program its nodes.
const nodesVariable = "BENCH_NODES"

// fleet is nodes that run nothing. They join, offer, fetch and report by the door, as agents do, but share connections.
type fleet struct {
	Token      string
	Nodes      int
	Uneven     bool
	OfferEvery time.Duration

	url string
	web *http.Client
	mu  *sync.Mutex
	got progress
}

// progress is the tasks in the commands that nodes hold, and when the last of them came.
type progress struct {
	Tasks int
	Last  time.Time
	// Agents also tell how many of them are connected and, if asked, the bytes that their connections have carried.
	Connected int
	Bytes     uint64
}

var capacity = schemas.Resources{CPUMillis: 4000, MemoryBytes: 32 << 30, DiskBytes: 100 << 30}

// runNodes answers each line of its input with the progress, until that ends.
func runNodes(ctx context.Context) error {
	f := &fleet{mu: new(sync.Mutex)}
	if err := json.Unmarshal([]byte(os.Getenv(nodesVariable)), f); err != nil {
		return err
	}
	token, err := identity.ParseToken(f.Token)
	if err != nil {
		return err
	}
	f.url, f.web = token.URLs[0], &http.Client{Transport: &http.Transport{TLSClientConfig: client.PinnedTLS(token.Pin), MaxIdleConnsPerHost: schemas.MaxNodesPerLink}}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			f.mu.Lock()
			_ = json.NewEncoder(os.Stdout).Encode(f.got)
			f.mu.Unlock()
		}
	}()
	group, ctx := errgroup.WithContext(ctx)
	for first := 0; first < f.Nodes && err == nil; first += schemas.MaxNodesPerLink {
		var l *link
		if l, err = f.connect(ctx, token.Secret, first, min(f.Nodes, first+schemas.MaxNodesPerLink)); err == nil {
			group.Go(func() error { return l.serve(ctx) })
		}
	}
	if f.web.CloseIdleConnections(); err != nil {
		return err
	}
	return group.Wait()
}

// link is the nodes of one connection.
type link struct {
	*fleet
	conn    *nats.Conn
	nodes   []*node
	byID    map[schemas.NodeID]*node
	inbox   chan *nats.Msg
	started chan func()
}

type node struct {
	id      schemas.NodeID
	key     nkeys.KeyPair
	public  string
	stamp   schemas.Stamp
	command schemas.Command
	// outbox has the reports to send, of which the first is under way.
	outbox   [][]byte
	kinds    []schemas.ReportKind
	listHash string
	// fetching is set while a fetch is under way, and nudged if another must follow.
	fetching, nudged bool
	// cpu and memory are the percentages that something else than its tasks uses.
	cpu, memory int
}

type dialled struct{ net.Conn }

func (d dialled) InProcessConn() (net.Conn, error) { return d.Conn, nil }

func (f *fleet) connect(ctx context.Context, secret string, from, to int) (*link, error) {
	l := &link{fleet: f, started: make(chan func()), byID: map[schemas.NodeID]*node{}, inbox: make(chan *nats.Msg, 16*schemas.MaxNodesPerLink)}
	var joining errgroup.Group
	for i := from; i < to; i++ {
		n := &node{id: nodeID(i)}
		if f.Uneven {
			n.cpu, n.memory = i%71, i/71%71
		}
		l.nodes, l.byID[n.id] = append(l.nodes, n), n
		joining.Go(func() error { return f.join(ctx, secret, n) })
	}
	if err := joining.Wait(); err != nil {
		return nil, err
	}
	socket, err := relay.Dial(ctx, f.web, f.url+schemas.PathNATS)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, n := range l.nodes {
		keys = append(keys, n.public)
	}
	sign := func(nonce []byte) (signatures []byte, err error) {
		for _, n := range l.nodes {
			signature, signErr := n.key.Sign(nonce)
			signatures, err = append(signatures, signature...), errors.Join(err, signErr)
		}
		return signatures, err
	}
	l.conn, err = nats.Connect("", nats.InProcessServer(dialled{socket}), nats.Nkey(strings.Join(keys, ","), sign), nats.NoReconnect(), nats.Timeout(time.Minute))
	return l, err
}

func (f *fleet) join(ctx context.Context, secret string, n *node) (err error) {
	if n.key, err = nkeys.CreateUser(); err != nil {
		return err
	}
	if n.public, err = n.key.PublicKey(); err != nil {
		return err
	}
	body, _ := json.Marshal(schemas.JoinRequest{Secret: secret, Node: n.id, Key: n.public})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.url+schemas.PathJoin, bytes.NewReader(body))
	if err != nil {
		return err
	}
	var joined schemas.JoinResponse
	if body, err = do(f.web, request); err == nil {
		err = json.Unmarshal(body, &joined)
	}
	n.stamp = schemas.Stamp{Join: joined.Join, Boot: 1}
	return err
}

// serve is the one goroutine of a link's nodes, which offer in turn. A publish that fails has closed the connection.
func (l *link) serve(ctx context.Context) error {
	defer l.conn.Close()
	for _, n := range l.nodes {
		if _, err := l.conn.ChanSubscribe(n.id.Subject(schemas.SubjectNode)+".>", l.inbox); err != nil {
			return err
		}
		l.report(n, schemas.Report{Resource: &schemas.Resource{
			Runtime: "sim", Arch: "amd64", Capacity: capacity, Labels: map[string]string{zoneLabel: n.id.Site},
			Lines: []schemas.Line{{ISP: "default", Address: "127.0.0.1", BandwidthBits: 1e9, Ports: []schemas.PortRange{{First: 20000, Last: 32767}}}},
		}})
		l.fetch(n)
		l.offer(n)
	}
	ticks := time.NewTicker(l.OfferEvery / time.Duration(len(l.nodes)))
	defer ticks.Stop()
	for turn := 0; !l.conn.IsClosed(); {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks.C:
			l.offer(l.nodes[turn%len(l.nodes)])
			turn++
		case report := <-l.started:
			report()
		case m := <-l.inbox:
			if err := l.hear(m); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("a connection closed: %w", errors.Join(l.conn.LastError(), nats.ErrConnectionClosed))
}

const (
	commandReply = string(schemas.SignalInbox) + ".command"
	ackReply     = string(schemas.SignalInbox) + ".ack"
)

func (l *link) hear(m *nats.Msg) error {
	id, signal, _ := schemas.ParseSubject(m.Subject)
	switch n := l.byID[id]; signal {
	case string(schemas.SignalNudge), commandReply:
		var command schemas.Command
		if json.Unmarshal(m.Data, &command) == nil && command.Revision > n.command.Revision {
			l.obey(n, command)
		}
		if signal == commandReply {
			n.fetching = false
		}
		if signal == commandReply && n.nudged || signal != commandReply && len(m.Data) == 0 {
			l.fetch(n)
		}
	case ackReply:
		var ack schemas.Ack
		if err := json.Unmarshal(m.Data, &ack); err != nil || ack.Error != "" && !ack.Retry {
			return fmt.Errorf("a report of %s was answered with %s", id, m.Data)
		}
		if !ack.Retry {
			n.outbox, n.kinds = n.outbox[1:], n.kinds[1:]
		}
		l.send(n)
	}
	return nil
}

func (l *link) fetch(n *node) {
	if n.nudged = n.fetching; !n.fetching {
		n.fetching = true
		_ = l.conn.PublishRequest(n.id.Subject(schemas.SubjectFetch), n.id.SignalSubject(schemas.Signal(commandReply)), nil)
	}
}

// startTime is what a real task takes to be ready: 0.3 s for Docker, and half a second up.
const startTime = 800 * time.Millisecond

// obey says, once they would be, that the new tasks are ready, and then lists all.
func (l *link) obey(n *node, command schemas.Command) {
	var update schemas.Update
	list := schemas.Containers{Revision: command.Revision, Hash: fmt.Sprint(command.Revision)}
	for _, task := range command.Tasks {
		status := schemas.TaskStatus{State: schemas.TaskRunning, Ready: true, RuntimeID: task.Task}
		list.Containers = append(list.Containers, schemas.Container{Task: task.Task, TaskStatus: status})
		if !slices.ContainsFunc(n.command.Tasks, func(old schemas.Assignment) bool { return old.Task == task.Task }) {
			update.Tasks = append(update.Tasks, schemas.TaskUpdate{Task: task.Task, Time: time.Now(), TaskStatus: status})
		}
	}
	if n.command = command; len(update.Tasks) > 0 {
		l.mu.Lock()
		l.got = progress{Tasks: l.got.Tasks + len(update.Tasks), Last: time.Now()}
		l.mu.Unlock()
	}
	time.AfterFunc(startTime, func() {
		l.started <- func() {
			if len(update.Tasks) > 0 {
				l.report(n, schemas.Report{Update: &update})
			}
			l.report(n, schemas.Report{Containers: &list})
			n.listHash = list.Hash
		}
	})
}

func (l *link) report(n *node, r schemas.Report) {
	n.stamp.Seq++
	r.Version, r.Stamp = schemas.ReportVersion, n.stamp
	data, _ := json.Marshal(r) // strings and numbers always encode
	if n.outbox, n.kinds = append(n.outbox, data), append(n.kinds, r.Kind()); len(n.outbox) == 1 {
		l.send(n)
	}
}

func (l *link) send(n *node) {
	if len(n.outbox) > 0 {
		_ = l.conn.PublishRequest(n.id.ReportSubject(n.kinds[0]), n.id.SignalSubject(schemas.Signal(ackReply)), n.outbox[0])
	}
}

// offer has the node's tasks use what they reserve. An uneven node's own load also wanders.
func (l *link) offer(n *node) {
	var used schemas.Resources
	for _, task := range n.command.Tasks {
		used = used.Plus(n.command.Templates[task.Template].Resources)
	}
	offer := schemas.Offer{
		Version: schemas.ReportVersion, Revision: n.command.Revision, Traffic: make([]schemas.Traffic, 1),
		CPUPercent:    min(100, n.cpu+int(100*used.CPUMillis/capacity.CPUMillis)),
		MemoryPercent: min(100, n.memory+int(100*used.MemoryBytes/capacity.MemoryBytes)),
	}
	if offer.LoadPercent = offer.CPUPercent; l.Uneven {
		offer.LoadPercent += rand.IntN(10)
		offer.Traffic[0].OutBits = rand.Int64N(300e6)
	}
	if len(n.outbox) == 0 {
		offer.ListHash = n.listHash
	}
	data, _ := json.Marshal(offer) // numbers always encode
	_ = l.conn.Publish(n.id.Subject(schemas.SubjectOffer), data)
}
