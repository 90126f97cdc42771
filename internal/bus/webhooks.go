package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/schemas"
)

// SubjectWebhook goes on with a Webhook's tenant and name. Its Progress is stored there.
const SubjectWebhook = "skerry.webhook"

// ProgressVersion is the stored format of Progress.
const ProgressVersion = 1

// Progress is how far a Webhook has delivered.
type Progress struct {
	Version int `json:"v"`
	// Born and Generation are the Webhook's, and like Through are of the log Log.
	Log        string `json:"log"`
	Born       uint64 `json:"born"`
	Generation uint64 `json:"generation"`
	// Through is the position up to which nothing is left to send.
	Through schemas.Position      `json:"through"`
	Status  schemas.WebhookStatus `json:"status"`
}

// ProgressSubject is where a Webhook's is stored.
func ProgressSubject(tenant, name string) string { return SubjectWebhook + "." + tenant + "." + name }

// Progress returns what is stored for the Webhook that was born in some record, or the zero value.
func (b *Bus) Progress(ctx context.Context, tenant, name string, born uint64) (Progress, error) {
	stream, err := b.Stream(ctx, StreamWebhooks)
	if err != nil {
		return Progress{}, err
	}
	ctx, cancel := b.Attempt(ctx)
	defer cancel()
	last, err := stream.GetLastMsgForSubject(ctx, ProgressSubject(tenant, name))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Progress{}, nil
	} else if err != nil {
		return Progress{}, fmt.Errorf("read how far the Webhook %s/%s is: %w", tenant, name, err)
	}
	var progress Progress
	err = json.Unmarshal(last.Data, &progress)
	switch {
	case progress.Version > ProgressVersion:
		return Progress{}, fmt.Errorf("the position of the Webhook %s/%s has format %d, and this program reads up to %d; run a newer skerry", tenant, name, progress.Version, ProgressVersion)
	case err != nil || progress.Born != born:
		return Progress{}, nil
	}
	return progress, nil
}

// StoreProgress replaces a Webhook's.
func (b *Bus) StoreProgress(ctx context.Context, tenant, name string, progress Progress) error {
	if err := b.Room(RoomForChanges); err != nil {
		return err
	}
	ctx, cancel := b.Attempt(ctx)
	defer cancel()
	progress.Version = ProgressVersion
	data, _ := json.Marshal(progress) // strings, numbers and times always encode
	_, err := b.JS.Publish(ctx, ProgressSubject(tenant, name), data)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		_ = b.restore(ctx, StreamWebhooks) // for the next try
	}
	return err
}

// AllProgress is that of every Webhook, as it is stored, by subject.
type AllProgress map[string][]byte

// ReadAllProgress is for a move to another NATS.
func (b *Bus) ReadAllProgress(ctx context.Context) (AllProgress, error) {
	all := AllProgress{}
	return all, b.Read(ctx, Source{Stream: StreamWebhooks}, func(m Message) error {
		all[m.Subject] = m.Data
		return nil
	})
}

// StoreAllProgress leaves any that is stored already, as it is later.
func (b *Bus) StoreAllProgress(ctx context.Context, all AllProgress) error {
	for subject, data := range all {
		_, err := b.Stream(ctx, StreamWebhooks)
		if err == nil {
			_, err = b.JS.Publish(ctx, subject, data, jetstream.WithExpectLastSequencePerSubject(0))
		}
		if err != nil && !IsConflict(err) {
			return fmt.Errorf("store the positions of Webhooks: %w", err)
		}
	}
	return nil
}
