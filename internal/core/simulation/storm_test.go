package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/command"
	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// storm is a world in which everything travels by messages that may be lost, late, doubled and
// out of order, and each leader has a fold of its own. world.state is the fold of the whole log.
type storm struct {
	*world
	random *rand.Rand
	flaw   flaw
	// loss and doubling are shares of all messages, and delay is the most ticks that one is late.
	loss, doubling float64
	delay          int
	ticks          int
	flying         []flight
	// away is set while the centre is down.
	away bool

	// The last of each is the latest to have been elected. The others may not have noticed.
	placers     []*placer
	reconcilers []*reconciler
	// snapshot is the latest that was stored, and stored the last report of each node and kind.
	snapshot *state.State
	stored   []nodeReport
	links    map[*node]*link
}

// flaw is a safeguard that is left out, to see the checks catch that.
type flaw int

const (
	sound flaw = iota
	unfenced
	noWatchdog
	unconfirmedLeases
	forgetfulSnapshot
	noNudges
	overspent
)

type flight struct {
	at     int
	arrive func()
}

// send carries a message between a node and the centre.
func (s *storm) send(n *node, arrive func()) {
	for copies := 1; copies > 0 && !n.cut && s.random.Float64() >= s.loss; copies-- {
		s.flying = append(s.flying, flight{s.ticks + s.random.IntN(s.delay+1), func() {
			if !n.cut && !s.away {
				arrive()
			}
		}})
		if s.random.Float64() < s.doubling {
			copies++
		}
	}
}

func (s *storm) tick() {
	s.ticks++
	s.advance()
	for _, n := range s.nodes {
		if n.work(s.world); !n.down {
			s.speak(n)
		}
	}
	for arrived := true; arrived; {
		due := slices.DeleteFunc(slices.Clone(s.flying), func(f flight) bool { return f.at > s.ticks })
		s.flying = slices.DeleteFunc(s.flying, func(f flight) bool { return f.at <= s.ticks })
		s.random.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
		for _, f := range due {
			f.arrive()
		}
		arrived = len(due) > 0
	}
	if !s.away {
		s.reconcilers = slices.DeleteFunc(s.reconcilers, func(r *reconciler) bool { return !r.step() })
		s.placers = slices.DeleteFunc(s.placers, func(p *placer) bool { return !p.step() })
	}
	s.checkNodes()
	copies := 0
	for _, n := range s.nodes {
		copies += len(n.runningOf(solo))
	}
	if copies > 1 {
		s.t.Fatalf("%s has two copies: %s", solo, s.running(solo))
	}
}

// link is what an agent knows that the centre has.
type link struct {
	boot       uint32
	update     *schemas.Report
	list       *schemas.Containers
	images     *schemas.Images
	hashes     int
	imagesSent *schemas.Report
}

type nodeReport struct {
	node schemas.NodeID
	schemas.Report
}

