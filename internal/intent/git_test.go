package intent

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"

	"github.com/skerry-edge/skerry/internal/bus/bustest"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/schemas"
)

func TestASyncIsVoidOnceItsSourceOrItsLeaderHasChanged(t *testing.T) {
	b := bustest.New(t)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(b.EnsureStreams(ctx))
	view := eventlog.NewView(eventlog.New(b))
	w, admin := NewWriter(view), state.Token{Role: schemas.RoleAdmin}
	running.Go(func() { _ = view.Run(ctx) })
	running.Go(func() { _ = w.Run(ctx) })
	batchOf := func(kind, name, spec string) Batch {
		m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind, Metadata: schemas.Metadata{Name: name}, Spec: json.RawMessage(spec)})
		must(err)
		return Batch{Manifests: []schemas.Manifest{m}}
	}
	declare := func(url string) {
		_, err := w.Apply(ctx, admin, batchOf(schemas.KindGitSource, "main", `{"url": "`+url+`"}`))
		must(err)
	}
	begin := func(commit string) Batch {
		batch := batchOf(schemas.KindApp, commit, `{"image": "x"}`)
		view.Read(func(s *state.State) {
			batch.Sync = &state.Sync{Source: s.Git.Sources["default/main"], Epoch: s.Epochs[state.GitOps], Status: schemas.GitStatus{Commit: commit}}
		})
		return batch
	}
	finish := func(batch Batch) error {
		_, err := w.Apply(ctx, batch.Sync.Source.Rights(), batch)
		return err
	}
	remove := func() {
		_, err := w.Delete(ctx, admin, state.ObjectKey{Kind: schemas.KindGitSource, Tenant: schemas.DefaultTenant, Name: "main"})
		must(err)
	}
	for what, meanwhile := range map[string]func(){
		"a newer commit":  func() { must(finish(begin("newer"))) },
		"another spec":    func() { declare("file:///b") },
		"its deletion":    remove,
		"its re-creation": func() { remove(); declare("file:///a") },
		"an election": func() {
			_, err := view.Log().Append(ctx, state.GitOps, 0, []state.Event{{Type: schemas.EventLeaderElected}})
			must(err)
		},
	} {
		declare("file:///a")
		older := begin("older")
		meanwhile()
		if commit, failure := finish(older), w.NoteFailure(ctx, *older.Sync); !errors.Is(commit, ErrOvertaken) || !errors.Is(failure, ErrOvertaken) {
			t.Errorf("after %s, a commit gives %v and a failure %v", what, commit, failure)
		}
	}
	view.Read(func(s *state.State) {
		if len(s.Apps) != 1 {
			t.Errorf("the apps are %v", s.Apps)
		}
	})
}
