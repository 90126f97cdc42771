package observe

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// KillMargin is what a node gets, after a lease and the task's grace, to have killed it.
// A hundredth of the lease is added for a clock that runs slow.
const KillMargin = 5 * time.Second

// Leases answers a node that asks. s must hold all that Conclude has returned, and the answer
// may be sent only once this reconciler has confirmed, since the node asked, that it still leads.
func (o *Observer) Leases(s *state.State, id schemas.NodeID) schemas.Leases {
	leases := schemas.Leases{Millis: map[string]int64{}}
	if node := s.LiveNode(id); node != nil {
		o.node(id).leasedAt = o.clock
		for _, task := range node.Tasks {
			if task.Leased() && task.Commanded() {
				leases.Millis[task.ID] = s.Lease(task).Milliseconds()
			}
		}
	}
	return leases
}

// aboutLostTasks gives up on those that have been waited for long enough. A lost node
// cannot confirm a stop; if it returns, its agent stops the task before it reuses its ports.
func (c *conclusion) aboutLostTasks() {
	for _, task := range state.SortedTasks(c.node.Tasks) {
		template, old := &task.Revision.Template, c.statusOf(task)
		end := schemas.TaskStatus{State: schemas.TaskLost, RuntimeID: old.RuntimeID, Restarts: old.Restarts}
		switch {
		case ended(old), c.held && !task.Stopping():
		case task.Leased():
			// The first probe after an answer may count time from before it.
			if c.reached(c.heard.leasedAt + maxStep + task.LongestLease + task.LongestLease/100 + template.StopGrace() + KillMargin) {
				end.Reason, end.Message = schemas.ReasonLeaseOver, "its lease has run out, so its node has stopped it"
				c.aboutTask(task, schemas.EventTaskEnded, end, task.Stamp)
			}
		case task.Stopping():
			end.Message = "its node is lost, and will stop it on returning"
			c.aboutTask(task, schemas.EventTaskEnded, end, task.Stamp)
		case template.AwayGraceSeconds == 0, task.Overdue:
		case c.node.Evacuated || c.reached(c.heard.lostAt+template.AwayGrace()):
			event := task.Event(schemas.EventTaskOverdue, state.Reconciler)
			event.Message = "its grace period of " + template.AwayGrace().String() + " is over"
			c.events = append(c.events, event)
		}
	}
}

// awaitNeighbours gives the lost nodes that fell silent together with one that is back, by site, time to
// follow it. Else the first node of a site to dial in would be given the tasks that wait for the others.
func (o *Observer) awaitNeighbours(s *state.State, back map[string][]*state.Node) (events []state.Event) {
	if len(back) == 0 {
		return nil
	}
	for id, node := range s.Nodes {
		together := func(other *state.Node) bool {
			return other.LastLapse.Sub(node.LastLapse).Abs() < s.TimingsOf(id.Site).SilentAfter()
		}
		if node.State != schemas.NodeLost || node.Removed || node.Evacuated || node.Awaited || len(node.Tasks) == 0 || o.node(id).ready || !slices.ContainsFunc(back[id.Site], together) {
			continue
		}
		o.node(id).awaitedAt = o.clock
		events = append(events, state.Event{Type: schemas.EventNodeAwaited, EventData: schemas.EventData{
			Actor: string(state.Reconciler), Site: id.Site, Node: id.Host, Message: "its site is coming back, so its tasks that have not been replaced wait for it",
		}})
	}
	slices.SortFunc(events, func(a, b state.Event) int { return a.NodeID().Compare(b.NodeID()) })
	return events
}

func (c *conclusion) endAwaiting() {
	if node := c.node; node.Awaited && !node.Removed && (node.Evacuated || c.reached(c.heard.awaitedAt+c.timings.LostAfter())) {
		c.aboutNode(schemas.EventNodeOverdue, schemas.EventData{Message: "it has not come back with its site"})
	}
}
