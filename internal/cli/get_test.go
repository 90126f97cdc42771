package cli

import (
	"slices"
	"testing"

	"github.com/skerry-edge/skerry/schemas"
)

func TestARunningTaskThatIsNotReadySaysSo(t *testing.T) {
	for want, task := range map[string]schemas.Task{
		"running":                           {Ready: true, Reason: schemas.ReasonUnhealthy, Message: "was stopped"},
		"running (not ready)":               {Reason: schemas.ReasonExited, Message: "exited with code 1"},
		"running (not ready: status 503)":   {Reason: schemas.ReasonUnready, Message: "status 503"},
		"running (not ready: it is frozen)": {Reason: schemas.ReasonUnhealthy, Message: "it is frozen"},
	} {
		task.State = schemas.TaskRunning
		if got := taskCells(task)[slices.Index(taskHeader, "STATE")]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
