package state

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/schemas"
)

func TestReceiptsExpireAndAFloodPushesOutOnlyItsOwn(t *testing.T) {
	s, start := New(), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	put := func(scope, id string, at time.Time, size int) {
		require.Empty(t, s.Assume(Intents, at, Event{Type: EventReceipt, Receipt: &Receipt{Scope: scope, ID: id, Answer: make([]byte, size)}}))
	}
	put("quiet", "early", start, 1)
	for i := range 100 {
		put("flood", fmt.Sprint(i), start.Add(time.Hour), MaxReceiptBytes/50)
	}
	require.LessOrEqual(t, s.receipts.bytes, MaxReceiptBytes)
	require.Nil(t, s.Receipt("0", start))
	require.NotNil(t, s.Receipt("99", start))
	require.NotNil(t, s.Receipt("early", start.Add(schemas.KeyAge-1)))
	require.Nil(t, s.Receipt("early", start.Add(schemas.KeyAge)))
	require.Empty(t, s.void)

	later := start.Add(time.Hour + schemas.KeyAge)
	put("quiet", "early", later, 2)
	put("other", "next", later, 3)
	require.Len(t, s.receipts.byID, 2)
	require.Len(t, s.Receipt("early", later).Answer, 2)

	var stored bytes.Buffer
	require.NoError(t, s.Snapshot().Write(&stored))
	read, err := ReadSnapshot(&stored)
	require.NoError(t, err)
	require.Equal(t, s.receipts, read.State().receipts)
}
