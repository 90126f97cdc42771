package bus

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// A replica that is behind stores messages from before a new consumer's start, and counts them as pending.
func TestTheLastMessageIsKnownAsSuchWhenNATSCountsTooMany(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	log := slog.New(slog.DiscardHandler)
	server, err := Embed(t.TempDir(), nil, log)
	require.NoError(t, err)
	defer server.Close()
	b, err := server.Connect(log)
	require.NoError(t, err)
	defer b.Close()
	stream, err := b.JS.CreateStream(ctx, jetstream.StreamConfig{Name: "late"})
	require.NoError(t, err)
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		AckPolicy: jetstream.AckNonePolicy, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: 4,
	})
	require.NoError(t, err)
	for range 6 {
		_, err := b.JS.Publish(ctx, "late", nil)
		require.NoError(t, err)
	}

	var read []Message
	f := follower{bus: b, stream: stream, source: Source{CaughtUp: func() error { return errEnd }}, handle: func(m Message) error {
		read = append(read, m)
		return nil
	}}
	require.ErrorIs(t, f.consume(ctx, consumer), errEnd, "%+v", read)
	require.Len(t, read, 3)
	for i, m := range read {
		require.EqualValues(t, 4+i, m.Seq)
		require.Equal(t, m.Seq == 6, m.Pending == 0, "%+v", m)
	}
}
