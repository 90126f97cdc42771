package tunnel

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// The bounds on one holder of tokens, at one server. An admin has only the first.
const (
	maxOpen           = 10_000
	maxUserOpen       = 2000
	requestsPerSecond = 500
	// So many refusals a second are audited, after a burst of maxUserOpen.
	refusalsPerSecond = 2
)

// guest is a request or a link that lasts only while its token, and what let it in, do.
type guest struct {
	token state.Token
	// still says why it may not stay.
	still func(*state.State) error
	end   context.CancelCauseFunc
}

type holder struct {
	limit, refusals *rate.Limiter
	guests          map[*guest]bool
}

// guests is by holder. A person's sign-ins count as one.
type guests struct {
	mu       sync.Mutex
	byHolder map[string]*holder
	// cutOff is set while the log has been out of reach for outOfTouch.
	cutOff *refusal
}

func (gs *guests) holderOf(token state.Token) *holder {
	name := token.Hash
	if token.Provider != "" {
		name = token.Provider + " " + token.Name
	}
	if gs.byHolder[name] == nil {
		maps.DeleteFunc(gs.byHolder, func(_ string, idle *holder) bool {
			return len(idle.guests) == 0 && min(idle.limit.Tokens(), idle.refusals.Tokens()) >= maxUserOpen
		})
		gs.byHolder[name] = &holder{limit: rate.NewLimiter(requestsPerSecond, maxUserOpen), refusals: rate.NewLimiter(refusalsPerSecond, maxUserOpen), guests: map[*guest]bool{}}
	}
	return gs.byHolder[name]
}

// auditsRefusal counts one. Anyone can be refused as often as they like, and must not fill the disk by that. Strangers count as one holder.
func (gs *guests) auditsRefusal(token state.Token) bool {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	return gs.holderOf(token).refusals.Allow()
}

// enter returns a context that ends when the guest must go. The caller holds the view's lock,
// so that a revocation either comes before this or finds the guest.
func (gs *guests) enter(ctx context.Context, token state.Token, still func(*state.State) error) (_ context.Context, leave func(), _ error) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	who, admin := gs.holderOf(token), token.Role == schemas.RoleAdmin
	if gs.cutOff != nil && token.Role != schemas.RoleCluster {
		return nil, nil, gs.cutOff
	}
	if len(who.guests) >= maxOpen || !admin && (len(who.guests) >= maxUserOpen || !who.limit.Allow()) {
		return nil, nil, &refusal{http.StatusTooManyRequests, fmt.Sprintf(
			"too many requests: a user may make %d a second and have %d under way, and an admin %d; slow down", requestsPerSecond, maxUserOpen, maxOpen)}
	}
	g := &guest{token: token, still: still}
	ctx, g.end = context.WithCancelCause(ctx)
	who.guests[g] = true
	stop := func() bool { return false }
	if !token.Expires.IsZero() {
		stop = time.AfterFunc(time.Until(token.Expires), func() { g.end(ended{intent.Unusable(token, true, token.Expires)}) }).Stop
	}
	return ctx, func() {
		stop()
		g.end(nil)
		gs.mu.Lock()
		defer gs.mu.Unlock()
		delete(who.guests, g)
	}, nil
}

// ended is why the centre has sent a guest away.
type ended struct{ error }

var aboutAccess = []string{schemas.KindIdentityProvider, schemas.KindCluster, schemas.KindClusterGrant}

// review watches the view.
func (gs *guests) review(s *state.State, applied []state.Applied) {
	if !slices.ContainsFunc(applied, func(a state.Applied) bool {
		e := a.Event
		return e.Type == schemas.EventTokenRevoked || e.Type == schemas.EventClusterSwitched || e.Object != nil && slices.Contains(aboutAccess, e.Object.Key.Kind)
	}) {
		return
	}
	gs.mu.Lock()
	defer gs.mu.Unlock()
	for g := range gs.all {
		token, known := s.Tokens[g.token.Hash]
		if err := cmp.Or(intent.Unusable(token, known, time.Now()), g.still(s)); err != nil {
			g.end(ended{err})
		}
	}
}

// keepInTouch sends users away while this server might not know that their access has ended. Agents stay.
func (gs *guests) keepInTouch(ctx context.Context, sync func(context.Context) error) error {
	for reached, every := time.Now(), touchEvery; wake.Sleep(ctx, every); {
		timed, cancel := context.WithTimeout(ctx, syncTimeout)
		err := sync(timed)
		cancel()
		gs.mu.Lock()
		if err == nil {
			reached, every, gs.cutOff = time.Now(), touchEvery, nil
		} else if every = time.Second; time.Since(reached) >= outOfTouch {
			gs.cutOff = &refusal{http.StatusServiceUnavailable, "this server cannot reach the log, so it cannot know whose access has ended; use another"}
			for g := range gs.all {
				if g.token.Role != schemas.RoleCluster {
					g.end(ended{gs.cutOff})
				}
			}
		}
		gs.mu.Unlock()
	}
	return ctx.Err()
}

// all yields each. The caller holds the lock.
func (gs *guests) all(yield func(*guest) bool) {
	for _, who := range gs.byHolder {
		for g := range who.guests {
			if !yield(g) {
				return
			}
		}
	}
}

// gone reports whether all have left.
func (gs *guests) gone() bool {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	for range gs.all {
		return false
	}
	return true
}
