package placement

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/command"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// checkEvery is how soon a COMMANDS stream that NATS has lost is filled again.
	checkEvery = time.Second
	retryWait  = 200 * time.Millisecond
	// maxWrites are under way at once.
	maxWrites = 2000
)

var errStreamReplaced = errors.New("the stream of commands was made again")

// commands keeps the COMMANDS stream level with the fold. Each write names the
// message that it replaces, so a deposed leader cannot lower a revision.
type commands struct {
	*service
	work wake.Signal
	// lastSeq is that of the stream, as far as is known.
	lastSeq uint64

	mu     sync.Mutex
	stored map[schemas.NodeID]stored
	// changed has the nodes whose commands may be behind; all stands for every node.
	changed map[schemas.NodeID]bool
	all     bool
}

type stored struct {
	seq      uint64
	log      string
	revision uint64
}

func newCommands(s *service) *commands {
	return &commands{service: s, work: wake.New(), changed: map[schemas.NodeID]bool{}}
}

func (c *commands) note(s *state.State, applied []state.Applied) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range applied {
		for _, node := range a.Commanded {
			c.changed[node.ID] = true
			c.work.Send()
		}
		id := a.Event.NodeID()
		switch node := s.Nodes[id]; {
		case id.Host != "" && (node == nil || node.Revision == s.Seq):
			c.changed[id] = true
		case id.Host == "" && a.Event.App == "" && a.Event.Token == nil:
			c.all = true
		default:
			continue
		}
		c.work.Send()
	}
}

// holds takes the revision in a node's offer, and nudges a node that holds another.
func (c *commands) holds(node schemas.NodeID, revision uint64) {
	c.mu.Lock()
	other := c.stored[node].revision != revision && c.stored[node].seq != 0
	c.mu.Unlock()
	if other {
		_ = c.Bus.Conn.Publish(node.SignalSubject(schemas.SignalNudge), nil) // the next offer asks again
	}
}

func (c *commands) run(ctx context.Context) error {
	for {
		err := c.keepLevel(ctx)
		if !wake.Sleep(ctx, retryWait) {
			return ctx.Err()
		}
		c.Log.Debug("reading the stored commands again", "error", err)
	}
}

// keepLevel learns what is stored, and writes until anything fails.
func (c *commands) keepLevel(ctx context.Context) error {
	stream, err := c.Bus.Stream(ctx, schemas.StreamCommands)
	if err != nil {
		return err
	}
	found := map[schemas.NodeID]stored{}
	err = c.Bus.Read(ctx, bus.Source{Stream: schemas.StreamCommands}, func(m bus.Message) error {
		var held schemas.Command
		_ = json.Unmarshal(m.Data, &held) // one that cannot be read is replaced
		if node, _, ok := schemas.ParseSubject(m.Subject); ok {
			found[node] = stored{seq: m.Seq, log: held.Log, revision: held.Revision}
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.stored, c.all, c.lastSeq = found, true, stream.CachedInfo().State.LastSeq
	c.mu.Unlock()

	for checked := time.Now(); ; {
		if err := c.write(ctx); err != nil {
			return err
		}
		if !c.work.Wait(ctx, checkEvery) {
			return ctx.Err()
		}
		if time.Since(checked) >= checkEvery {
			// A cluster that restarts keeps a stream in memory, but not what it held.
			now, err := c.Bus.Stream(ctx, schemas.StreamCommands)
			if err != nil || !now.CachedInfo().Created.Equal(stream.CachedInfo().Created) || now.CachedInfo().State.LastSeq < c.lastSeq {
				return errors.Join(err, errStreamReplaced)
			}
			checked = time.Now()
		}
	}
}

// due returns the commands that are newer than those stored, and the nodes that have left the fleet.
// awaited is set if any of the commands is for a node that is ready.
func (c *commands) due() (due []schemas.Command, gone []schemas.NodeID, awaited bool) {
	c.view.Read(func(s *state.State) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.all {
			for id := range s.Nodes {
				c.changed[id] = true
			}
			for id := range c.stored {
				c.changed[id] = true
			}
			c.all = false
		}
		for id := range c.changed {
			if len(due) == maxWrites {
				c.work.Send()
				return
			}
			delete(c.changed, id)
			switch held, isHeld := c.stored[id]; {
			case s.Nodes[id] == nil:
				if isHeld && held.revision <= s.Seq {
					gone = append(gone, id)
				}
			case held.log != s.Fleet.Log || held.revision < s.Nodes[id].Revision:
				due, awaited = append(due, command.For(s, s.Nodes[id])), awaited || s.Nodes[id].State == schemas.NodeReady
			}
		}
	})
	return due, gone, awaited
}

func (c *commands) write(ctx context.Context) error {
	due, gone, awaited := c.due()
	acks := make([]jetstream.PubAckFuture, len(due))
	for i, next := range due {
		data, err := json.Marshal(next)
		if err == nil {
			acks[i], err = c.Bus.JS.PublishAsync(next.Node.Subject(schemas.SubjectCommand), data,
				jetstream.WithExpectLastSequencePerSubject(c.stored[next.Node].seq))
		}
		if err != nil {
			return fmt.Errorf("write the command of %s: %w", next.Node, err)
		}
	}
	for i, next := range due {
		limited, cancel := c.Bus.Attempt(ctx)
		ack, err := bus.Await(limited, acks[i])
		cancel()
		if err != nil {
			return fmt.Errorf("write the command of %s: %w", next.Node, err)
		}
		c.written.Inc()
		c.mu.Lock()
		c.stored[next.Node], c.lastSeq = stored{seq: ack.Sequence, log: next.Log, revision: next.Revision}, ack.Sequence
		c.mu.Unlock()
	}
	if awaited {
		c.commanded.SetToCurrentTime()
	}
	for _, id := range gone {
		if err := c.Bus.Purge(ctx, schemas.StreamCommands, id.Subject(schemas.SubjectCommand), c.stored[id].seq); err != nil {
			return err
		}
		c.mu.Lock()
		delete(c.stored, id)
		c.mu.Unlock()
	}
	return nil
}
