package intent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// A message names so many objects, and has at most so many bytes before its commit.
	maxNamed        = 5
	maxMessageBytes = 2048
)

// ErrOvertaken says that a GitSource, or its leader, has changed since a sync began. Nothing of the sync was stored.
var ErrOvertaken = Refuse(Conflict, "the GitSource has changed meanwhile")

// touchesOfSync has the source, and all that it could prune.
func touchesOfSync(source *state.Source) []string {
	touches := []string{touchOf(source.Key)}
	for _, key := range slices.Concat(source.Held, source.Unpruned) {
		if touches = append(touches, touchOf(key)); key.Kind == schemas.KindRoute {
			touches = append(touches, touchRoutes)
		}
	}
	return touches
}

// weighSync is Weigh for a commit, with what it prunes and with the source's new status.
func weighSync(s *state.State, by state.Token, batch Batch) ([]state.Event, []schemas.Change, error) {
	sync := batch.Sync
	synced := aboutSource(sync, schemas.EventGitSynced, schemas.SyncCorrected, "corrected: "+nameSome(sync.Corrects, state.SpokenDrift))
	var claim state.Claim
	if sync.Corrects == nil {
		var err error
		if claim, err = s.Claim(sync.Source, batch.Declared()); err != nil {
			return nil, nil, Refuse(Conflict, "%v", err)
		}
		batch.Deletes = claim.Deletes
	}
	events, changes, err := Weigh(s, by, batch)
	if err != nil {
		return nil, nil, err
	}
	if batch.Policy != nil {
		events = append(events, policyEvents(s, batch.Policy, "")...)
	}
	if old := sync.Source; sync.Corrects == nil {
		synced.Reason, synced.Message = schemas.SyncApplied, fmt.Sprintf("%q: %s", sync.Status.Subject, countOutcomes(events))
		if !slices.Equal(claim.Held, old.Held) || !slices.Equal(claim.Unpruned, old.Unpruned) {
			synced.Synced.Inventory = &claim.Inventory
		} else if len(events) == 0 && old.Current && old.Status.Commit == sync.Status.Commit && old.Status.Error == "" && old.Status.Drift == nil {
			return nil, changes, nil
		}
		if len(claim.Adopted) > 0 {
			note := "took over " + nameSome(claim.Adopted, state.Spoken) + ", applied from elsewhere before"
			synced.Message += "; " + note
			synced.Synced.Status.Warnings = append([]string{note}, sync.Status.Warnings...)
		}
	}
	// The status comes first, as a commit that changes its own GitSource would leave it void.
	events = slices.Insert(events, 0, synced)
	commit := &schemas.Commit{ID: sync.Status.Commit, Author: sync.Status.Author}
	for i := range events {
		nameCommit(&events[i], commit)
	}
	return events, changes, nil
}

// NoteFailure stores a source's status, whose error has come, changed or gone.
func (w *Writer) NoteFailure(ctx context.Context, sync state.Sync) error {
	if sync.Status.Error == "" {
		return w.note(ctx, &sync, aboutSource(&sync, schemas.EventGitSynced, schemas.SyncRecovered, "it works again"), nil)
	}
	message := strings.ReplaceAll(sync.Status.Error, "\n", " | ")
	if sync.Status.Refused == nil && sync.Status.Commit != "" {
		message += " | nothing changes"
	}
	return w.note(ctx, &sync, aboutSource(&sync, schemas.EventGitFailed, "", message), sync.Status.Refused)
}

// NoteDrift stores a source's status, whose drift has come, changed or gone.
func (w *Writer) NoteDrift(ctx context.Context, sync state.Sync) error {
	if len(sync.Status.Drift) == 0 {
		return w.note(ctx, &sync, aboutSource(&sync, schemas.EventGitSynced, schemas.SyncMatched, "nothing differs any more"), nil)
	}
	return w.note(ctx, &sync, aboutSource(&sync, schemas.EventGitDrifted, "", nameSome(sync.Status.Drift, state.SpokenDrift)), nil)
}

