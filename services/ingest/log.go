package ingest

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

var (
	errOtherLog = errors.New("the projection is not of this log, or is from before its start")
	errLogRead  = errors.New("the log has been read")
)

// logProjection folds the log, and writes the rows that records after its
// checkpoint change. A row is a function of the state alone, so where the
// batches happen to end makes no difference.
type logProjection struct {
	*projector
	state *state.State
	done  checkpoint
	write func(*pgx.Batch) error
	count int
	// owed is set while the records up to the checkpoint lack their levels.
	owed bool

	levels levels
	events []eventRow
	tasks  map[*state.Task]bool
	apps   map[state.AppKey]bool
	nodes  map[schemas.NodeID]bool
}

// newLogProjection starts from the last snapshot before a checkpoint. If the log no longer reaches back to that, its state is a later one.
func (p *projector) newLogProjection(ctx context.Context, done checkpoint, owed bool, write func(*pgx.Batch) error) (*logProjection, error) {
	from := done.position
	if owed {
		from = 0
	}
	start, err := p.View.Log().Start(ctx, from)
	return &logProjection{
		projector: p, state: start, done: done, owed: owed, write: write,
		tasks: map[*state.Task]bool{}, apps: map[state.AppKey]bool{}, nodes: map[schemas.NodeID]bool{},
	}, err
}

// follow goes on from the checkpoint until ctx ends.
func (l *logProjection) follow(ctx context.Context) error {
	end, err := l.View.Log().End(ctx)
	if err != nil {
		return err
	}
	if l.done.position > end || l.done.position < l.state.Seq || l.strayed() {
		return errOtherLog
	}
	l.reached(l.done.position)
	return l.View.Log().Follow(ctx, l.state.Seq, func(entry state.Entry, behind uint64) error { return l.take(ctx, entry, behind) })
}

func (l *logProjection) reached(record uint64) {
	l.position.Set(float64(record))
	l.projected.Store(record)
}

// strayed reports whether the state has come to the checkpoint's record in another log.
func (l *logProjection) strayed() bool {
	return l.state.Seq == l.done.position && l.state.Fleet.Log != l.done.life
}

// read writes all of the state that it starts from, and stops at the log's present end.
func (l *logProjection) read(ctx context.Context) error {
	for _, task := range l.state.Tasks {
		l.tasks[task] = true
	}
	for _, task := range l.state.Ended {
		l.tasks[task] = true
	}
	for key := range l.state.Apps {
		l.apps[key] = true
	}
	for id := range l.state.Nodes {
		l.nodes[id] = true
	}
	end, err := l.View.Log().End(ctx)
	if err == nil {
		err = l.flush()
	}
	if err != nil || end <= l.state.Seq {
		return err
	}
	err = l.View.Log().Follow(ctx, l.state.Seq, func(entry state.Entry, _ uint64) error {
		if err := l.take(ctx, entry, end-entry.Seq); err != nil || entry.Seq < end {
			return err
		}
		return errLogRead
	})
	if errors.Is(err, errLogRead) {
		return nil
	}
	return err
}

func (l *logProjection) take(ctx context.Context, entry state.Entry, behind uint64) error {
	applied := l.state.Apply(entry)
	if l.owed || entry.Seq > l.done.position {
		l.levels.take(l.state, entry, applied)
	}
	switch {
	case entry.Seq > l.done.position:
	case l.strayed():
		return errOtherLog
	case l.owed && entry.Seq == l.done.position:
		return l.flush()
	default:
		return nil
	}
	giveWay(ctx, entry, applied)
	for _, a := range applied {
		l.note(a)
	}
	if behind > 0 && len(l.events) < batchRows {
		return nil
	}
	return l.flush()
}

func (l *logProjection) note(a state.Applied) {
	e := a.Event
	l.count++
	l.events = append(l.events, newEventRow(a))
	for _, node := range a.Nodes {
		l.nodes[node.ID] = true
	}
	switch {
	case a.Task != nil:
	case e.App != "":
		l.apps[e.AppKey()] = true
	case e.Node != "":
		l.nodes[e.NodeID()] = true
	}
	eachTask(l.state, a, func(task *state.Task) { l.tasks[task] = true })
}

// eachTask visits those that an event may have changed.
func eachTask(s *state.State, a state.Applied, visit func(*state.Task)) {
	var tasks map[string]*state.Task
	switch e := a.Event; {
	case a.Task != nil:
		visit(a.Task)
	case e.App != "":
		if app := s.Apps[e.AppKey()]; app != nil && e.Object != nil {
			tasks = app.Tasks
		}
	case e.Node != "":
		if node := s.Nodes[e.NodeID()]; node != nil {
			tasks = node.Tasks
		}
	}
	for _, task := range tasks {
		visit(task)
	}
}

func (l *logProjection) flush() error {
	s := l.state
	var tasks []taskRow
	for task := range l.tasks {
		tasks, l.apps[task.App] = append(tasks, newTaskRow(task)), true
	}
	var apps, goneApps []appRow
	for key := range l.apps {
		if app := s.LiveApp(key); app != nil {
			apps = append(apps, newAppRow(app, s.Objects[key.Object()]))
		} else {
			goneApps = append(goneApps, appRow{Tenant: key.Tenant, App: key.Name})
		}
	}
	var nodes, goneNodes []nodeRow
	for id := range l.nodes {
		if node := s.LiveNode(id); node != nil {
			nodes = append(nodes, newNodeRow(node))
		} else {
			goneNodes = append(goneNodes, nodeRow{Site: id.Site, Node: id.Host})
		}
	}

	var batch pgx.Batch
	eventTable.insert(&batch, l.events)
	taskTable.upsert(&batch, tasks)
	appTable.upsert(&batch, apps)
	appTable.remove(&batch, goneApps)
	nodeTable.upsert(&batch, nodes)
	nodeTable.remove(&batch, goneNodes)
	levelTable.insert(&batch, l.levels.rows)
	if len(l.events) > 0 {
		batch.Queue("SELECT projection.follow_events($1, $2)", l.events[0].Record, s.Seq)
	}
	if l.owed {
		batch.Queue("DELETE FROM projection.checkpoints WHERE stream = $1", levelsOwed)
	}
	l.done.life, l.done.position = s.Fleet.Log, s.Seq
	l.done.queue(&batch)
	if err := l.write(&batch); err != nil {
		return err
	}
	l.reached(s.Seq)
	l.events, l.levels.rows, l.owed = nil, nil, false
	l.tasks, l.apps, l.nodes = map[*state.Task]bool{}, map[state.AppKey]bool{}, map[schemas.NodeID]bool{}
	return nil
}
