package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/schemas"
)

// Bounds on the streams.
const (
	usageAge     = 14 * 24 * time.Hour
	auditAge     = 14 * 24 * time.Hour
	reportsAge   = 24 * time.Hour
	reportsBytes = 512 << 20
	FeedAge      = 7 * 24 * time.Hour
	FeedMessages = 1_000_000
	// clusterBytes bounds each of those that a cluster keeps in memory.
	clusterBytes = 256 << 20
)

// The streams that only the centre knows of.
const (
	StreamSnapshots = "SNAPSHOTS"
	StreamFences    = "FENCES"
	StreamKeys      = "KEYS"
	StreamWebhooks  = "WEBHOOKS"
)

// streamConfigs has the log first. A cluster syncs every write to disk, three times
// over, so there the streams that can be made again are kept in memory.
func (b *Bus) streamConfigs() []jetstream.StreamConfig {
	configs := singleConfigs()
	for i := range configs {
		if c := &configs[i]; b.Clustered() {
			if c.Replicas = 3; c.PersistMode == jetstream.AsyncPersistMode {
				c.PersistMode, c.Storage, c.MaxBytes = jetstream.DefaultPersistMode, jetstream.MemoryStorage, clusterBytes
			}
		}
	}
	return configs
}

func singleConfigs() []jetstream.StreamConfig {
	return []jetstream.StreamConfig{{
		Name: schemas.StreamEvents, Subjects: []string{SubjectEvents + ".*"},
		Description: "Skerry's log, the only source of truth",
		Storage:     jetstream.FileStorage, Discard: jetstream.DiscardNew, DenyDelete: true,
	}, {
		Name: StreamSnapshots, Subjects: []string{SubjectSnapshot + ".>"},
		Description: "The fold of the log, as of some of its records",
		Storage:     jetstream.FileStorage,
	}, {
		// It has no limit, as NATS does not overwrite what it drops for one.
		Name: StreamKeys, Subjects: []string{SubjectKey + ".*"},
		Description: "The keys of the secrets in the log, encrypted; they cannot be made again",
		Storage:     jetstream.FileStorage, Discard: jetstream.DiscardNew,
	}, {
		// With a limit on its size, one node could push out the others' usage. The door bounds what each adds.
		Name: schemas.StreamUsage, Subjects: []string{schemas.SubjectUsage + ".*.*"},
		Description: "What tasks and lines have used, by period; it cannot be made again",
		Storage:     jetstream.FileStorage, MaxAge: usageAge,
	}, {
		Name: schemas.StreamAudit, Subjects: []string{SubjectAudit},
		Description: "The requests made to attached clusters; it cannot be made again",
		Storage:     jetstream.FileStorage, MaxAge: auditAge,
	}, {
		Name: StreamWebhooks, Subjects: []string{SubjectWebhook + ".*.*"},
		Description: "How far each Webhook has delivered; without it, events are sent again",
		Storage:     jetstream.FileStorage, MaxMsgsPerSubject: 1,
	}, {
		Name: StreamFences, Subjects: []string{SubjectFence + ".>"},
		Description: "Which leaders and servers have a quorum",
		Storage:     jetstream.MemoryStorage, MaxMsgsPerSubject: 1,
	}, {
		// Agents say again how things stand whenever they connect. A sync for each report
		// would keep the stream from its readers for seconds, just when thousands of tasks move.
		Name: schemas.StreamReports, Subjects: []string{schemas.SubjectReport + ".>"},
		Description: "What agents report, in order",
		Storage:     jetstream.FileStorage, MaxAge: reportsAge, MaxBytes: reportsBytes, PersistMode: jetstream.AsyncPersistMode,
	}, {
		// One stream cannot be both: to drop a message from the middle of a long one, NATS reads megabytes.
		Name: schemas.StreamLatest, Subjects: []string{schemas.SubjectLatest + ".>"},
		Description: "Each node's latest report of each kind, but for updates",
		Storage:     jetstream.FileStorage, MaxMsgsPerSubject: 1, AllowDirect: true, PersistMode: jetstream.AsyncPersistMode,
	}, {
		Name: schemas.StreamOffers, Subjects: []string{schemas.SubjectOffer + ".>"},
		Description: "Each node's latest offer",
		Storage:     jetstream.MemoryStorage, MaxMsgsPerSubject: 1, AllowDirect: true,
	}, {
		Name: schemas.StreamCommands, Subjects: []string{schemas.SubjectCommand + ".*.*"},
		Description: "What each node should run; derived from the log",
		Storage:     jetstream.MemoryStorage, MaxMsgsPerSubject: 1, AllowDirect: true,
		RePublish: &jetstream.RePublish{
			Source:      schemas.SubjectCommand + ".*.*",
			Destination: schemas.SubjectNode + ".{{wildcard(1)}}.{{wildcard(2)}}." + string(schemas.SignalNudge),
		},
	}, {
		// What a crash loses of the feed is published again from the log, so it need not sync.
		Name: schemas.StreamFeed, Subjects: []string{schemas.SubjectFeed + ".>"},
		Description: "Public events, as CloudEvents; derived from the log",
		Storage:     jetstream.FileStorage, MaxAge: FeedAge, MaxMsgs: FeedMessages, PersistMode: jetstream.AsyncPersistMode,
	}}
}

