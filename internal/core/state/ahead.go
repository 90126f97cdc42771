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

// Templates yields those of a node's tasks and of its pulls ahead, some more than once.
func (s *State) Templates(node *Node) iter.Seq[*schemas.Template] {
	return func(yield func(*schemas.Template) bool) {
		for _, task := range node.Tasks {
			if next := s.Next(task); !yield(&task.Revision.Template) || next != nil && !yield(&next.Template) {
				return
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
