package gitops

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Listing refs takes no turn, and all that waits for the network counts only against its
// own tenant. So the only wait that tenants share is for work that ends by itself in seconds.
const (
	tenantFetches = 4
	tenantReads   = 1
	allReads      = 4
)

// Commits can declare sources whose commits declare them otherwise, without end. So those start at a bounded rate.
const (
	startEvery = 5 * time.Second
	startBurst = 32
)

// turn has a token for each that is under way. Those who wait are served in order.
type turn chan struct{}

func (t turn) during(ctx context.Context, work func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// turns bounds the disk that fetches take, and the memory that reading them does.
type turns struct {
	reads turn

	mu       sync.Mutex
	byTenant map[string]tenantTurns
}

type tenantTurns struct {
	fetches, reads turn
	starts         *rate.Limiter
}

func newTurns() *turns {
	return &turns{reads: make(turn, allReads), byTenant: map[string]tenantTurns{}}
}

func (t *turns) of(tenant string) tenantTurns {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.byTenant[tenant]; !known {
		t.byTenant[tenant] = tenantTurns{fetches: make(turn, tenantFetches), reads: make(turn, tenantReads), starts: rate.NewLimiter(rate.Every(startEvery), startBurst)}
	}
	return t.byTenant[tenant]
}

func (t *turns) fetching(ctx context.Context, tenant string, work func() error) error {
	return t.of(tenant).fetches.during(ctx, work)
}

func (t *turns) reading(ctx context.Context, tenant string, work func() error) error {
	return t.of(tenant).reads.during(ctx, func() error { return t.reads.during(ctx, work) })
}
