package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/gitfetch"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/schemas"
)

// A status has so many lines of errors, and of warnings, of so many bytes each.
const (
	maxLines     = 25
	maxLineBytes = 1000
)

// follow applies the ref's commit if that is not in force, or if whole is set.
func (f *follower) follow(ctx context.Context, whole bool) failure {
	// This comes before the repository is asked, so that the commit is newer than any that the source then has.
	sync, err := f.begin()
	if err == nil {
		err = f.fetch(ctx, whole)
	}
	if err != nil {
		return failure{err: err}
	}
	c, source := f.latest, sync.Source
	if err := cmp.Or(c.err, c.slips(source)); err != nil {
		return failure{err: err, commit: c.commit}
	}
	// A source of the fleet may have taken one of its objects.
	if whole || !source.Current || source.Status.Commit != c.commit.ID || !slices.Equal(source.Held, c.declared) {
		sync.Status = schemas.GitStatus{Commit: c.commit.ID, Author: c.commit.Author, Subject: c.subject, Warnings: c.warnings}
		batch := c.batch
		batch.Sync = &sync
		if err := f.leader.centre.StoreCommit(ctx, batch); unsettled(ctx, err) {
			return failure{err: err}
		} else if err != nil {
			return failure{err: c.locate(err), commit: c.commit}
		}
	}
	f.applied = c
	return failure{}
}

// fetch leaves the ref's commit in latest. One that was read is not fetched again, and nor, unless afresh is set, is one that was refused.
func (f *follower) fetch(ctx context.Context, afresh bool) error {
	remote, err := f.remote(ctx)
	if err != nil {
		return err
	}
	tip, err := remote.Tip(ctx)
	if err != nil || f.latest != nil && f.latest.tip == tip && (f.latest.err == nil || !afresh) {
		return err
	}
	tenant, turns := f.source.Key.Tenant, f.leader.turns
	err = turns.fetching(ctx, tenant, func() error {
		download, err := remote.Fetch(ctx)
		if err != nil {
			return err
		}
		defer download.Close()
		return turns.reading(ctx, tenant, func() error {
			c := &content{tip: download.Tip}
			c.err = download.Read(ctx, func(commit *gitfetch.Commit) error { return c.read(ctx, f.source, commit) })
			if errors.Is(c.err, gitfetch.ErrDamaged) {
				return c.err
			}
			f.latest = c
			return nil
		})
	})
	if errors.Is(err, gitfetch.ErrTooLarge) {
		f.latest, err = &content{tip: tip, err: err}, nil
	}
	return err
}

func (f *follower) remote(ctx context.Context) (*gitfetch.Remote, error) {
	spec, secret := f.source.Spec, f.source.Secret()
	address, err := kinds.ParseGitURL(spec.URL)
	if err != nil {
		return nil, fmt.Errorf("spec.url: %w", err)
	}
	remote := &gitfetch.Remote{URL: address, Ref: spec.Ref, Inside: f.source.ByAdmin, Dir: f.leader.Dir}
	switch {
	case spec.SecretRef == nil:
		return remote, nil
	case f.secret.Version == "":
		return nil, fmt.Errorf("spec.secretRef: the tenant has no Secret %s; make it with skerry create secret %[1]s -n %s", secret.Name, secret.Tenant)
	}
	if remote.Secret, err = f.leader.Keys.Open(ctx, secret.Tenant, secret.Name, f.secret); errors.Is(err, keyring.ErrLost) {
		return nil, fmt.Errorf("spec.secretRef: the key of the Secret %s is lost; apply the Secret again", secret.Name)
	} else if err != nil {
		return nil, fmt.Errorf("open the Secret %s: %w: %w", secret.Name, intent.ErrNoLog, err)
	}
	return remote, nil
}

// mindDrift stores how the objects differ from the commit in force, and undoes that if the spec says so.
func (f *follower) mindDrift(ctx context.Context) error {
	sync, err := f.begin()
	if err != nil || f.applied == nil || f.applied.commit.ID != sync.Status.Commit {
		return err
	}
	declared := f.applied.batch
	if declared.Manifests, err = f.leader.centre.AsStored(ctx, declared.Manifests); err != nil {
		return err
	}
	var drift []schemas.Drift
	f.leader.View.Read(func(st *state.State) { drift = st.Drift(sync.Source, declared) })
	// What was rolled back comes first, as the status is what remembers it.
	var rolledBack, byHand []schemas.Drift
	for _, d := range drift {
		if d.How == schemas.DriftRolledBack {
			rolledBack = append(rolledBack, d)
		} else {
			byHand = append(byHand, d)
		}
	}
	if shown := first(slices.Concat(rolledBack, byHand), schemas.MaxDrift); !slices.Equal(shown, sync.Status.Drift) {
		sync.Status.Drift = shown
		if err := f.leader.centre.Intents().NoteDrift(ctx, sync); err != nil {
			return err
		}
	}
	if !f.source.Spec.CorrectDrift || len(byHand) == 0 {
		return nil
	}
	commit := sync.Status.Commit
	if sync, err = f.begin(); err != nil || sync.Status.Commit != commit {
		return intent.ErrOvertaken
	}
	sync.Corrects, sync.Status.Drift = byHand, first(rolledBack, schemas.MaxDrift)
	batch := f.applied.only(byHand, sync.Source)
	batch.Sync = &sync
	if err = f.leader.centre.StoreCommit(ctx, batch); err == nil || unsettled(ctx, err) {
		return err
	}
	return fmt.Errorf("drift cannot be corrected: %w", f.applied.locate(err))
}

// report stores a failure, or its end, if that is news.
func (f *follower) report(ctx context.Context, outcome failure, awaited bool) error {
	sync, err := f.begin()
	if err != nil {
		return err
	}
	var text string
	if outcome.err != nil {
		text = strings.Join(bound(strings.Split(outcome.err.Error(), "\n")), "\n")
	}
	sameCommit := reflect.DeepEqual(outcome.commit, sync.Status.Refused)
	if sameCommit && text == sync.Status.Error {
		return nil
	}
	if reworded := sameCommit && text != "" && sync.Status.Error != ""; reworded && !awaited && !f.failures.Allow() {
		return nil
	}
	sync.Status.Error, sync.Status.Refused = text, outcome.commit
	return f.leader.centre.Intents().NoteFailure(ctx, sync)
}

func first[T any](items []T, most int) []T { return items[:min(len(items), most)] }

// bound makes lines that quote a repository fit for the log.
func bound(lines []string) (bounded []string) {
	for _, line := range first(lines, maxLines) {
		bounded = append(bounded, report.Text(line, maxLineBytes))
	}
	if len(lines) > maxLines {
		bounded = append(bounded, fmt.Sprintf("and %d more after these", len(lines)-maxLines))
	}
	return bounded
}
