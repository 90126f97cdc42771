package ingresses

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/expose"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// planGap lets changes gather, and planEvery catches a refusal that has lapsed for no reason that is watched for.
	planGap, planEvery = 100 * time.Millisecond, time.Minute
	planRetry          = time.Second
	// batchRoutes go into one apply.
	batchRoutes = 100
)

// plannedFrom has the kinds that a plan, or what becomes of it, depends on.
var plannedFrom = []string{schemas.KindRoute, schemas.KindCluster, schemas.KindSecret, schemas.KindCertificateIssuer, schemas.KindTenant}

var errDeposed = errors.New("another process now keeps the Routes of Ingresses")

// keepRoutes holds the Routes to what the Ingresses in the log ask for.
func (c Centre) keepRoutes(ctx context.Context, record record) error {
	changed := wake.New()
	defer c.View.Watch(func(_ *state.State, applied []state.Applied) {
		for _, a := range applied {
			if e := a.Event; e.Object != nil && slices.Contains(plannedFrom, e.Object.Key.Kind) || e.Policy != nil ||
				e.Type == schemas.EventIngressFound || e.Type == schemas.EventIngressRemoved || e.Type == schemas.EventClusterSwitched {
				changed.Send()
			}
		}
	})()
	var epoch uint64
	c.View.Read(func(s *state.State) { epoch = s.Epochs[state.Clusters] })
	for wait := time.Duration(0); changed.Wait(ctx, wait); wake.Sleep(ctx, planGap) {
		var facts expose.Facts
		c.View.Read(func(s *state.State) { facts = expose.FactsOf(s) })
		a := applier{intents: c.Intents, plan: facts.Plan(), epoch: epoch}
		if wait = planEvery; a.carryOut(ctx) != nil {
			wait = planRetry // the log was out of reach or full, or this term is about to end
		} else if err := record(ctx, a.plan.Verdicts); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// applier carries out one plan, as a token of each tenant's could.
type applier struct {
	intents *intent.Writer
	plan    *expose.Plan
	epoch   uint64
}

func (a applier) carryOut(ctx context.Context) error {
	for keys := range runs(a.plan.Deletes, func(key state.ObjectKey) string { return key.Tenant }) {
		if err := a.apply(ctx, keys[0].Tenant, intent.Batch{Deletes: keys}); err != nil {
			return err
		}
	}
	for routes := range runs(a.plan.Puts, func(m schemas.Manifest) string { return m.Metadata.Namespace }) {
		if err := a.put(ctx, routes); err != nil {
			return err
		}
	}
	return nil
}

// runs yields up to batchRoutes at a time, all of one tenant.
func runs[T any](all []T, tenantOf func(T) string) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for rest := all; len(rest) > 0; {
			count := 1
			for count < min(len(rest), batchRoutes) && tenantOf(rest[count]) == tenantOf(rest[0]) {
				count++
			}
			if !yield(rest[:count]) {
				return
			}
			rest = rest[count:]
		}
	}
}

// put halves a batch that is refused, until it has the Routes that are at fault.
func (a applier) put(ctx context.Context, routes []schemas.Manifest) error {
	err := a.apply(ctx, routes[0].Metadata.Namespace, intent.Batch{Manifests: routes})
	switch {
	case err == nil || intent.MayPass(err):
		return err
	case len(routes) == 1:
		a.plan.Refuse(state.KeyOf(routes[0]), err.Error())
		return nil
	}
	if err := a.put(ctx, routes[:len(routes)/2]); err != nil {
		return err
	}
	return a.put(ctx, routes[len(routes)/2:])
}

var errOvertaken = errors.New("a Route has changed since the plan was made")

func (a applier) apply(ctx context.Context, tenant string, batch intent.Batch) error {
	batch.Provided = func(s *state.State) error {
		if s.Epochs[state.Clusters] != a.epoch {
			return errDeposed
		}
		foreign := func(key state.ObjectKey) bool { return s.Objects[key] != nil && !expose.Kept(&s.Objects[key].Manifest) }
		if slices.ContainsFunc(batch.Deletes, func(key state.ObjectKey) bool { return s.Objects[key] == nil || foreign(key) }) ||
			slices.ContainsFunc(batch.Manifests, func(m schemas.Manifest) bool { return foreign(state.KeyOf(m)) }) {
			return errOvertaken
		}
		return nil
	}
	_, err := a.intents.Apply(ctx, state.Token{Role: schemas.RoleServer, ID: "ingresses", Tenant: tenant}, batch)
	return err
}