// note names the commit that is in force, unless it is given another.
func (w *Writer) note(ctx context.Context, sync *state.Sync, event state.Event, commit *schemas.Commit) error {
	if commit == nil && sync.Status.Commit != "" {
		commit = &schemas.Commit{ID: sync.Status.Commit, Author: sync.Status.Author}
	}
	nameCommit(&event, commit)
	return w.submit(ctx, sync.Source.Actor(), []string{touchOf(sync.Source.Key)}, func(s *state.State) ([]state.Event, error) {
		if s.Overtaken(sync) {
			return nil, ErrOvertaken
		}
		return []state.Event{event}, nil
	})
}

// Suspend sets a GitSource's spec.suspend. Unlike an apply, it leaves the source the rights that it has.
func (w *Writer) Suspend(ctx context.Context, by state.Token, key state.ObjectKey, suspend bool) (change schemas.Change, err error) {
	err = w.submit(AnsweringWith(ctx, &change), by.Actor(), []string{touchOf(key)}, func(s *state.State) (_ []state.Event, err error) {
		source, err := Steerable(s, by, key)
		if err != nil {
			return nil, err
		}
		m, spec := s.Objects[key].Manifest, source.Spec
		spec.Suspend = suspend
		m.Spec, _ = json.Marshal(spec) // it was decoded from JSON
		var event state.Event
		if event, change, err = s.Put(m); err != nil || change.Outcome == schemas.OutcomeUnchanged {
			return nil, err
		}
		if event.Synced, event.Message = (&state.Synced{ByAdmin: source.ByAdmin}), "resumed"; suspend {
			event.Message = "suspended"
		}
		return []state.Event{event}, nil
	})
	return change, err
}

// Steerable finds a source that a token may sync or suspend.
func Steerable(s *state.State, by state.Token, key state.ObjectKey) (*state.Source, error) {
	source := s.Git.Sources[state.SourceID(key.Tenant, key.Name)]
	if source == nil {
		return nil, Missing(s, by, key)
	}
	return source, errors.Join(mayChange(by, key), maySteer(by, source))
}

func aboutSource(sync *state.Sync, kind schemas.EventType, reason, message string) state.Event {
	key := sync.Source.Key
	return state.Event{
		Type: kind, Generation: sync.Source.Generation, Synced: &state.Synced{Status: sync.Status},
		EventData: schemas.EventData{Tenant: key.Tenant, Name: key.Name, Reason: reason, Message: message},
	}
}

// nameCommit puts it in the message too, which is all that some readers show.
func nameCommit(e *state.Event, commit *schemas.Commit) {
	if e.Message = report.Text(cmp.Or(e.Message, e.Reason, "pruned"), maxMessageBytes); commit != nil {
		e.Commit, e.Message = commit, fmt.Sprintf("%s (commit %s by %s)", e.Message, commit.Short(), commit.Author)
	}
}

func countOutcomes(events []state.Event) string {
	counts := map[schemas.Outcome]int{}
	for i := range events {
		switch e := &events[i]; {
		case e.Object == nil:
			counts[schemas.OutcomeConfigured]++
		case e.Object.Manifest == nil:
			counts[schemas.OutcomeDeleted]++
		default:
			counts[schemas.Outcome(e.Reason)]++
		}
	}
	var parts []string
	for _, outcome := range []schemas.Outcome{schemas.OutcomeCreated, schemas.OutcomeConfigured, schemas.OutcomeDeleted} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing changed")
}

func nameSome[T any](items []T, name func(T) string) string {
	var names []string
	for _, item := range items[:min(len(items), maxNamed)] {
		names = append(names, name(item))
	}
	if len(items) > maxNamed {
		names = append(names, "and "+units.Count(len(items)-maxNamed, "other"))
	}
	return strings.Join(names, ", ")
}
