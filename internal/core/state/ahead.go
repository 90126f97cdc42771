package state

import (
	"iter"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Ahead is the pull, on a task's node, of the images of the revision that is to replace it. It is replaced, never changed.
type Ahead struct {
	// Since is when it was asked for or, once it has, when it first failed.
	Since time.Time `json:"since"`
	Done  bool      `json:"done,omitzero"`
	Error string    `json:"error,omitzero"`
}

// Next is the revision whose images the task's node is to pull, or nil.
func (s *State) Next(task *Task) *Revision {
	if task.Ahead == nil || task.Orphan {
		return nil
	}
	return s.Apps[task.App].Revision.At(task.Node.ID.Site)
}

// Granted yields the secrets that a node may have, each with its tenant and some more than once:
// those of its tasks and, of a revision that it only pulls ahead, those for registries.
func (s *State) Granted(node *Node) iter.Seq2[string, schemas.SecretValue] {
	return func(yield func(string, schemas.SecretValue) bool) {
		for _, task := range node.Tasks {
			values := task.Revision.Template.Secrets()
			if next := s.Next(task); next != nil {
				values = append(values, next.Template.PullSecrets...)
			}
			for _, value := range values {
				if !yield(task.Revision.Template.Tenant, value) {
					return
				}
			}
		}
	}
}

func (s *State) pullAhead(a *Applied) bool {
	e := a.Event
	task := s.Tasks[e.Task]
	switch {
	case task == nil || task.Orphan || s.Apps[task.App].Revision.Number != e.Revision:
		return false
	case e.Type == schemas.EventTaskPullingAhead:
		task.Ahead, task.Node.Revision = &Ahead{Since: a.Time}, s.Seq
	case task.Ahead == nil:
		return false
	case e.Reason == schemas.ReasonPullFailed:
		task.Ahead = &Ahead{Since: a.Time, Error: e.Message}
	default:
		task.Ahead = &Ahead{Since: a.Time, Done: true}
	}
	a.Task = task
	return true
}
