package intent

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func aboutApp(kind schemas.EventType, key state.AppKey, message string) state.Event {
	return state.Event{Type: kind, EventData: schemas.EventData{Tenant: key.Tenant, App: key.Name, Message: message}}
}

func unchanged(app *state.App) schemas.Change {
	return schemas.Change{Kind: schemas.KindApp, Tenant: app.Key.Tenant, Name: app.Key.Name, Outcome: schemas.OutcomeUnchanged, Revision: app.Revision.Number}
}

// Pause holds an app's updates where they are or, with false, lets them go on, also after a failure.
func (w *Writer) Pause(ctx context.Context, by state.Token, key state.AppKey, pause bool) (change schemas.Change, err error) {
	err = w.submit(AnsweringWith(ctx, &change), by.Actor(), []string{touchOf(key.Object())}, func(s *state.State) ([]state.Event, error) {
		app := s.LiveApp(key)
		switch {
		case app == nil:
			return nil, Missing(s, by, key.Object())
		case app.Run != nil:
			return nil, Refuse(Conflict, "app %s is a job, and has no rollout; to hold it, apply it with job.suspend", key)
		}
		if change = unchanged(app); pause == app.Rollout.Paused && (pause || !app.Halted()) {
			return nil, nil
		}
		if change.Outcome = schemas.OutcomeConfigured; pause {
			return []state.Event{aboutApp(schemas.EventAppPaused, key, "no further task is updated")}, nil
		}
		return []state.Event{aboutApp(schemas.EventAppResumed, key, "its update goes on")}, nil
	})
	return change, err
}

// revise gives an app the version that next returns, if that is not nil, as an apply would.
func (w *Writer) revise(ctx context.Context, by state.Token, key state.AppKey, next func(*state.State, *state.App) (*state.Version, error)) (change schemas.Change, err error) {
	version := func(s *state.State) (*state.Version, error) {
		if app := s.LiveApp(key); app != nil {
			change = unchanged(app)
			return next(s, app)
		}
		return nil, Missing(s, by, key.Object())
	}
	var judged *schemas.Manifest
	asked := func(s *state.State) []schemas.Manifest {
		if v, _ := version(s); v != nil {
			judged = v.Manifest
			return []schemas.Manifest{*judged}
		}
		return nil
	}
	err = w.admitted(ctx, asked, func(stillAdmitted func(*state.State) error) error {
		return w.submit(AnsweringWith(ctx, &change), by.Actor(), []string{touchOf(key.Object())}, func(s *state.State) (_ []state.Event, err error) {
			v, err := version(s)
			if v == nil {
				return nil, err
			}
			if !reflect.DeepEqual(judged, v.Manifest) {
				return nil, errJudgeAgain
			}
			if err := stillAdmitted(s); err != nil {
				return nil, err
			}
			events := make([]state.Event, 1)
			if events[0], change, err = s.Revise(*v); err != nil {
				return nil, Refuse(Invalid, "%v", err)
			}
			return events, withinQuota(s, by, events)
		})
	})
	return change, err
}

// Restart replaces all of an app's tasks, and looks its tags up afresh. It has a job run now.
func (w *Writer) Restart(ctx context.Context, by state.Token, key state.AppKey) (schemas.Change, error) {
	return w.revise(ctx, by, key, func(s *state.State, app *state.App) (*state.Version, error) {
		var inputs kinds.Inputs
		if old := app.Version().Inputs; old != nil {
			inputs = *old
		}
		// It sorts after any before it, whatever the clock does.
		inputs.Restarted = fmt.Sprintf("%016d", s.Seq)
		return &state.Version{Manifest: app.Version().Manifest, Inputs: &inputs, Cause: "restarted"}, nil
	})
}

// Undo goes back to a revision, with the config and digests that it had, and the number of tasks that the app has now.
func (w *Writer) Undo(ctx context.Context, by state.Token, key state.AppKey, number int) (schemas.Change, error) {
	return w.revise(ctx, by, key, func(s *state.State, app *state.App) (*state.Version, error) {
		// An operator who has yet to see that it was rolled back must not go back twice.
		if (number == 0 || number == app.Revision.Number) && app.RolledBack() {
			return &state.Version{Manifest: app.Version().Manifest, Inputs: app.Version().Inputs}, nil
		} else if number == app.Revision.Number {
			return nil, nil
		}
		for _, v := range slices.Backward(app.History[:len(app.History)-1]) {
			if v.Revision.Number != number && (number != 0 || v.Failure != "") {
				continue
			}
			if name := s.Lacks(&v); name != "" {
				return nil, Refuse(Conflict, "revision %d used the Secret %s, which has since been deleted; apply its manifest again instead", v.Revision.Number, name)
			}
			v = app.Restored(v, true)
			v.Cause = "undone"
			return &v, nil
		}
		if number == 0 {
			return nil, Refuse(Conflict, "app %s has no earlier revision to go back to; see skerry rollout history %s", key, key.Name)
		}
		return nil, Refuse(NotFound, "app %s has no revision %d among its last %d; see skerry rollout history %s", key, number, state.MaxHistory, key.Name)
	})
}
