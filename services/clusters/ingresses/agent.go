package ingresses

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/expose"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
)

// linger is how long a Service stays on offer after its Ingress has turned to another, so that gateways can follow.
const linger = 5 * time.Second

var ingressResource = schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}

type agent struct {
	client *kube.Client
	log    *slog.Logger

	ingresses kube.Mirror[ingress]
	services  kube.Mirror[service]
	slices    kube.Mirror[slice]
	pods      kube.Mirror[pod]
	// named has the groups of each Ingress, and for one that it no longer names, since when.
	named  map[naming]time.Time
	latest atomic.Pointer[edition]
}

type naming struct{ ingress, group string }

// edition is one offer, and where its Pods are. The first has no Version, and stands until everything has been listed.
type edition struct {
	offer expose.Offer
	// targets is by group and Pod.
	targets    map[string]map[string]target
	superseded chan struct{}
}

// Start adds its routes to a cluster agent's, and works until ctx ends.
func Start(ctx context.Context, mux *http.ServeMux, client *kube.Client, log *slog.Logger) {
	changed, tidy := wake.New(), wake.New()
	all := func(group, resource, labels string, changed func()) kube.Mirrored {
		return kube.Mirrored{Resource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}, Labels: labels, Changed: changed, Log: log}
	}
	a := &agent{
		client: client, log: log, named: map[naming]time.Time{},
		ingresses: kube.NewMirror(ctx, client, all(ingressResource.Group, ingressResource.Resource, "", func() { changed.Send(); tidy.Send() }), summariseIngress),
		services:  kube.NewMirror(ctx, client, all("", "services", "", changed.Send), summariseService),
		slices:    kube.NewMirror(ctx, client, all("discovery.k8s.io", "endpointslices", "", changed.Send), summariseSlice),
		pods:      kube.NewMirror(ctx, client, all("", "pods", bundle.LabelTenant+","+bundle.LabelApp, changed.Send), summarisePod),
	}
	a.latest.Store(&edition{superseded: make(chan struct{})})
	awaitOffer.Serve(mux, a.awaitOffer)
	setStatuses.Serve(mux, a.setStatuses)
	mux.HandleFunc("GET "+relay.PathPods, func(w http.ResponseWriter, r *http.Request) { a.connect(ctx, w, r) })
	go a.keepTidy(ctx, tidy)
	go func() {
		for wait := longPoll; changed.Wait(ctx, wait); {
			began := time.Now()
			if wait = longPoll; a.ingresses.Listed() && a.services.Listed() && a.slices.Listed() && a.pods.Listed() && a.revise(began) {
				wait = linger / 5
			}
			rest(ctx, time.Since(began))
		}
	}()
}

// revise makes the next edition, and reports whether anything in it only lingers.
func (a *agent) revise(now time.Time) (lingers bool) {
	offer := expose.Offer{Ingresses: map[string]*state.Ingress{}, Statuses: map[string]string{}, Pods: map[string][]string{}}
	for name, found := range a.ingresses.All() {
		if found.asks != nil {
			offer.Ingresses[name], offer.Statuses[name] = found.asks, found.status
		}
	}
	groups, lingers := a.groups(offer.Ingresses, now)
	targets := a.targets(groups)
	for group, pods := range targets {
		offer.Pods[group] = slices.Collect(maps.Keys(pods))
	}
	offer = offer.Bounded()
	encoded, _ := json.Marshal(offer) // it is of strings, and times in range
	offer.Version = fmt.Sprintf("%.12x", sha256.Sum256(encoded))
	close(a.latest.Swap(&edition{offer: offer, targets: targets, superseded: make(chan struct{})}).superseded)
	return lingers
}

// groups has those that the Ingresses name, or have just ceased to. An Ingress that is gone or faulty takes its own away at once.
func (a *agent) groups(ingresses map[string]*state.Ingress, now time.Time) (groups map[string]bool, lingers bool) {
	current := map[naming]bool{}
	for name, ingress := range ingresses {
		for _, group := range expose.Groups(ingress) {
			current[naming{name, group}], a.named[naming{name, group}] = true, time.Time{}
		}
	}
	groups = map[string]bool{}
	for key, since := range a.named {
		switch ingress := ingresses[key.ingress]; {
		case current[key]:
		case ingress == nil || ingress.Fault != "" || !since.IsZero() && now.Sub(since) > linger:
			delete(a.named, key)
			continue
		case since.IsZero():
			a.named[key] = now
		}
		groups[key.group], lingers = true, lingers || !current[key]
	}
	return groups, lingers
}

// targets has the ready Pods of those groups, and of every app.
func (a *agent) targets(groups map[string]bool) map[string]map[string]target {
	targets := map[string]map[string]target{}
	add := func(group, name string, to target) {
		if targets[group] == nil {
			targets[group] = map[string]target{}
		}
		// A Pod with both families is dialled by IPv4.
		if old, has := targets[group][name]; !has || to.address.Less(old.address) {
			targets[group][name] = to
		}
	}
	for _, p := range a.pods.All() {
		if p.group != "" {
			add(p.group, p.name, p.target)
		}
	}
	if len(groups) == 0 {
		return targets
	}
	services := a.services.All()
	for _, s := range a.slices.All() {
		for asked, portName := range services[s.service] {
			group := state.ServiceGroup(s.service, asked)
			if number, has := s.ports[portName]; has && groups[group] {
				for name, address := range s.ready {
					add(group, name, target{address: address, ports: map[port]uint16{{}: number}})
				}
			}
		}
	}
	return targets
}

func (a *agent) awaitOffer(ctx context.Context, have string) (expose.Offer, error) {
	for enough := time.After(longPoll); ; {
		latest := a.latest.Load()
		if version := latest.offer.Version; version != "" && version != have {
			return latest.offer, nil
		}
		select {
		case <-latest.superseded:
		case <-enough:
			return expose.Offer{Version: have}, nil
		case <-ctx.Done():
			return expose.Offer{}, ctx.Err()
		}
	}
}
