package client

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync/atomic"

	"github.com/skerry-edge/skerry/schemas"
)

type idempotency struct {
	key      string
	replayed atomic.Bool
}

type idempotencyKey struct{}

// WithIdempotencyKey returns a context for one change. However often that call is made with the key, by whichever process
// and at whichever server, it takes effect once and gets the first answer, for [schemas.KeyAge]. The centre refuses
// another change with the same key. Reads and dry runs ignore it.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, &idempotency{key: key})
}

// Replayed reports whether a call with a context from [WithIdempotencyKey] was given the answer to an earlier one.
func Replayed(ctx context.Context) bool {
	given, _ := ctx.Value(idempotencyKey{}).(*idempotency)
	return given != nil && given.replayed.Load()
}

// keyed has a request that is not safe to repeat go with a key of its own, unless the caller gives one.
func (r request) keyed() request {
	r.key = rand.Text()
	return r
}

// under gives a request the key in a context.
func (r request) under(ctx context.Context) (request, error) {
	given, _ := ctx.Value(idempotencyKey{}).(*idempotency)
	if given == nil || r.method == http.MethodGet || r.once || r.upload != nil {
		return r, nil
	}
	r.key = given.key
	return r, schemas.CheckKey(r.key)
}

func noteReplay(ctx context.Context, response *http.Response) {
	if given, _ := ctx.Value(idempotencyKey{}).(*idempotency); given != nil && response.Header.Get(schemas.HeaderReplayed) == "true" {
		given.replayed.Store(true)
	}
}
