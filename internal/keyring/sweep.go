package keyring

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	sweepEvery = 30 * time.Second
	// eraseAfter lets a backup that has just found the end of the log read the keys that go with it.
	eraseAfter = time.Second
	// ApplyWithin is the time from storing a key after which its version must no longer be appended.
	ApplyWithin = 5 * time.Minute
	// abandonedAfter is how long a key waits for an apply that may be under way on another server.
	abandonedAfter = 2 * ApplyWithin
)

// Abandon says that a version will never be in the log.
func (r *Ring) Abandon(version string) {
	r.decided.Store(version, true)
	r.changed.Send()
}

// sweeper erases keys. A version that the view has had, and no longer uses, never comes back, however far behind
// the view is. Of any other it is unknown whether it has gone or is yet to come, so that one is given time.
type sweeper struct {
	*Ring
	view   *eventlog.View
	cursor Cursor
	// life is that of the log that the view follows.
	life string
	// due has, for each stored key, the time from which it may go if it is not in use. That is zero once the view has had it.
	due map[string]time.Time
}

// Sweep erases the keys of versions that are out of use, until ctx ends. The view must have read the log.
func (r *Ring) Sweep(ctx context.Context, view *eventlog.View) error {
	defer view.Watch(r.note)()
	s := sweeper{Ring: r, view: view, due: map[string]time.Time{}}
	for {
		if err := s.sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			r.bus.Log.Debug("erasing the keys of old secrets later", "error", err)
		}
		if r.recent.Clear(); !r.changed.Wait(ctx, sweepEvery) {
			return ctx.Err()
		}
	}
}

func (r *Ring) note(_ *state.State, applied []state.Applied) {
	for _, a := range applied {
		if change := a.Event.Object; change != nil && change.Key.Kind == schemas.KindSecret {
			if change.Manifest != nil {
				r.decided.Store(state.SealedIn(*change.Manifest).Version, true)
			}
			r.changed.Send()
		}
	}
}

func (s *sweeper) sweep(ctx context.Context, now time.Time) error {
	if err := s.list(ctx, now); err != nil {
		return err
	}
	versions := slices.DeleteFunc(s.unused(slices.Collect(maps.Keys(s.due))), func(version string) bool { return now.Before(s.due[version]) })
	if len(versions) == 0 {
		return nil
	}
	wake.Sleep(ctx, eraseAfter)
	if slices.ContainsFunc(versions, func(version string) bool { return !s.due[version].IsZero() }) {
		if err := s.view.Settle(ctx); err != nil {
			return err
		}
	}
	for _, version := range s.unused(versions) {
		if err := s.sameLog(ctx); err != nil {
			return err
		}
		if err := erase(ctx, s.bus, version); err != nil {
			return err
		}
		delete(s.due, version)
	}
	return nil
}

// list finds the new keys. One is stored before its apply is decided, so those that are decided by now are among them.
func (s *sweeper) list(ctx context.Context, now time.Time) error {
	var decided []string
	for key := range s.decided.Range {
		version, _ := key.(string)
		decided = append(decided, version)
	}
	if err := s.sameLog(ctx); err != nil {
		return err
	}
	if err := s.cursor.Read(ctx, s.bus, func(version string, _ []byte) { s.due[version] = now.Add(abandonedAfter) }); err != nil {
		return err
	}
	for _, version := range decided {
		if _, stored := s.due[version]; stored {
			s.due[version] = time.Time{}
		}
		s.decided.Delete(version)
	}
	return nil
}

// unused returns those of some versions that the view does not use, and notes that it has had the others.
func (s *sweeper) unused(versions []string) []string {
	if len(versions) == 0 {
		return nil
	}
	var used map[string]bool
	s.view.Read(func(st *state.State) { used = st.SecretVersions() })
	return slices.DeleteFunc(versions, func(version string) bool {
		if used[version] {
			s.due[version] = time.Time{}
		}
		return used[version]
	})
}

// sameLog keeps the view from judging the keys that another server has just restored.
func (s *sweeper) sameLog(ctx context.Context) error {
	life, err := s.bus.Life(ctx, schemas.StreamEvents)
	if err == nil && s.life != "" && life != s.life {
		return errors.New("the log has been replaced")
	}
	if err == nil {
		s.life = life
	}
	return err
}
