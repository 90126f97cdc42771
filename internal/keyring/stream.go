package keyring

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
)

// Every read here goes to the stream's leader, as a replica may lack the latest key.

const (
	subjectPrefix = bus.SubjectKey + "."
	// inFlight keys are stored at once.
	inFlight = 64
)

// Store returns once some wrapped keys, by version, are on disk.
func Store(ctx context.Context, b *bus.Bus, keys map[string][]byte) error {
	var acks []jetstream.PubAckFuture
	left := len(keys)
	for version, wrapped := range keys {
		ack, err := b.JS.PublishAsync(subjectPrefix+version, wrapped)
		acks, left = append(acks, ack), left-1
		for ; err == nil && len(acks) > min(left, inFlight); acks = acks[1:] {
			_, err = bus.Await(ctx, acks[0])
		}
		if err != nil {
			return fmt.Errorf("store the key of a secret: %w", err)
		}
	}
	return nil
}

func find(ctx context.Context, b *bus.Bus, version string) (jetstream.Stream, *jetstream.RawStreamMsg, error) {
	stream, err := b.Stream(ctx, bus.StreamKeys)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := b.Attempt(ctx)
	defer cancel()
	stored, err := stream.GetLastMsgForSubject(ctx, subjectPrefix+version)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil, ErrLost
	} else if err != nil {
		return nil, nil, fmt.Errorf("read the key of a secret: %w", err)
	}
	return stream, stored, nil
}

// erase has NATS overwrite a key, unless another server already has.
func erase(ctx context.Context, b *bus.Bus, version string) error {
	stream, stored, err := find(ctx, b, version)
	if errors.Is(err, ErrLost) {
		return nil
	} else if err != nil {
		return err
	}
	ctx, cancel := b.Attempt(ctx)
	defer cancel()
	return stream.SecureDeleteMsg(ctx, stored.Sequence)
}

// Cursor is a place among the stored keys. Its zero value is before the first.
type Cursor struct {
	created time.Time
	after   uint64
}

// Read passes on the keys that were stored since it was last called.
func (c *Cursor) Read(ctx context.Context, b *bus.Bus, take func(version string, wrapped []byte)) error {
	stream, err := b.Stream(ctx, bus.StreamKeys)
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	if !info.Created.Equal(c.created) {
		*c = Cursor{created: info.Created}
	}
	for c.after < info.State.LastSeq {
		limited, cancel := b.Attempt(ctx)
		next, err := stream.GetMsg(limited, c.after+1, jetstream.WithGetMsgSubject(subjectPrefix+"*"))
		if cancel(); errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err != nil {
			return fmt.Errorf("read the keys of secrets: %w", err)
		}
		take(strings.TrimPrefix(next.Subject, subjectPrefix), next.Data)
		c.after = next.Sequence
	}
	return nil
}
