package routing

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"
)

// Update is what turns one Config into a later one. In its maps, nil stands for what is gone.
type Update struct {
	// Whole is set if it starts from nothing.
	Whole        bool                    `json:"whole,omitempty"`
	Log          string                  `json:"log"`
	Seq          uint64                  `json:"seq"`
	Routes       map[string]*Route       `json:"routes,omitempty"`
	Pools        map[string]*Pool        `json:"pools,omitempty"`
	Certificates map[string]*Certificate `json:"certificates,omitempty"`
	// With SameClients, Fleet lacks those, as they may be many.
	Fleet       *Fleet `json:"fleet,omitempty"`
	SameClients bool   `json:"sameClients,omitempty"`
	// Latency has only the sites whose measurements differ.
	Latency *Latency `json:"latency,omitempty"`
}

// Since returns the update from an earlier Config, which may be nil.
func (c *Config) Since(old *Config) *Update {
	u := &Update{Whole: old == nil, Log: c.Log, Seq: c.Seq}
	if u.Whole {
		old = &Config{Fleet: &Fleet{}, Latency: &Latency{}}
	}
	u.Routes, u.Pools, u.Certificates = changes(old.Routes, c.Routes), changes(old.Pools, c.Pools), changes(old.Certificates, c.Certificates)
	if c.Fleet != old.Fleet {
		u.Fleet = new(*c.Fleet)
		if u.SameClients = len(old.Fleet.Clients) > 0 && reflect.DeepEqual(c.Fleet.Clients, old.Fleet.Clients); u.SameClients {
			u.Fleet.Clients = nil
		}
	}
	if c.Latency != old.Latency {
		u.Latency = &Latency{Sites: changedTrips(old.Latency.Sites, c.Latency.Sites), Probes: changedTrips(old.Latency.Probes, c.Latency.Probes)}
	}
	return u
}

type tripTable = map[string]map[string]time.Duration

func changedTrips(old, next tripTable) tripTable {
	changed := tripTable{}
	for _, table := range []tripTable{old, next} {
		for site := range table {
			if !maps.Equal(old[site], next[site]) {
				changed[site] = next[site]
			}
		}
	}
	return changed
}

func withTrips(old, changed tripTable) tripTable {
	next := tripTable{}
	maps.Copy(next, old)
	maps.Copy(next, changed)
	if maps.DeleteFunc(next, func(_ string, trips map[string]time.Duration) bool { return len(trips) == 0 }); len(next) == 0 {
		return nil
	}
	return next
}

func changes[T any](old, next map[string]*T) map[string]*T {
	changed := map[string]*T{}
	for id, value := range next {
		if old[id] != value {
			changed[id] = value
		}
	}
	for id := range old {
		if next[id] == nil {
			changed[id] = nil
		}
	}
	return changed
}

// After returns the Config that an update makes of c, which may be nil before the first.
func (c *Config) After(u *Update) *Config {
	if u.Whole || c == nil {
		c = Empty()
	}
	next := &Config{Log: u.Log, Seq: u.Seq, Fleet: c.Fleet, Latency: c.Latency}
	next.Routes, next.Pools, next.Certificates = changed(c.Routes, u.Routes), changed(c.Pools, u.Pools), changed(c.Certificates, u.Certificates)
	if u.Fleet != nil {
		if next.Fleet = new(*u.Fleet); u.SameClients {
			next.Fleet.Clients = c.Fleet.Clients
		}
	}
	if u.Latency != nil {
		next.Latency = &Latency{Sites: withTrips(c.Latency.Sites, u.Latency.Sites), Probes: withTrips(c.Latency.Probes, u.Latency.Probes)}
	}
	return next
}

func changed[T any](old, changes map[string]*T) map[string]*T {
	if len(changes) == 0 {
		return old
	}
	next := maps.Clone(old)
	for id, value := range changes {
		if next[id] = value; value == nil {
			delete(next, id)
		}
	}
	return next
}

// Share has a Config that nothing uses yet take those parts of an earlier one that are equal to its own.
func (c *Config) Share(old *Config) {
	share(c.Routes, old.Routes)
	share(c.Pools, old.Pools)
	share(c.Certificates, old.Certificates)
	if reflect.DeepEqual(c.Fleet, old.Fleet) {
		c.Fleet = old.Fleet
	}
	if reflect.DeepEqual(c.Latency, old.Latency) {
		c.Latency = old.Latency
	}
}

func share[T any](parts, old map[string]*T) {
	for id, part := range parts {
		if reflect.DeepEqual(part, old[id]) {
			parts[id] = old[id]
		}
	}
}

// Check says why a Config that was read from somewhere cannot be served.
func (c *Config) Check() error {
	if c == nil || c.Routes == nil || c.Pools == nil || c.Certificates == nil || c.Fleet == nil || c.Latency == nil {
		return errors.New("it lacks some of its parts")
	}
	for id, route := range c.Routes {
		if route == nil || route.ID != id || len(route.Rules) == 0 {
			return fmt.Errorf("the route %s is incomplete", id)
		}
		for _, rule := range route.Rules {
			if len(rule.Targets) == 0 || slices.ContainsFunc(rule.Targets, func(t Target) bool { return c.Pools[t.Pool] == nil || t.Weight < 1 }) {
				return fmt.Errorf("the route %s lacks a backend", id)
			}
		}
	}
	for id, pool := range c.Pools {
		if pool == nil || pool.ID != id || c.Routes[pool.Route] == nil {
			return fmt.Errorf("the pool %s has no route", id)
		}
	}
	return nil
}
