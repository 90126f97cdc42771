package hub

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/relay"
)

// latencyEvery is how often what gateways have measured goes into the config.
const latencyEvery = 2 * time.Second

// edition is one config, as this process serves it.
type edition struct {
	config *routing.Config
	// compiled is the compiler's part of it, and measured when its Latency was made.
	compiled *routing.Config
	measured time.Time
	centres  []string
	// superseded is closed once there is a later one.
	superseded chan struct{}

	// updates has what has been worked out for some gateway, by the config that it had.
	mu      sync.Mutex
	updates map[*routing.Config][]byte
}

// Current returns a config that holds everything acknowledged before the call.
func (h *Hub) Current(ctx context.Context) (*routing.Config, error) {
	if err := h.View.Sync(ctx); err != nil {
		return nil, fmt.Errorf("%w: %w", intent.ErrNoLog, err)
	}
	latest, err := h.compile(ctx)
	if latest == nil {
		return nil, err
	}
	return latest.config, nil
}

// compile returns the latest edition. If a certificate cannot be read just now, that has the one before, or it is nil if there has been none.
func (h *Hub) compile(ctx context.Context) (*edition, error) {
	h.compiling.Lock()
	defer h.compiling.Unlock()
	last := h.latest.Load()
	next := &edition{superseded: make(chan struct{}), measured: time.Now()}
	var wanted map[string]sealedSecret
	var seq uint64
	h.View.Read(func(s *state.State) {
		next.compiled, next.centres, seq = h.compiler.Compile(s), s.Centres(), s.Seq
		if h.secretsChanged.Swap(false) || last == nil {
			wanted = secretsOf(s)
		}
	})
	next.config = new(*next.compiled)
	var err error
	if wanted != nil {
		if err = h.certificates.open(ctx, h.Keys, wanted); err != nil {
			h.secretsChanged.Store(true)
		}
	}
	if next.config.Certificates = h.certificates.served(); last == nil && err != nil {
		return nil, err
	}
	if last == nil {
		next.config.Latency = h.reports.latency(&routing.Latency{}, next.config.Fleet)
		next.config.Seq = seq
	} else if !h.follow(last, next, seq) {
		return last, err
	}
	h.latest.Store(next)
	if h.envoys.Update(next.config); last != nil {
		close(last.superseded)
	}
	return next, err
}

// follow completes an edition from the one before, and reports whether it differs.
func (h *Hub) follow(last, next *edition, seq uint64) bool {
	next.config.Latency, next.config.Seq = last.config.Latency, last.config.Seq
	if time.Since(last.measured) < latencyEvery {
		next.measured = last.measured
	} else if latency := h.reports.latency(last.config.Latency, next.config.Fleet); !reflect.DeepEqual(latency, last.config.Latency) {
		next.config.Latency = latency
	}
	if next.compiled != last.compiled || !maps.Equal(next.config.Certificates, last.config.Certificates) {
		next.config.Seq = seq
		return true
	}
	return next.config.Latency != last.config.Latency || !slices.Equal(next.centres, last.centres)
}

// maxShared bounds the updates that an edition keeps, and with them the configs that they start from.
const maxShared = 4

// since returns the encoded update from an earlier config, which may be nil. Gateways that are in step share the work.
func (e *edition) since(old *routing.Config) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	update, shared := e.updates[old]
	if !shared {
		if update = relay.Encode(e.config.Since(old)); e.updates == nil {
			e.updates = map[*routing.Config][]byte{}
		}
		if len(e.updates) < maxShared {
			e.updates[old] = update
		}
	}
	return update
}
