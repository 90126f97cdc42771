package bus

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	mendEvery = 2 * time.Second
	// longestElection is more than NATS takes for one.
	longestElection = 10 * time.Second
	// narrowed is in the metadata of a stream that was made with two replicas, for want of a third server.
	narrowed = "skerry.narrowed"
)

// Mend keeps a cluster's streams in memory usable, until ctx ends. NATS does not count the vote of a replica that
// a restart has emptied, so with one server gone and another restarted, they would have no leader until the first returned.
// readLog fails unless the log has a quorum.
func (b *Bus) Mend(ctx context.Context, readLog func(context.Context) error) error {
	var all sync.WaitGroup
	for _, config := range singleConfigs() {
		if config.Name != schemas.StreamEvents {
			all.Go(func() { b.mend(ctx, config.Name, readLog) })
		}
	}
	all.Wait()
	return ctx.Err()
}

func (b *Bus) mend(ctx context.Context, name string, readLog func(context.Context) error) {
	var leaderless time.Time
	for wake.Sleep(ctx, mendEvery) {
		if !b.Clustered() {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, AckTimeout)
		stream, err := b.JS.Stream(limited, name)
		switch {
		case err != nil || stream.CachedInfo().Config.Storage != jetstream.MemoryStorage || stream.CachedInfo().Cluster == nil:
			leaderless = time.Time{}
		case stream.CachedInfo().Cluster.Leader != "":
			leaderless = time.Time{}
			b.widen(limited, stream.CachedInfo().Config)
		case readLog(limited) != nil:
			leaderless = time.Time{}
		case leaderless.IsZero():
			leaderless = time.Now()
		case time.Since(leaderless) >= longestElection:
			b.Log.Warn("making a stream again, as two servers cannot elect its leader; it held nothing that must last", "stream", name)
			leaderless = time.Time{}
			// A deletion may be done and not answered, and whoever next needs the stream makes it.
			_ = b.JS.DeleteStream(limited, name)
			_ = b.restore(ctx, name)
		}
		cancel()
	}
}

// create makes a stream. NATS places no replica on a server that it has not heard from since it started.
func (b *Bus) create(ctx context.Context, config jetstream.StreamConfig) error {
	const noPeers = 10005
	_, err := b.JS.CreateStream(ctx, config)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == noPeers && config.Storage == jetstream.MemoryStorage {
		config.Replicas, config.Metadata = 2, map[string]string{narrowed: "true"}
		_, err = b.JS.CreateStream(ctx, config)
	}
	return err
}

func (b *Bus) widen(ctx context.Context, config jetstream.StreamConfig) {
	if config.Metadata[narrowed] != "" {
		config.Replicas, config.Metadata = 3, nil
		_, _ = b.JS.UpdateStream(ctx, config) // it is refused until the third is back
	}
}
