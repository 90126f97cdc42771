package proxy

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// maxClients is how many clients a limiter knows for certain. It remembers up to twice as many.
const maxClients = 16384

// limiter is a rate limit. All that it keeps of a client is the time at which its whole burst will be back.
type limiter struct {
	born            time.Time
	interval, burst time.Duration
	perClient       bool

	mu sync.Mutex
	// When recent is full, or all in older have their bursts back, recent takes older's place.
	recent, older map[netip.Addr]time.Duration
	now, turned   time.Duration
}

func newLimiter(limit schemas.RateLimit) *limiter {
	if limit.RequestsPerSecond == 0 {
		return nil
	}
	interval := time.Second / time.Duration(limit.RequestsPerSecond)
	return &limiter{
		born: time.Now(), interval: interval, burst: interval * time.Duration(limit.Burst), perClient: limit.PerClient,
		recent: map[netip.Addr]time.Duration{},
	}
}

// allow is true if l is nil. All of an IPv6 /64 is one client, as one may use any address in it.
func (l *limiter) allow(client netip.Addr, at time.Time) bool {
	if l == nil {
		return true
	}
	if !l.perClient {
		client = netip.Addr{}
	} else if client.Is6() {
		client = netip.PrefixFrom(client, 64).Masked().Addr()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// Callers may overtake each other, which must not cost one its turn.
	l.now = max(l.now, at.Sub(l.born))
	if len(l.recent) >= maxClients || l.now-l.turned > max(l.burst, time.Minute) {
		l.recent, l.older, l.turned = map[netip.Addr]time.Duration{}, l.recent, l.now
	}
	full, known := l.recent[client]
	if !known {
		full = l.older[client]
	}
	next := max(full, l.now) + l.interval
	allowed := next-l.now <= l.burst
	if allowed {
		full = next
	}
	l.recent[client] = full
	return allowed
}

// A budget counts hundredths of a retry. Whatever the requests earn, it grows by floorPerSecond retries until it has floorRetries.
const (
	retryCost      = 100
	floorRetries   = 100
	floorPerSecond = 10
	maxSaved       = 1000
)

// budget bounds a Route's retries.
type budget struct {
	saved atomic.Int64

	mu       sync.Mutex
	refilled time.Time
}

func newBudget() *budget {
	b := &budget{refilled: time.Now()}
	b.saved.Store(floorRetries * retryCost)
	return b
}

// earn is for each request.
func (b *budget) earn(percent int) {
	if b.saved.Load() < maxSaved*retryCost {
		b.saved.Add(int64(percent))
	}
}

// spend reports whether there was a retry left.
func (b *budget) spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	const each = time.Second / (floorPerSecond * retryCost)
	due := int64(time.Since(b.refilled) / each)
	b.refilled = b.refilled.Add(time.Duration(due) * each)
	if b.saved.Add(max(min(due, floorRetries*retryCost-b.saved.Load()), 0)) < retryCost {
		return false
	}
	b.saved.Add(-retryCost)
	return true
}
