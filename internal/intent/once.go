package intent

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
)

const (
	// An answer over plainBytes is compressed, and one that is still over maxAnswerBytes is not kept.
	plainBytes     = 1 << 10
	maxAnswerBytes = 512 << 10
	gzipMagic      = "\x1f\x8b"
)

// errRepeated never reaches a user, who is given the Receipt's answer instead.
var errRepeated = Refuse(Conflict, "a request with this idempotency key was carried out meanwhile")

// Once is a request that has an idempotency key. Its receipt goes into the record that holds its change,
// or into one by itself if nothing had to change. A request that is refused leaves none.
type Once struct {
	// Receipt lacks the answer.
	Receipt state.Receipt
	// Stored is set once this very request has stored it.
	Stored bool
}

type onceKey struct{}

// WithOnce marks the context of such a request.
func WithOnce(ctx context.Context, once *Once) context.Context {
	return context.WithValue(ctx, onceKey{}, once)
}

// answered is a Once whose next change is the one that it asks for.
type answered struct {
	*Once
	answer func(*state.State, []state.Event) ([]byte, error)
}

type answeredKey struct{}

// Answering says what a request is to be answered with, given the state before its change and the events of that.
// Only a change that is made under the returned context leaves a receipt.
func Answering[T any](ctx context.Context, answer func(*state.State, []state.Event) T) context.Context {
	once, keyed := ctx.Value(onceKey{}).(*Once)
	if !keyed {
		return ctx
	}
	return context.WithValue(ctx, answeredKey{}, answered{once, func(s *state.State, events []state.Event) ([]byte, error) { return json.Marshal(answer(s, events)) }})
}

// AnsweringWith is Answering for an answer that is set by the time that the change is decided.
func AnsweringWith[T any](ctx context.Context, answer *T) context.Context {
	return Answering(ctx, func(*state.State, []state.Event) *T { return answer })
}

// AnsweringAfter is Answering for an answer that shows the state after the change. It costs a copy of the state.
func AnsweringAfter[T any](ctx context.Context, answer func(*state.State) T) context.Context {
	return Answering(ctx, func(s *state.State, events []state.Event) T {
		if len(events) > 0 {
			s = s.Clone()
			s.Assume(state.Intents, time.Now().UTC(), events...)
		}
		return answer(s)
	})
}

// deciding adds the receipt to what decide returns. The append is fenced, so no two servers can both find it missing and store it.
func (a answered) deciding(decide func(*state.State) ([]state.Event, error)) func(*state.State) ([]state.Event, error) {
	return func(s *state.State) ([]state.Event, error) {
		if s.Receipt(a.Receipt.ID, time.Now()) != nil {
			return nil, errRepeated
		}
		events, err := decide(s)
		if err != nil {
			return nil, err
		}
		answer, err := a.answer(s, events)
		if err != nil {
			return nil, fmt.Errorf("nothing was changed, as its answer cannot be kept: %w", err)
		}
		receipt := a.Receipt
		receipt.Answer = pack(answer)
		return append(events, state.Event{Type: state.EventReceipt, Receipt: &receipt}), nil
	}
}

func pack(answer []byte) []byte {
	if len(answer) <= plainBytes {
		return answer
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(answer) // a buffer takes everything
	if _ = w.Close(); packed.Len() > maxAnswerBytes {
		return nil
	}
	return bytes.Clone(packed.Bytes())
}

// FirstAnswer returns the answer in a receipt, if that is for the same request.
func FirstAnswer[T any](once *Once, receipt *state.Receipt) (answer T, err error) {
	at := receipt.Time.Format(time.RFC3339)
	switch {
	case receipt.Request != once.Receipt.Request:
		return answer, Refuse(Invalid, "nothing was changed, as this idempotency key was used at %s for another request; give each request a key of its own", at)
	case len(receipt.Answer) == 0:
		return answer, Refuse(Conflict, "the request with this idempotency key was carried out at %s, and its answer was too long to keep", at)
	case !bytes.HasPrefix(receipt.Answer, []byte(gzipMagic)):
		err = json.Unmarshal(receipt.Answer, &answer)
		return answer, err
	}
	r, err := gzip.NewReader(bytes.NewReader(receipt.Answer))
	if err == nil {
		err = json.NewDecoder(r).Decode(&answer)
	}
	return answer, err
}