// EnsureStreams creates the streams that do not exist. It leaves alone those
// that do, so an operator's own limits and replicas stand.
func (b *Bus) EnsureStreams(ctx context.Context) error {
	for _, config := range b.streamConfigs() {
		if err := b.ensure(ctx, config); err != nil {
			return err
		}
	}
	_, err := b.Stream(ctx, schemas.StreamEvents)
	return err
}

// restore creates one stream again if it is gone, as those in memory are
// after a restart of NATS. The log is never made again behind a running centre.
func (b *Bus) restore(ctx context.Context, name string) error {
	for _, config := range b.streamConfigs() {
		if config.Name == name && name != schemas.StreamEvents {
			return b.ensure(ctx, config)
		}
	}
	return nil
}

func (b *Bus) ensure(ctx context.Context, config jetstream.StreamConfig) error {
	if !b.Conn.IsConnected() {
		if err := b.Conn.LastError(); err != nil {
			return fmt.Errorf("NATS is not connected: %w", err)
		}
		return errors.New("NATS is not connected")
	}
	ctx, cancel := context.WithTimeout(ctx, AckTimeout)
	defer cancel()
	_, err := b.JS.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if b.Joining {
			if _, err := b.JS.Stream(ctx, schemas.StreamEvents); err != nil {
				return ErrLoading
			}
		}
		err = b.create(ctx, config)
	}
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return fmt.Errorf("create the stream %s (NATS needs JetStream on): %w", config.Name, err)
	}
	return nil
}

// Stream looks a stream up, and restores it if it is gone.
func (b *Bus) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	ctx, cancel := b.Attempt(ctx)
	defer cancel()
	stream, err := b.JS.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) && b.restore(ctx, name) == nil {
		stream, err = b.JS.Stream(ctx, name)
	}
	switch {
	case err != nil:
	case slices.Contains(stream.CachedInfo().Config.Subjects, SubjectLoad+".*"):
		err = ErrLoading
	// Without a leader any replica answers, however far behind it is.
	case stream.CachedInfo().Cluster != nil && stream.CachedInfo().Cluster.Leader == "" && b.Clustered():
		err = errors.New("it has no leader; two of three servers must be up and in touch")
	}
	if err != nil {
		return nil, fmt.Errorf("find the stream %s: %w", name, err)
	}
	return stream, nil
}

// Life tells a stream from another that had its name before. Their sequences do not compare.
func (b *Bus) Life(ctx context.Context, name string) (string, error) {
	stream, err := b.Stream(ctx, name)
	if err != nil {
		return "", err
	}
	return stream.CachedInfo().Created.UTC().Format(time.RFC3339Nano), nil
}

// Purge removes the messages of a subject, or with none of all, up to and including one sequence.
func (b *Bus) Purge(ctx context.Context, name, subject string, through uint64) error {
	stream, err := b.Stream(ctx, name)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(through+1))
}
