package eventlog

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
)

const (
	// pastFolds is how many earlier states are held at once.
	pastFolds = 2
	// fewRecords are fetched one by one, as a follower would be sent megabytes beyond them.
	fewRecords = 64
	// foldsIdle and waypointsIdle are how long each are kept after the last read.
	foldsIdle     = 2 * time.Minute
	waypointsIdle = 30 * time.Minute
)

// Past folds the log up to earlier records. It shares no lock and no decoded record with a View.
type Past struct {
	log       *Log
	waypoints waypoints

	mu     sync.Mutex
	folds  [pastFolds]fold
	freed  chan struct{} // closed and replaced when a fold loses its last reader
	stamps map[uint64]stamp
	used   time.Time
}

// fold is an earlier state, which the readers of one record share.
type fold struct {
	// target and readers are under the Past's lock.
	target  uint64
	readers int
	// turn is held by the reader that moves or reads the cursor. With no readers, the Past's lock will do.
	turn chan struct{}
	cursor
}

// cursor is a state on its way through the log.
type cursor struct {
	state *state.State
	// events counts those since it last passed a point from which another could start.
	events int
}

// NewPast returns one that holds nothing yet.
func NewPast(log *Log) *Past {
	p := &Past{log: log, freed: make(chan struct{}), stamps: map[uint64]stamp{}}
	for i := range p.folds {
		p.folds[i].turn = make(chan struct{}, 1)
	}
	return p
}

// Read calls read with the state after a record, which it must neither change nor keep.
// If ctx ends first, the next read goes on from where this one has come to.
func (p *Past) Read(ctx context.Context, seq uint64, read func(*state.State)) error {
	f, err := p.acquire(ctx, seq)
	if err != nil {
		return err
	}
	defer p.release(f)
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := p.approach(ctx, &f.cursor, seq); err != nil {
		return err
	}
	err = p.advance(ctx, &f.cursor, seq, func(s *state.State, entry state.Entry) error {
		s.Apply(entry)
		return nil
	})
	if err == nil {
		read(f.state)
	}
	return err
}

// Step must apply an entry to a state, unless it fails.
type Step func(*state.State, state.Entry) error

// Walk takes a state of its own from a record no later than from, and between two changes, through another.
func (p *Past) Walk(ctx context.Context, from, through uint64, step Step) error {
	defer p.touch()
	var c cursor
	if err := p.approach(ctx, &c, from); err != nil {
		return err
	}
	return p.advance(ctx, &c, through, step)
}

func (p *Past) acquire(ctx context.Context, seq uint64) (*fold, error) {
	for {
		p.mu.Lock()
		f, freed := p.choose(seq), p.freed
		if f != nil {
			f.target, f.readers = seq, f.readers+1
		}
		if p.mu.Unlock(); f != nil {
			return f, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// choose returns the fold that is going to a record already, or else the free one that is closest behind it, if any is free.
func (p *Past) choose(seq uint64) (best *fold) {
	worth := func(f *fold) uint64 {
		switch {
		case f.state == nil:
			return 1
		case f.state.Seq > seq:
			return 0
		}
		return 2 + f.state.Seq
	}
	for i := range p.folds {
		switch f := &p.folds[i]; {
		case f.readers > 0 && f.target == seq:
			return f
		case f.readers == 0 && (best == nil || worth(f) > worth(best)):
			best = f
		}
	}
	return best
}

func (p *Past) release(f *fold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used = time.Now()
	if f.readers--; f.readers == 0 {
		close(p.freed)
		p.freed = make(chan struct{})
	}
}

func (p *Past) touch() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used = time.Now()
}

// approach puts a cursor at the latest of its own state, a waypoint and a snapshot that is no later than a record.
func (p *Past) approach(ctx context.Context, c *cursor, seq uint64) error {
	if c.state != nil && c.state.Seq == seq {
		return nil
	}
	extent, err := p.log.Extent(ctx)
	if err != nil {
		return err
	}
	snapshots, err := p.log.Snapshots(ctx, extent.FirstSeq)
	if err != nil {
		return err
	}
	usable := func(at uint64) bool { return at <= seq && at+1 >= extent.FirstSeq }
	if c.state != nil && !usable(c.state.Seq) {
		*c = cursor{}
	}
	better := func(at uint64) bool { return usable(at) && (c.state == nil || at > c.state.Seq) }
	var stored uint64
	for _, snapshot := range snapshots {
		if usable(snapshot.Seq) {
			stored = snapshot.Seq
		}
	}
	if way, found := p.waypoints.before(seq); found && way.seq >= stored && better(way.seq) {
		*c = cursor{}
		c.state, err = way.state()
		return err
	}
	if c.state != nil && !better(stored) {
		return nil
	}
	// If that snapshot is damaged, this is an earlier one.
	start, err := p.log.Start(ctx, seq)
	if err != nil {
		return err
	}
	if better(start.Seq) {
		*c = cursor{state: start}
	} else if c.state == nil {
		return ErrArchived
	}
	return nil
}

var errArrived = errors.New("no later record is wanted")

func (p *Past) advance(ctx context.Context, c *cursor, through uint64, step Step) error {
	if c.state.Seq >= through {
		return nil
	}
	follow := p.log.FollowStored
	if through-c.state.Seq <= fewRecords {
		follow = p.fetchEach
	}
	err := follow(ctx, c.state.Seq, func(writer state.Writer, m bus.Message) error {
		entry, err := DecodeEntry(writer, m)
		if err != nil {
			return err
		}
		if err := step(c.state, entry); err != nil {
			return err
		}
		if c.events += len(entry.Record.Events) + 1; p.waypoints.offer(c.state, c.events) {
			c.events = 0
		}
		if m.Seq == through {
			return errArrived
		}
		return ctx.Err()
	})
	if errors.Is(err, errArrived) {
		return nil
	}
	return err
}

// fetchEach is FollowStored for records that are there already.
func (p *Past) fetchEach(ctx context.Context, after uint64, handle func(state.Writer, bus.Message) error) error {
	span, err := p.Span(ctx)
	for seq := after + 1; err == nil; seq++ {
		var m bus.Message
		if m, err = span.fetch(ctx, seq); err == nil {
			err = handle(writerOf(m), m)
		}
	}
	return err
}

// Run drops what has not been used for a while, until ctx ends.
func (p *Past) Run(ctx context.Context) error {
	for tick := time.Tick(foldsIdle / 4); ; {
		select {
		case now := <-tick:
			p.dropIdle(now)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *Past) dropIdle(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := now.Sub(p.used)
	for i := range p.folds {
		if f := &p.folds[i]; f.readers > 0 {
			idle = 0
		} else if now.Sub(p.used) > foldsIdle {
			f.cursor = cursor{}
		}
	}
	if idle > waypointsIdle {
		p.stamps = map[uint64]stamp{}
		p.waypoints.clear()
	}
}
