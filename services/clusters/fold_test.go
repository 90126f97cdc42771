package clusters

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/bus/bustest"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/schemas"
)

func TestTheSharedFoldGoesOnWhileTheDividerDecides(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	log := eventlog.New(bustest.New(t))
	shared := eventlog.NewView(log)
	var running sync.WaitGroup
	running.Go(func() { _ = shared.Run(ctx) })
	defer running.Wait()
	defer cancel()

	var f fold
	defer f.close()
	var seq uint64
	for made, hash := range []string{"a", "b", "c"} {
		require.NoError(t, f.read(ctx, log, seq, func(s *state.State) {
			var err error
			seq, err = log.Append(ctx, state.Intents, seq, []state.Event{{Type: schemas.EventTokenCreated, Token: &state.Token{Hash: hash}}})
			require.NoError(t, err)
			require.NoError(t, shared.Reach(ctx, seq))
			require.Len(t, s.Tokens, made, "it has all that came before, and is held still")
		}))
	}
	cancel()
	require.ErrorIs(t, f.read(ctx, log, seq+1, nil), context.Canceled)
}
