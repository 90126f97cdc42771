package observe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// maxZombies bounds the zombies in one command. Any more are found once these are gone.
const maxZombies = 256

// rewordFor is how long after a task has become unready another reason for that is still an event.
const rewordFor = time.Minute

func (c *conclusion) readReports(reports []schemas.Report) {
	var latest *schemas.Report
	for i, report := range reports {
		if report.Update != nil {
			for _, update := range report.Update.Tasks {
				c.status(update.Task, update.TaskStatus, report.Stamp)
			}
			continue
		}
		latest = &reports[i]
		for _, container := range report.Containers.Containers {
			if !container.Stray {
				c.status(container.Task, container.TaskStatus, report.Stamp)
			}
		}
	}
	// What a list lacks, or has too many, proves nothing unless it was made under the node's latest command.
	if latest != nil && latest.Containers.Revision == c.node.Revision {
		c.findAbsent(latest.Containers, latest.Stamp)
		c.findZombies(latest.Containers)
		c.findDropped(latest.Containers)
	}
}

func (c *conclusion) statusOf(task *state.Task) schemas.TaskStatus {
	if status, ok := c.statuses[task.ID]; ok {
		return status
	}
	return task.Status
}

func ended(status schemas.TaskStatus) bool {
	return status.State == schemas.TaskStopped || status.State == schemas.TaskFailed || status.State == schemas.TaskLost || status.State == schemas.TaskCompleted
}

// status turns a node's word about one of its own tasks into an event, if it changes a conclusion.
func (c *conclusion) status(id string, next schemas.TaskStatus, stamp schemas.Stamp) {
	task := c.node.Tasks[id]
	if task == nil || !stamp.After(task.Stamp) {
		return
	}
	old := c.statusOf(task)
	switch {
	case ended(old):
	case next.State == schemas.TaskCompleted && !task.Revision.Template.Job:
	case next.State == schemas.TaskFailed, next.State == schemas.TaskCompleted, next.State == schemas.TaskStopped && task.Stopping():
		c.aboutTask(task, schemas.EventTaskEnded, next, stamp)
	case task.Stopping():
	case old.State == next.State && next.State == schemas.TaskCrashing:
	case next.State == schemas.TaskRunning && !next.Ready && old.Reason == schemas.ReasonUnready && next.Reason == old.Reason && next.Message != old.Message && c.now.Sub(task.Unready) < rewordFor:
		c.aboutTask(task, schemas.EventTaskUnready, next, stamp)
	case old.State == next.State && old.Ready == next.Ready && old.RuntimeID == next.RuntimeID &&
		(next.State != schemas.TaskBlocked && next.Reason != schemas.ReasonUnready || old.Reason == next.Reason):
	case next.State == schemas.TaskRunning && next.Reason == schemas.ReasonUnready && !next.Ready:
		c.aboutTask(task, schemas.EventTaskUnready, next, stamp)
	case next.Ready:
		c.aboutTask(task, schemas.EventTaskReady, next, stamp)
	case eventOf[next.State] != "":
		c.aboutTask(task, eventOf[next.State], next, stamp)
	}
}

var eventOf = map[schemas.TaskState]schemas.EventType{
	schemas.TaskPulling:    schemas.EventTaskPulling,
	schemas.TaskRunning:    schemas.EventTaskStarted,
	schemas.TaskRestarting: schemas.EventTaskExited,
	schemas.TaskCrashing:   schemas.EventTaskCrashing,
	schemas.TaskBlocked:    schemas.EventTaskBlocked,
	schemas.TaskMissing:    schemas.EventTaskMissing,
	schemas.TaskSuspended:  schemas.EventTaskSuspended,
}

func (c *conclusion) aboutTask(task *state.Task, kind schemas.EventType, status schemas.TaskStatus, stamp schemas.Stamp) {
	event := task.Event(kind, state.Reconciler)
	event.Status, event.Stamp = &status, stamp
	// A running task's status still tells of its last exit, which is not this event's news.
	if status.State != schemas.TaskRunning || kind == schemas.EventTaskUnready {
		event.Reason, event.Message = cmp.Or(status.Reason, task.StopCause), status.Message
	}
	c.events = append(c.events, event)
	if c.statuses == nil {
		c.statuses = map[string]schemas.TaskStatus{}
	}
	c.statuses[task.ID] = status
}

// findAbsent ends the stopping tasks that a current list lacks, and calls the others missing.
func (c *conclusion) findAbsent(list *schemas.Containers, stamp schemas.Stamp) {
	// listed is true for the agent's own tasks, and false for those that only a stray claims to be.
	listed := map[string]bool{}
	for _, container := range list.Containers {
		listed[container.Task] = listed[container.Task] || !container.Stray
	}
	for _, task := range state.SortedTasks(c.node.Tasks) {
		own, claimed := listed[task.ID]
		switch {
		case own, task.Departure != nil:
		case !task.Stopping():
			c.status(task.ID, schemas.TaskStatus{
				State: schemas.TaskMissing, Reason: schemas.ReasonVanished, Message: "its node does not list it",
			}, stamp)
		case !claimed:
			c.status(task.ID, schemas.TaskStatus{State: schemas.TaskStopped, Restarts: task.Status.Restarts}, stamp)
		}
	}
}

func (c *conclusion) findZombies(list *schemas.Containers) {
	strays := map[string]string{}
	for _, container := range list.Containers {
		if container.Stray {
			strays[container.RuntimeID] = container.Task
		}
	}
	known := c.node.Zombies
	for _, id := range slices.Sorted(maps.Keys(known)) {
		if _, still := strays[id]; !still {
			c.aboutNode(schemas.EventZombieRemoved, schemas.EventData{RuntimeID: id, Task: known[id], Message: "container " + short(id) + " is gone"})
		}
	}
	room := maxZombies - len(known)
	for _, id := range slices.Sorted(maps.Keys(strays)) {
		if _, found := known[id]; !found && room > 0 {
			room--
			c.aboutNode(schemas.EventZombieFound, schemas.EventData{
				RuntimeID: id, Task: strays[id], Message: "container " + short(id) + " belongs to no task of this node, and will be removed",
			})
		}
	}
}

func short(runtimeID string) string {
	return string([]rune(runtimeID)[:min(12, len([]rune(runtimeID)))])
}
