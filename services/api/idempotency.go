package api

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

// digestBytes of a keyed hash are kept.
const digestBytes = 18

// asking is what a changing route knows of its request, beyond its input.
type asking struct {
	// key is the idempotency key, if any, and secret that of the caller's token.
	key, secret string
	header      http.Header
}

type askingKey struct{}

func asked(ctx context.Context) asking {
	a, _ := ctx.Value(askingKey{}).(asking)
	return a
}

// change registers a route that takes an idempotency key, and that programs can call over NATS.
// Its handler must make its change under intent.Answering, with what it returns.
func change[In, Out any](s section, id, pattern, summary string, handle func(context.Context, *In) (Out, error)) {
	changeShown(s, id, pattern, summary, handle, func(_ context.Context, out Out) (Out, error) { return out, nil })
}

// changeShown is change for an answer that cannot be stored as it is: show makes it from what is kept.
func changeShown[In, Kept, Out any](s section, id, pattern, summary string, handle func(context.Context, *In) (Kept, error), show func(context.Context, Kept) (Out, error)) {
	op := s.operation(id, pattern, summary)
	op.Middlewares = append(op.Middlewares, readKey)
	op.Parameters = append(op.Parameters, &huma.Param{
		Name: schemas.HeaderIdempotencyKey, In: "header", Schema: &huma.Schema{Type: huma.TypeString, MinLength: new(1), MaxLength: new(schemas.MaxKeyBytes)},
		Description: "A repeat with the same key changes nothing, and gets the first answer with " + schemas.HeaderReplayed + ": true",
	})
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*body[Out], error) {
		var out Out
		kept, err := atMostOnce(ctx, s.Server, id, in, handle)
		if err == nil {
			out, err = show(ctx, kept)
		}
		if err != nil {
			return nil, s.problem(err)
		}
		return &body[Out]{out}, nil
	})
	item := s.api.OpenAPI().Paths[op.Path]
	for _, registered := range []*huma.Operation{item.Post, item.Put, item.Patch, item.Delete} {
		if registered != nil && registered.OperationID == id {
			s.changes[id] = registered
		}
	}
}

func readKey(call huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(call)
	a := asking{header: w.Header()}
	a.secret, _ = bearerSecret(r)
	if keys := r.Header.Values(schemas.HeaderIdempotencyKey); len(keys) > 0 {
		// The IETF's draft has the key in quotes, and most clients send it bare.
		if a.key = keys[0]; len(a.key) >= 2 && strings.HasPrefix(a.key, `"`) && strings.HasSuffix(a.key, `"`) {
			a.key = a.key[1 : len(a.key)-1]
		}
		if err := schemas.CheckKey(a.key); err != nil {
			writeProblem(w, http.StatusBadRequest, err.Error())
			return
		} else if len(keys) > 1 {
			writeProblem(w, http.StatusBadRequest, "the request has several idempotency keys; give one")
			return
		}
	}
	next(huma.WithValue(call, askingKey{}, a))
}

// digest is a hash that only this centre can make, so the log gives away nothing of what went into it.
func digest[T any](s *Server, purpose string, value T) (string, error) {
	key, err := s.config.Authority.Derive("idempotency: " + purpose)
	if err != nil {
		return "", err
	}
	mac := hmac.New(sha256.New, key)
	if err := json.NewEncoder(mac).Encode(value); err != nil {
		return "", fmt.Errorf("read the request: %w", err)
	}
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:digestBytes]), nil
}

// rehearsable is the input of a route that has a dry run.
type rehearsable interface{ dryRun() bool }

// atMostOnce calls handle, unless a request with the same key has been carried out.
// Keys are shared by the tokens of one role and tenant, so that a repeat may come with a newer token.
func atMostOnce[In, Out any](ctx context.Context, s *Server, operation string, in *In, handle func(context.Context, *In) (Out, error)) (out Out, err error) {
	a := asked(ctx)
	if trial, has := any(in).(rehearsable); a.key == "" || has && trial.dryRun() {
		return handle(ctx, in)
	}
	once := &intent.Once{Receipt: state.Receipt{Scope: by(ctx).Role + "/" + by(ctx).Tenant}}
	if once.Receipt.ID, err = digest(s, "key of "+once.Receipt.Scope, a.key); err != nil {
		return out, err
	}
	if once.Receipt.Request, err = digest(s, operation+" "+once.Receipt.ID, in); err != nil {
		return out, err
	}
	find := func(st *state.State) (*state.Receipt, error) { return st.Receipt(once.Receipt.ID, time.Now()), nil }
	receipt, err := read(ctx, s, find)
	if err == nil && receipt == nil {
		out, err = handle(intent.WithOnce(ctx, once), in)
		// Whatever of a twin's change this one ran into came in one record with its receipt.
		s.view.Read(func(st *state.State) { receipt, _ = find(st) })
	}
	switch {
	case receipt == nil, once.Stored && (err != nil || len(receipt.Answer) == 0):
		return out, err
	case !once.Stored && receipt.Request == once.Receipt.Request:
		a.header.Set(schemas.HeaderReplayed, "true")
	}
	return intent.FirstAnswer[Out](once, receipt)
}
