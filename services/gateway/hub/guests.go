package hub

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/wake"
)

var (
	errRevoked  = errors.New("its token was revoked")
	errExpired  = errors.New("its token has expired")
	errReplaced = errors.New("it was removed, or has dialled again")
)

// guest is a gateway or an xDS client of this process. Only a gateway has an id.
type guest struct {
	token, id, instance string
	end                 context.CancelCauseFunc
}

type guests struct {
	mu      sync.Mutex
	present map[*guest]bool
}

// admit checks a secret, and returns a context that ends with its token.
func (h *Hub) admit(ctx context.Context, secret, site string, g *guest) (context.Context, error) {
	ctx, g.end = context.WithCancelCause(ctx)
	var token state.Token
	var err error
	// Entering under the view's lock means that a revocation comes either before this, or finds the guest.
	h.View.Read(func(s *state.State) {
		if token, err = intent.GatewayToken(s, secret, site); err == nil {
			g.token = token.Hash
			err = h.guests.enter(g)
		}
	})
	if err != nil {
		g.end(err)
		return nil, err
	}
	context.AfterFunc(ctx, func() { h.guests.leave(g) })
	if !token.Expires.IsZero() {
		timer := time.AfterFunc(time.Until(token.Expires), func() { g.end(errExpired) })
		context.AfterFunc(ctx, func() { timer.Stop() })
	}
	return ctx, nil
}

func (gs *guests) enter(g *guest) error {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	for other := range gs.present {
		if g.id == "" || other.id != g.id {
			continue
		}
		if other.instance != g.instance {
			return intent.Refuse(intent.Later, "a gateway %s is connected already; if that is another machine, give this one another --name", g.id)
		}
		other.end(errReplaced)
	}
	if gs.present == nil {
		gs.present = map[*guest]bool{}
	}
	gs.present[g] = true
	return nil
}

func (gs *guests) leave(g *guest) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	delete(gs.present, g)
}

func (gs *guests) end(cause error, which func(*guest) bool) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	for g := range gs.present {
		if which(g) {
			g.end(cause)
		}
	}
}

func (gs *guests) turnOut(token string) {
	gs.end(errRevoked, func(g *guest) bool { return g.token == token })
}

func (gs *guests) remove(id string) { gs.end(errReplaced, func(g *guest) bool { return g.id == id }) }

// admitEnvoy takes an xDS client for being inside the centre's network if its connection comes from one of its site's nodes that are.
func (h *Hub) admitEnvoy(ctx context.Context, secret, site, _ string, from netip.Addr) (context.Context, routing.Vantage, error) {
	vantage := routing.Vantage{Site: site, Local: from.IsLoopback(), Inside: from.IsLoopback()}
	for h.running.Load() == nil {
		if !wake.Sleep(ctx, retryWait) {
			return nil, vantage, ctx.Err()
		}
	}
	ctx, err := h.admitSynced(ctx, secret, site, &guest{})
	if err != nil {
		return nil, vantage, err
	}
	h.View.Read(func(s *state.State) {
		vantage.Inside = vantage.Inside || routing.Vouched(s, site)
		for node := range s.NodesOf(site) {
			vantage.Inside = vantage.Inside || node.Resource != nil && node.Resource.SeenAt == from.Unmap().String()
		}
	})
	return ctx, vantage, nil
}

// admitSynced reads to the end of the log for a secret that it does not know, as another server may have made it a moment ago.
func (h *Hub) admitSynced(ctx context.Context, secret, site string, g *guest) (context.Context, error) {
	admitted, err := h.admit(ctx, secret, site, g)
	if err == nil {
		return admitted, nil
	}
	if err := h.strangers.Wait(ctx); err != nil {
		return nil, err
	}
	if err := h.View.Sync(ctx); err != nil {
		return nil, err
	}
	return h.admit(ctx, secret, site, g)
}
