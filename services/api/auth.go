package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	strangersPerSecond = 20
	// maxOpen bounds the requests and streams that one token has under way, and maxTenantOpen those of a tenant's token.
	maxOpen       = 1000
	maxTenantOpen = 128
	// A request counts once more for so many bytes of its body.
	bytesPerRequest = 16 << 10
)

type callerKey struct{}

// by is the token that a request came with.
func by(ctx context.Context) state.Token {
	token, _ := ctx.Value(callerKey{}).(state.Token)
	return token
}

func actor(ctx context.Context) string { return by(ctx).Actor() }

// within narrows a filter, which allow has checked, to the caller's own tenant.
func within(ctx context.Context, tenant string) string { return cmp.Or(by(ctx).Tenant, tenant) }

// may reports whether a token has a role, or a higher one.
func may(token state.Token, least string) bool {
	rank := slices.Index(kinds.People, token.Role)
	return rank >= 0 && rank <= slices.Index(kinds.People, least)
}

func forbid(token state.Token, least, tenant string) error {
	switch {
	case !may(token, least):
		return fmt.Errorf("forbidden: this takes the role %s, and the token has the role %s", least, token.Role)
	case token.Tenant != "" && tenant != "" && tenant != token.Tenant:
		return fmt.Errorf("forbidden: the token is for the tenant %s, not %.80q", token.Tenant, tenant)
	}
	return nil
}

// allow guards a route before its body is read: by role, and by the tenant in its path or query.
func allow(least string) func(huma.Context, func(huma.Context)) {
	return func(call huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(call)
		token := by(call.Context())
		if err := cmp.Or(forbid(token, least, r.PathValue("tenant")), forbid(token, least, r.URL.Query().Get("tenant"))); err != nil {
			writeProblem(w, http.StatusForbidden, err.Error())
			return
		}
		next(call)
	}
}

// authenticated lets in the tokens that have a role, within their limits. A request ends when its token does.
func (s *Server) authenticated(least string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		token, leave, err := s.admit(r, &cancel)
		switch {
		case errors.Is(err, errTooMany):
			w.Header().Set("Retry-After", "1")
			writeProblem(w, http.StatusTooManyRequests, err.Error())
			return
		case errors.Is(err, intent.ErrNoLog):
			s.writeError(w, err)
			return
		case err != nil:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeProblem(w, http.StatusUnauthorized, "unauthorized: "+err.Error()+"; check $SKERRY_TOKEN, or run skerry login")
			return
		}
		defer leave()
		if !token.Expires.IsZero() {
			defer time.AfterFunc(time.Until(token.Expires), cancel).Stop()
		}
		if err := forbid(token, least, ""); err != nil {
			writeProblem(w, http.StatusForbidden, err.Error())
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, callerKey{}, token)))
	})
}

// bearerSecret takes a whole token, or only its secret.
func bearerSecret(r *http.Request) (secret string, isBearer bool) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if whole, err := identity.ParseToken(secret); err == nil {
		secret = whole.Secret
	}
	return secret, strings.EqualFold(scheme, "Bearer")
}

func (s *Server) admit(r *http.Request, cancel *context.CancelFunc) (token state.Token, leave func(), err error) {
	secret, isBearer := bearerSecret(r)
	var known bool
	// Entering under the view's lock means that a revocation comes either before this, or finds the request.
	look := func(st *state.State) {
		token, known = st.Tokens[identity.Hash(secret)]
		if err = intent.Unusable(token, known && isBearer, time.Now()); err == nil {
			leave, err = s.callers.enter(token, s.config.RequestsPerSecond, r.ContentLength, cancel)
		}
	}
	// Another server may have made it a moment ago.
	if s.view.Read(look); !known && secret != "" && s.strangers.Allow() {
		if _, unread := read(r.Context(), s, func(st *state.State) (bool, error) { look(st); return true, nil }); unread != nil {
			err = unread
		}
	}
	return token, leave, err
}

var errTooMany = errors.New("too many requests")

// callers has what each token is doing. A person's sign-ins count as one.
type callers struct {
	mu      sync.Mutex
	byActor map[string]*caller
}

type caller struct {
	limit *rate.Limiter
	// open has the hash of each request's token.
	open map[*context.CancelFunc]string
}

func (c *callers) enter(token state.Token, perSecond int, bodyBytes int64, cancel *context.CancelFunc) (leave func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name, most, burst := token.Hash, maxOpen, 2*perSecond
	if token.Provider != "" {
		name = token.Provider + " " + token.Name
	}
	if token.Tenant != "" {
		most = maxTenantOpen
	}
	who := c.byActor[name]
	if who == nil {
		maps.DeleteFunc(c.byActor, func(_ string, idle *caller) bool { return len(idle.open) == 0 && idle.limit.Tokens() >= float64(burst) })
		who = &caller{limit: rate.NewLimiter(rate.Limit(perSecond), burst), open: map[*context.CancelFunc]string{}}
		c.byActor[name] = who
	}
	if len(who.open) >= most || !who.limit.Allow() {
		return nil, fmt.Errorf("%w: a token may make %d a second, and have %d under way; slow down", errTooMany, perSecond, most)
	}
	if token.Tenant != "" {
		if bodyBytes < 0 {
			bodyBytes = manifest.MaxBytes
		}
		for owed := int(min(bodyBytes, manifest.MaxBytes) / bytesPerRequest); owed > 0; owed -= burst {
			who.limit.ReserveN(time.Now(), min(owed, burst))
		}
	}
	who.open[cancel] = token.Hash
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(who.open, cancel)
	}, nil
}

func (c *callers) turnOut(s *state.State, applied []state.Applied) {
	if !slices.ContainsFunc(applied, func(a state.Applied) bool {
		return a.Event.Type == schemas.EventTokenRevoked || a.Event.Object != nil && a.Event.Object.Key.Kind == schemas.KindIdentityProvider
	}) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, who := range c.byActor {
		for cancel, hash := range who.open {
			if s.Tokens[hash].Revoked {
				(*cancel)()
			}
		}
	}
}

// turns lets each tenant have one of some work at a time, so that it cannot take all that there is room for.
type turns struct{ byTenant sync.Map }

func (t *turns) take(ctx context.Context) (done func(), err error) {
	tenant := by(ctx).Tenant
	if tenant == "" {
		return func() {}, nil
	}
	stored, _ := t.byTenant.LoadOrStore(tenant, make(chan struct{}, 1))
	turn, _ := stored.(chan struct{})
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
