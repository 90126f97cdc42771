package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// SubjectLoad stands for SubjectEvents while a log is being loaded, so that no writer can append to half of one.
	SubjectLoad = "skerry.load"
	loadedKey   = "skerry.loaded"
)

// ErrLoading says that there is no whole log yet.
var ErrLoading = errors.New("the log is being loaded, or has yet to be brought by the first server")

// LoadOf names the load that made a log, or is "" for one that began empty.
func LoadOf(log jetstream.Stream) string { return log.CachedInfo().Config.Metadata[loadedKey] }

// Load replaces every stream but those of usage, the audit and Webhooks, which no backup has. fill stores the log's records, from first on, under SubjectLoad.
func (b *Bus) Load(ctx context.Context, name string, first uint64, fill func() error) error {
	configs := b.streamConfigs()
	final := configs[0]
	final.FirstSeq, final.Metadata = first, map[string]string{loadedKey: name}
	// This stays for good, as a replica applies it afresh to each record that it replays.
	final.SubjectTransform = &jetstream.SubjectTransformConfig{Source: SubjectLoad + ".*", Destination: SubjectEvents + ".{{wildcard(1)}}"}
	configs[0] = final
	configs[0].Subjects = []string{SubjectLoad + ".*"}
	for _, config := range configs {
		if config.Name == schemas.StreamUsage || config.Name == schemas.StreamAudit || config.Name == StreamWebhooks {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, AckTimeout)
		err := b.JS.DeleteStream(limited, config.Name)
		if err == nil || errors.Is(err, jetstream.ErrStreamNotFound) {
			_, err = b.JS.CreateStream(limited, config)
		}
		if cancel(); err != nil && (config.Name == schemas.StreamEvents || !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse)) {
			return fmt.Errorf("replace the stream %s: %w", config.Name, err)
		}
	}
	if err := fill(); err != nil {
		return err
	}
	_, err := b.JS.UpdateStream(ctx, final)
	return err
}