// speak is an agent's side of the protocol: an update is sent until it is acknowledged, and the rest whenever it has changed.
func (s *storm) speak(n *node) {
	l := s.links[n]
	if l == nil || l.boot != n.stamp.Boot {
		l = &link{boot: n.stamp.Boot}
		s.links[n] = l
	}
	stamped := func(r schemas.Report) *schemas.Report {
		n.stamp.Seq++
		r.Stamp = n.stamp
		return &r
	}
	report := func(r *schemas.Report, acknowledged func()) {
		s.send(n, func() {
			s.store(nodeReport{n.id, *r})
			s.send(n, acknowledged)
		})
	}
	if l.update == nil {
		if updates := n.machine.TakeUpdates(); len(updates) > 0 {
			l.update = stamped(schemas.Report{Update: &schemas.Update{Tasks: updates}})
		}
	}
	list := n.list()
	if update := l.update; update != nil {
		report(update, func() {
			if l.update == update {
				l.update = nil
			}
		})
	} else if l.list == nil || list.Revision != l.list.Revision || !reflect.DeepEqual(list.Containers, l.list.Containers) || !slices.Equal(list.Dropped, l.list.Dropped) {
		l.hashes++
		list.Hash = fmt.Sprint(l.boot, "/", l.hashes)
		report(stamped(schemas.Report{Containers: &list}), func() { l.list = &list })
	} else if images := n.pulls(); !reflect.DeepEqual(images, l.images) {
		// As on a real link, what is not acknowledged is sent again.
		l.images = nil
		r := stamped(schemas.Report{Images: images})
		l.imagesSent = r
		report(r, func() {
			if l.imagesSent == r || reflect.DeepEqual(l.imagesSent.Images, images) {
				l.images = images
			}
		})
	}

	offer := schemas.Offer{Revision: list.Revision, Network: n.network.revision}
	if l.list != nil {
		offer.ListHash = l.list.Hash
	}
	s.send(n, func() {
		if offer.Network < s.state.Networks[n.id.Site] {
			next := s.networkOf(s.state, n.id.Site)
			s.send(n, func() {
				if !n.down {
					n.follow(next)
				}
			})
		}
		for _, r := range s.reconcilers {
			if s.apart(n, r) {
				continue
			}
			if r.paused <= s.ticks && r.observer.Offer(n.id, offer) == schemas.SignalRelist {
				s.send(n, func() { l.list, l.images = nil, nil })
			}
		}
		for _, p := range s.placers {
			p.Hear(n.id, place.Heard{Offer: offer, At: s.now})
			if known := p.fold.Nodes[n.id]; p.paused <= s.ticks && known.Revision != offer.Revision && s.flaw != noNudges {
				p.command(n)
			}
		}
	})
	if graces, _ := n.machine.Leased(s.up); len(graces) > 0 {
		asked := s.up
		s.send(n, func() {
			for _, r := range s.reconcilers {
				if s.apart(n, r) {
					continue
				}
				r.asked = append(r.asked, func(answer func(schemas.NodeID) schemas.Leases) {
					leases := answer(n.id)
					s.send(n, func() {
						if !n.down && n.stamp.Boot == l.boot {
							n.lease(leases, asked)
						}
					})
				})
			}
		})
	}
}

// apart is true of a node that stays with the server of a deposed leader for as long as that lasts.
func (s *storm) apart(n *node, r *reconciler) bool { return n.id.Site == "a" && r != s.reconcilers[0] }

func (s *storm) store(r nodeReport) {
	s.stored = append(slices.DeleteFunc(s.stored, func(old nodeReport) bool { return old.node == r.node && old.Kind() == r.Kind() }), r)
	for _, leader := range s.reconcilers {
		leader.observer.Report(r.node, r.Report)
	}
}

// leader is one term of a writer.
type leader struct {
	*storm
	writer      state.Writer
	fold        *state.State
	epoch, head uint64
	// unsent has been decided, and is appended at the next step. paused is the tick until which it takes none.
	unsent []state.Event
	paused int
}

func (s *storm) elect(writer state.Writer) leader {
	s.append(writer, state.Event{Type: schemas.EventLeaderElected})
	l := leader{storm: s, writer: writer, fold: thawed(s.t, s.snapshot), epoch: s.state.Seq, head: s.state.Seq}
	l.read(s.state.Seq, func([]state.Applied) {})
	if path := difference(l.fold, s.state); path != "" {
		s.t.Fatalf("a replay from the snapshot gives another state: %s", path)
	}
	return l
}

func (l *leader) read(to uint64, note func([]state.Applied)) {
	for l.fold.Seq < to {
		note(l.fold.Apply(l.log[l.fold.Seq]))
	}
}

// flush reports whether the term goes on.
func (l *leader) flush() bool {
	if len(l.unsent) == 0 {
		return true
	}
	if l.state.Heads[l.writer] != l.head && l.flaw != unfenced {
		return false
	}
	l.append(l.writer, l.unsent...)
	l.head, l.unsent = l.state.Seq, nil
	return true
}

