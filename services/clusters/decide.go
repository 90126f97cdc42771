package clusters

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/divide"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/propagate"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// A pass comes at least every passEvery. After one it rests, so that no agent can keep the centre busy with news.
const (
	passEvery = 500 * time.Millisecond
	leastRest = 10 * time.Millisecond
)

// decider is what the passes of one term remember.
type decider struct {
	*leader
	planner *propagate.Planner
	divider *divide.Divider
	fold    fold
	offers  offers
	// planned has the bundles of Propagations and grants, by cluster.
	planned   map[string][]bundle.Bundle
	policy    *policy.Policy
	policySeq uint64
}

func (l *leader) decide(ctx context.Context, record Record) error {
	d := &decider{leader: l, planner: propagate.New(), divider: divide.New()}
	defer d.fold.close()
	defer d.offers.stop()
	for l.work.Wait(ctx, passEvery) {
		began := time.Now()
		if err := d.pass(ctx, record); err != nil {
			return err
		}
		wake.Sleep(ctx, min(max(time.Since(began), leastRest), passEvery))
	}
	return ctx.Err()
}

// pass takes its steps in order, as each reads what the one before has recorded.
func (d *decider) pass(ctx context.Context, record Record) error {
	d.mu.Lock()
	links := d.links
	d.mu.Unlock()
	for _, step := range []func(*state.State) []state.Event{
		func(s *state.State) []state.Event {
			d.mu.Lock()
			defer d.mu.Unlock()
			return d.liveness.Conclude(s)
		},
		func(s *state.State) []state.Event { return d.planner.Choose(s, reports(s, links), time.Now()) },
	} {
		if err := record(ctx, step); err != nil {
			return err
		}
	}
	divided, err := d.divide(ctx, links)
	if err == nil {
		err = record(ctx, func(*state.State) []state.Event { return divided })
	}
	if err != nil {
		return err
	}
	return record(ctx, func(s *state.State) []state.Event { return d.send(s, links) })
}

// reports has the latest of each cluster that is kept.
func reports(s *state.State, links map[string]*link) map[string]*bundle.Report {
	all := map[string]*bundle.Report{}
	for name, k := range links {
		if heard := k.heard(); heard.report != nil && k.serves(s) && !s.ClusterHeld(name) {
			all[name] = heard.report
		}
	}
	return all
}

// divide does what may be slow, while the shared fold is not held still. What a change overtakes meanwhile is void.
func (d *decider) divide(ctx context.Context, links map[string]*link) (events []state.Event, err error) {
	var stored schemas.Policy
	var seq, policySeq uint64
	var needed, wantsOffers bool
	d.View.Read(func(s *state.State) {
		stored, seq, policySeq, needed, wantsOffers = s.Policy, s.Seq, s.PolicySeq, divide.Needed(s), d.divider.WantsOffers(s)
	})
	if !needed && d.fold.view == nil {
		return nil, nil
	}
	if d.policy == nil || d.policySeq != policySeq {
		d.policy, d.policySeq = policy.Stored(ctx, stored), policySeq
	}
	if wantsOffers {
		d.offers.start(ctx, d.Bus)
	} else {
		d.offers.stop()
	}
	err = d.fold.read(ctx, d.View.Log(), seq, func(s *state.State) {
		in := divide.Input{State: s, Policy: d.policy, Now: time.Now(), Reports: reports(s, links), Offers: d.offers.latest(s)}
		// What has changed since this was prepared calls for another pass.
		if s.PolicySeq != d.policySeq || in.Offers == nil && d.divider.WantsOffers(s) {
			d.work.Send()
		} else {
			events = d.divider.Decide(ctx, in)
		}
	})
	return events, err
}

// send gives each link what its cluster is to hold, and concludes from what the cluster has said.
func (d *decider) send(s *state.State, links map[string]*link) (events []state.Event) {
	if d.replan.Swap(false) {
		d.planned = d.planner.Bundles(s)
	}
	apps, now := d.divider.Bundles(s), time.Now()
	for _, name := range slices.Sorted(maps.Keys(links)) {
		k, cluster := links[name], s.Clusters[name]
		if !k.serves(s) {
			continue
		}
		if s.ClusterHeld(name) {
			k.want(nil)
			continue
		}
		wanted, heard := k.wanted().revised(s, name, d.planned[name], apps[name]), k.heard()
		switch k.want(wanted); {
		case heard.ahead != nil:
			events = append(events, propagate.Ahead(s, cluster, *heard.ahead)...)
		case heard.tunnelOnly:
			events = append(events, propagate.Conclude(s, cluster, wanted.versions, propagate.Unkept(wanted.versions), now)...)
		case heard.report != nil:
			events = append(events, propagate.Conclude(s, cluster, wanted.versions, heard.report, now)...)
		}
	}
	return events
}
