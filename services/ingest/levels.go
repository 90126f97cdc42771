package ingest

import (
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
)

// levelsOwed names the checkpoint that a migration leaves in a database which has events, but not their levels.
const levelsOwed = "LEVELS"

var levelTable = newTable[levelRow]("app_levels", "tenant", "app", "record")

// level is how many replicas an app wants, and how many of those are ready.
type level struct{ Desired, Ready int }

type levelRow struct {
	Desired int       `json:"desired"`
	Ready   int       `json:"ready"`
	Record  uint64    `json:"record"`
	Time    time.Time `json:"time"`
	Tenant  string    `json:"tenant"`
	App     string    `json:"app"`
}

// levels notes each change of an app's level, record by record. It counts the
// tasks that serve as they change, so that a record costs the same in an app of any size.
type levels struct {
	serving map[*state.Task]bool
	ready   map[state.AppKey]int
	last    map[state.AppKey]level
	rows    []levelRow
}

// take has the state after a record. The first gives every app a row, which at worst repeats the one before.
func (v *levels) take(s *state.State, entry state.Entry, applied []state.Applied) {
	apps := map[state.AppKey]bool{}
	count := func(task *state.Task) {
		switch serves := task.Serving() && !task.Orphan && task.Ended.IsZero(); {
		case serves == v.serving[task]:
			return
		case serves:
			v.serving[task] = true
			v.ready[task.App]++
		default:
			delete(v.serving, task)
			v.ready[task.App]--
		}
		apps[task.App] = true
	}
	first := v.last == nil
	if first {
		v.serving, v.ready, v.last = map[*state.Task]bool{}, map[state.AppKey]int{}, map[state.AppKey]level{}
		for key := range s.Apps {
			apps[key] = true
		}
		for _, task := range s.Tasks {
			count(task)
		}
	}
	for _, a := range applied {
		if a.Event.App != "" && (first || a.Task == nil) {
			apps[a.Event.AppKey()] = true
		}
		eachTask(s, a, count)
	}
	for key := range apps {
		now := v.levelOf(s, key)
		if first || now != v.last[key] {
			v.rows = append(v.rows, levelRow{Desired: now.Desired, Ready: now.Ready, Record: entry.Seq, Time: entry.Record.Time, Tenant: key.Tenant, App: key.Name})
		}
		if v.last[key] = now; now.Desired == 0 {
			delete(v.last, key)
		}
		if v.ready[key] == 0 {
			delete(v.ready, key)
		}
	}
}

func (v *levels) levelOf(s *state.State, key state.AppKey) level {
	switch app := s.LiveApp(key); {
	case app == nil, app.Run != nil:
		return level{}
	case app.Division != nil:
		whole := workload.Progress(app, s.Objects[key.Object()])
		return level{Desired: whole.Desired, Ready: min(whole.Ready, whole.Desired)}
	default:
		return level{Desired: app.Desired, Ready: min(v.ready[key], app.Desired)}
	}
}
