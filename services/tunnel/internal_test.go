package tunnel

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/bus/bustest"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func TestAServerThatCannotAuditStopsServing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuditor(Config{Bus: &bus.Bus{Free: func() uint64 { return 0 }}, Log: slog.New(slog.DiscardHandler)})
		go func() { _ = a.run(t.Context(), func() bool { return true }) }()
		a.add(schemas.ClusterRequest{ID: "kept"})
		if pass(outOfTouch - time.Second); a.trouble() != nil {
			t.Errorf("a short outage gives %v", a.trouble())
		}
		if pass(2 * time.Second); !errors.Is(a.trouble(), bus.ErrDiskFull) || len(a.unstored) != 1 {
			t.Errorf("a long one gives %v, and keeps %v", a.trouble(), a.unstored)
		}
	})
}

func TestAServerThatIsCutOffFromTheLogSendsUsersAwayAndKeepsAgents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gs := &guests{byHolder: map[string]*holder{}}
		var mended atomic.Bool
		go func() {
			_ = gs.keepInTouch(t.Context(), func(context.Context) error {
				if mended.Load() {
					return nil
				}
				return errors.New("no quorum")
			})
		}()
		admin := state.Token{Hash: "a", Role: schemas.RoleAdmin}
		user, _, _ := gs.enter(t.Context(), admin, nil)
		agent, _, _ := gs.enter(t.Context(), state.Token{Hash: "c", Role: schemas.RoleCluster}, nil)
		if pass(outOfTouch - time.Second); user.Err() != nil {
			t.Error("a short outage ends a stream")
		}
		pass(2 * time.Second)
		if _, _, err := gs.enter(t.Context(), admin, nil); user.Err() == nil || agent.Err() != nil || err == nil {
			t.Errorf("after a long one the user has %v, the agent %v, and a newcomer %v", user.Err(), agent.Err(), err)
		}
		mended.Store(true)
		pass(time.Second)
		if _, _, err := gs.enter(t.Context(), admin, nil); err != nil {
			t.Error(err)
		}
	})
}

func TestAPersonsSignInsShareOneLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gs := &guests{byHolder: map[string]*holder{}}
		enter := func(hash, name string) (func(), error) {
			_, leave, err := gs.enter(t.Context(), state.Token{Hash: hash, Name: name, Provider: "p", Role: schemas.RoleViewer}, nil)
			return leave, err
		}
		var leave func()
		for range maxUserOpen {
			leave, _ = enter("first", "ana")
		}
		pass(time.Minute)
		if _, err := enter("second", "ana"); err == nil || !strings.Contains(err.Error(), "too many") {
			t.Errorf("one more gives %v", err)
		}
		_, other := enter("third", "bo")
		leave()
		if _, again := enter("second", "ana"); other != nil || again != nil {
			t.Errorf("another person gets %v, and the first, after one has ended, %v", other, again)
		}
	})
}

func TestTheAuditSplitsWhatIsTooLargeAndLosesItsOldestWhenFull(t *testing.T) {
	b, ctx := bustest.New(t), t.Context()
	a := newAuditor(Config{Bus: b, Log: slog.New(slog.DiscardHandler)})
	for range 500 {
		a.add(schemas.ClusterRequest{URI: strings.Repeat("<", maxURIBytes)})
	}
	stored := func() jetstream.StreamState {
		stream, err := b.Stream(ctx, schemas.StreamAudit)
		if err != nil {
			t.Fatal(err)
		}
		return stream.CachedInfo().State
	}
	if !a.store(ctx) || len(a.unstored) > 0 {
		t.Fatalf("%d are not stored: %v", len(a.unstored), a.err)
	}
	full := stored()
	if err := a.trim(ctx, full.Bytes); err != nil || stored().Msgs != full.Msgs {
		t.Errorf("at its limit it has %+v, %v", stored(), err)
	}
	if err := a.trim(ctx, full.Bytes-1); err != nil || stored().FirstSeq <= full.FirstSeq || stored().Msgs < full.Msgs/2 {
		t.Errorf("over its limit it has %+v of %+v, %v", stored(), full, err)
	}
}