type placer struct {
	leader
	*place.Placer
	backlog place.Backlog
}

func (s *storm) electPlacer() {
	s.placers = append(s.placers, &placer{leader: s.elect(state.Placement), Placer: place.New(), backlog: place.Backlog{All: true}})
}

// step decides on a fold that has its own records, but may lack the latest of the others'.
func (p *placer) step() bool {
	if p.paused > p.ticks {
		return true
	}
	for _, e := range p.unsent {
		p.backlog.Mark(e.AppKey())
	}
	if !p.flush() {
		return false
	}
	before := p.fold.Seq
	p.read(max(p.head, p.state.Seq-min(p.state.Seq, uint64(p.random.IntN(p.delay+1)))), func(applied []state.Applied) { p.backlog.Note(p.fold, applied) })
	if p.fold.Epochs[p.writer] != p.epoch {
		return false
	}
	for _, n := range p.nodes {
		if p.fold.Nodes[n.id].Revision > before {
			p.command(n)
		}
	}
	p.backlog.Fleet = p.backlog.Fleet || p.ticks%25 == 0
	p.unsent = p.Decide(context.Background(), place.Input{State: p.fold, Policy: p.policy, Now: p.now, Seed: p.random.Uint32()}, p.backlog.Take(p.fold))
	p.checkBudget()
	return true
}

// checkBudget holds a decision to the budget of the app steady, as placement saw things.
func (p *placer) checkBudget() {
	app := p.fold.LiveApp(key(steady))
	if app == nil {
		return
	}
	stopped := map[string]bool{}
	for _, e := range p.unsent {
		if e.Type == schemas.EventTaskStopping && e.Reason != schemas.CauseTainted && e.Reason != schemas.CausePreempted && e.Reason != schemas.CauseEmptied {
			stopped[e.Task] = true
		}
	}
	before, after := map[int]bool{}, map[int]bool{}
	for _, task := range app.Tasks {
		if task.Serving() {
			if before[task.Placement.Slot] = true; !stopped[task.ID] {
				after[task.Placement.Slot] = true
			}
		}
	}
	if len(after) < len(before) && len(after) < steadyReplicas-1 {
		p.t.Fatalf("a decision takes %s from %d ready to %d, below its budget", steady, len(before), len(after))
	}
}

func (p *placer) command(n *node) {
	next := command.For(p.fold, p.fold.Nodes[n.id])
	p.send(n, func() {
		if !n.down {
			n.machine.SetCommand(next)
		}
	})
}

type reconciler struct {
	leader
	observer *observe.Observer
	probed   time.Time
	asked    []func(answer func(schemas.NodeID) schemas.Leases)
}

func (s *storm) electReconciler() {
	r := &reconciler{leader: s.elect(state.Reconciler), observer: observe.New(keyLife), probed: s.up}
	for _, stored := range s.stored {
		r.observer.Report(stored.node, stored.Report)
	}
	s.reconcilers = append(s.reconcilers, r)
}

func (r *reconciler) step() bool {
	if r.paused > r.ticks {
		return true
	}
	asked := r.asked
	answer := func() {
		for _, ask := range asked {
			ask(func(id schemas.NodeID) schemas.Leases { return r.observer.Leases(r.fold, id) })
		}
	}
	// One that has been cut off from the log still hears its own nodes.
	if r.asked = nil; r.state.Epochs[r.writer] != r.epoch && r.flaw == unconfirmedLeases {
		answer()
		return true
	}
	if !r.flush() || r.state.Epochs[r.writer] != r.epoch {
		return false
	}
	r.read(r.state.Seq, r.observer.Note)
	answer()
	r.observer.Probe(r.up.Sub(r.probed), timings)
	r.probed, r.unsent = r.up, r.observer.Conclude(r.fold, r.now)
	return true
}
