// Package anycast has a gateway announce addresses that several sites share to its own site's routers, by BGP, while it is healthy.
//
// Unlike a node's blocks, such a route must not outlive its speaker: there is no graceful restart, and the hold time is short.
package anycast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/nodenet/mesh"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// settleFor is how long a gateway must have been healthy before it draws traffic.
	settleFor    = 3 * time.Second
	reviewEvery  = 500 * time.Millisecond
	maxAddresses = 16
)

// Config is what an Announcer needs.
type Config struct {
	Addresses []netip.Addr
	Routers   []mesh.Router
	// Source, if it is set, is the address of this machine from which the routers are dialled. A router
	// keeps one session for each address, so an agent here that peers with it too must have another.
	Source netip.Addr
	Log    *slog.Logger
}

// Announcer announces nothing until it is told that the gateway is healthy.
type Announcer struct {
	config Config
	wake   wake.Signal

	mu sync.Mutex
	// healthySince is zero while it is not.
	healthySince time.Time
	// established has the routers with a session, and failures why the last try at one failed.
	established map[netip.Addr]bool
	failures    map[netip.Addr]string
}

// New checks a config, and changes nothing.
func New(config Config) (*Announcer, error) {
	switch {
	case len(config.Addresses) == 0:
		return nil, errors.New("there is no address to announce to the routers; add --anycast IP")
	case len(config.Addresses) > maxAddresses:
		return nil, fmt.Errorf("%d anycast addresses are given, and the limit is %d", len(config.Addresses), maxAddresses)
	case len(config.Routers) == 0:
		return nil, errors.New("there is no router to announce the anycast address to; add --router ADDRESS,as=N")
	case config.Source.IsValid() && (!config.Source.Is4() || slices.Contains(config.Addresses, config.Source)):
		return nil, fmt.Errorf("routers cannot be dialled from %s; give an IPv4 address that is this machine's alone", config.Source)
	}
	for i, address := range config.Addresses {
		if !address.Is4() || !address.IsGlobalUnicast() {
			return nil, fmt.Errorf("%s cannot be announced; give an IPv4 unicast address, such as 203.0.113.1", address)
		}
		if slices.Contains(config.Addresses[:i], address) {
			return nil, fmt.Errorf("the anycast address %s is given twice; remove one", address)
		}
	}
	if err := mesh.CheckRouters(config.Routers); err != nil {
		return nil, err
	}
	config.Log = cmp.Or(config.Log, slog.Default())
	return &Announcer{config: config, wake: wake.New(), failures: map[netip.Addr]string{}}, nil
}

// SetHealthy says whether the gateway can serve. It does not block, and may be called with the same value again.
func (a *Announcer) SetHealthy(healthy bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !healthy {
		a.healthySince = time.Time{}
	} else if a.healthySince.IsZero() {
		a.healthySince = time.Now()
	}
	a.wake.Send()
}

func (a *Announcer) settled(now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.healthySince.IsZero() && now.Sub(a.healthySince) >= settleFor
}

// Run keeps the addresses on the loopback device, and the sessions up, until the context ends.
// Connections to the addresses end with it.
func (a *Announcer) Run(ctx context.Context) error {
	for _, address := range a.config.Addresses {
		release, err := hold(address)
		if err != nil {
			return fmt.Errorf("put the anycast address %s on the loopback device: %w", address, err)
		}
		defer func() {
			if err := release(); err != nil {
				a.config.Log.Warn("cannot take an anycast address off the loopback device", "address", address, "error", err)
			}
		}()
	}
	speaker, err := a.newSpeaker()
	if err != nil {
		return fmt.Errorf("start BGP: %w", err)
	}
	defer speaker.stop()
	review := time.NewTicker(reviewEvery)
	defer review.Stop()
	for announced := false; ; {
		if wanted := a.settled(time.Now()); wanted != announced {
			if err := speaker.announce(a.config.Addresses, wanted); err != nil {
				return fmt.Errorf("change what BGP announces: %w", err)
			}
			if announced = wanted; announced {
				a.config.Log.Info("announcing the anycast addresses", "addresses", a.config.Addresses)
			} else {
				a.config.Log.Info("withdrew the anycast addresses", "addresses", a.config.Addresses)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-a.wake:
		case <-review.C:
			a.noteSessions(speaker.established())
		}
	}
}

func (a *Announcer) noteSessions(established map[netip.Addr]bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, router := range a.config.Routers {
		switch address := router.Address.Addr(); {
		case established[address] && !a.established[address]:
			a.config.Log.Info("a BGP session is up", "router", address)
		case !established[address] && a.established[address]:
			a.config.Log.Warn("a BGP session is lost", "router", address)
		}
	}
	for address := range established {
		delete(a.failures, address)
	}
	a.established = established
}

func (a *Announcer) noteFailure(router netip.Addr, why string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.failures[router]
	if why == greeted && (before == greeted || before == hungUp) {
		why = hungUp
	}
	// A router that has disagreed hangs up for a time, which says less.
	if why != hungUp || !strings.HasPrefix(before, disagreed) {
		a.failures[router] = why
	}
}

// Troubles has a line for each router with which there is no session.
func (a *Announcer) Troubles() (troubles []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, router := range a.config.Routers {
		if address := router.Address.Addr(); !a.established[address] {
			troubles = append(troubles, fmt.Sprintf("there is no BGP session with the router %s: %s", address, cmp.Or(a.failures[address], "it is being dialled")))
		}
	}
	return troubles
}
