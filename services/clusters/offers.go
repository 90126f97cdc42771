package clusters

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// offersWait is how long a decision waits for the stored offers, before it goes on as if loads were unknown.
const offersWait = time.Second

// offers follows those of the nodes between start and stop, which one goroutine calls.
type offers struct {
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	byNode map[schemas.NodeID]schemas.Offer
}

func (o *offers) start(ctx context.Context, b *bus.Bus) {
	if o.cancel != nil {
		return
	}
	ctx, o.cancel = context.WithCancel(ctx)
	o.byNode = map[schemas.NodeID]schemas.Offer{}
	loaded := wake.New()
	source := bus.Source{Stream: schemas.StreamOffers, CaughtUp: func() error {
		loaded.Send()
		return nil
	}}
	o.running.Go(func() {
		for ctx.Err() == nil {
			_ = b.Follow(ctx, source, o.hear) // it is followed afresh
			wake.Sleep(ctx, offersWait)
		}
	})
	loaded.Wait(ctx, offersWait)
}

func (o *offers) hear(m bus.Message) error {
	node, _, named := schemas.ParseSubject(m.Subject)
	if offer, err := report.DecodeOffer(m.Data); named && err == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.byNode[node] = offer
	}
	return nil
}

func (o *offers) stop() {
	if o.cancel != nil {
		o.cancel()
		o.running.Wait()
		o.cancel, o.byNode = nil, nil
	}
}

// latest is nil unless they are followed.
func (o *offers) latest(s *state.State) map[schemas.NodeID]schemas.Offer {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.byNode, func(id schemas.NodeID, _ schemas.Offer) bool { return s.Nodes[id] == nil })
	return maps.Clone(o.byNode)
}
