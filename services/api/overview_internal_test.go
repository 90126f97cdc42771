package api

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/bus/bustest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestASearchOfTheFeedHoldsOnlyWhatItReturns(t *testing.T) {
	b := bustest.New(t)
	for i := range 200 {
		_, err := b.JS.Publish(t.Context(), schemas.SubjectFeed+".acme.app.applied", fmt.Appendf(nil, `{"type": "skerry.app.applied", "data": {"app": "app%d"}}`, i%2))
		require.NoError(t, err)
	}
	found, err := (&Server{config: Config{Bus: b}}).lastWanted(t.Context(), bus.Source{Stream: schemas.StreamFeed}, 190, 3, &timelineInput{App: "app0"})
	require.NoError(t, err)
	require.Len(t, found, 3)
	require.Equal(t, []uint64{185, 187, 189}, []uint64{found[0].seq, found[1].seq, found[2].seq})
	require.Less(t, cap(found), 10)
}
