package authdns

import (
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

const (
	// queriesPerSecond, which is also the burst, is for each network over UDP, where a source may be forged.
	queriesPerSecond = 2000
	rateSlots        = 1 << 14

	maxConnections           = 1024
	maxConnectionsPerNetwork = 64
)

// networkOf is the addresses that count as one sender.
func networkOf(address netip.Addr) netip.Prefix {
	bits := 56
	if address.Is4() {
		bits = 24
	}
	network, _ := address.Prefix(bits) // both lengths fit
	return network
}

// rates has a fixed size, whatever the number of sources. Networks share a slot only by a chance that they cannot steer.
type rates struct {
	seed  maphash.Seed
	began time.Time

	mu sync.Mutex
	// paidUntil has, for each slot, when its queries so far would have been due at the allowed rate.
	paidUntil [rateSlots]time.Duration
}

func newRates() *rates { return &rates{seed: maphash.MakeSeed(), began: time.Now()} }

func (r *rates) admit(source netip.Addr, at time.Time) bool {
	slot, now := &r.paidUntil[maphash.Comparable(r.seed, networkOf(source))%rateSlots], at.Sub(r.began)
	r.mu.Lock()
	defer r.mu.Unlock()
	if *slot-now >= time.Second {
		return false
	}
	*slot = max(*slot, now) + time.Second/queriesPerSecond
	return true
}

// connections counts those over TCP.
type connections struct {
	mu    sync.Mutex
	held  map[netip.Prefix]int
	total int
}

func (c *connections) take(source netip.Addr) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	network := networkOf(source)
	if c.total >= maxConnections || c.held[network] >= maxConnectionsPerNetwork {
		return false
	}
	if c.held == nil {
		c.held = map[netip.Prefix]int{}
	}
	c.held[network]++
	c.total++
	return true
}

func (c *connections) give(source netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	network := networkOf(source)
	if c.held[network]--; c.held[network] == 0 {
		delete(c.held, network)
	}
	c.total--
}
