package converge

import (
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Leased has the grace of each task that the command lets run only under a lease, and of
// those that have left it and may still run. waiting is set if one of the former has no lease.
func (m *Machine) Leased(now time.Time) (graces map[string]time.Duration, waiting bool) {
	for id, t := range m.tasks {
		if !t.Leased || t.gone || (t.Parked || t.Outcome != nil) && m.cleared(t) {
			continue
		}
		if graces == nil {
			graces = map[string]time.Duration{}
		}
		graces[id] = time.Duration(t.GraceSeconds) * time.Second
		waiting = waiting || m.unleased(t, now)
	}
	return graces, waiting
}

// SetLeases says when each lease ends. A task that needs one and has none is stopped, and is not started.
func (m *Machine) SetLeases(ends map[string]time.Time) { m.leases = ends }

// graceLeft is a task's grace, less the time since its lease ended.
func (m *Machine) graceLeft(t *task, now time.Time) time.Duration {
	grace := time.Duration(t.GraceSeconds) * time.Second
	if !t.Leased {
		return grace
	}
	return min(grace, max(m.leases[t.id].Add(grace).Sub(now), 0))
}

// unleased reports whether a task that is wanted may not run at present.
func (m *Machine) unleased(t *task, now time.Time) bool {
	return t.Leased && !t.leaving() && !m.leases[t.id].After(now)
}

// suspend notes that a task that has run must do without its lease.
func (m *Machine) suspend(t *task, now time.Time) {
	if !t.Made && !t.Begun && t.initRunning == "" {
		return
	}
	if t.initRunning = ""; t.template.Job {
		t.explain(schemas.ReasonLeaseOver, "its lease ran out", nil)
		m.finish(t, schemas.TaskFailed, now)
		return
	}
	t.Made, t.running, t.settled, t.exits, t.retryAt, t.status.RuntimeID = false, false, false, 0, now, ""
	t.explain(schemas.ReasonLeaseOver, "its lease ran out; it starts again if the centre renews it", nil)
	m.report(t, schemas.TaskSuspended, now)
}
