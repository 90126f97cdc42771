package nodelabels

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/measure"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/promquery"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// patience is how long an agent does without the centre.
type patience struct {
	// forRound is beyond a metric's own expiry, and allows for a slow query and a change of leader.
	forRound time.Duration
	// forOrders is from its start. Without any it does not know when labels expire, and removes them all.
	forOrders time.Duration
	lookEvery time.Duration
}

var usual = patience{forRound: 45 * time.Second, forOrders: 2 * time.Minute, lookEvery: time.Second}

const (
	listedPoll   = 20 * time.Millisecond
	sweepTimeout = 2 * time.Minute
)

var errNoOrder = errors.New("this agent has no such order")

type agent struct {
	client   *kube.Client
	log      *slog.Logger
	patience patience
	// nodes starts to follow them at its first call, so a cluster without MetricLabels is not watched.
	nodes func() kube.Mirror[node]

	// mu is held while Nodes are written, so that nothing of an earlier order follows a later one.
	mu        sync.Mutex
	metrics   map[string]metric
	confirmed map[string]*measure.Confirmed[string]
	// due has when each metric's labels go, unless there is a round. Under "" it is for those of any metric that it has no order for.
	due map[string]time.Time
}

// Start adds its routes to a cluster agent's, and works until ctx ends.
func Start(ctx context.Context, mux *http.ServeMux, client *kube.Client, log *slog.Logger) {
	start(ctx, mux, client, log, usual)
}

func start(ctx context.Context, mux *http.ServeMux, client *kube.Client, log *slog.Logger, patience patience) {
	a := &agent{client: client, log: log, patience: patience, due: map[string]time.Time{"": time.Now().Add(patience.forOrders)}}
	a.nodes = sync.OnceValue(func() kube.Mirror[node] {
		return kube.NewMirror(ctx, client, kube.Mirrored{Resource: nodeResource, Log: log}, summarise)
	})
	giveOrders.Serve(mux, a.takeOrders)
	runRound.Serve(mux, a.runRound)
	go func() {
		for wait := patience.lookEvery; wake.Sleep(ctx, wait); {
			if wait = patience.lookEvery; a.expire(ctx) != nil {
				wait *= 30
			}
		}
	}()
}

func (a *agent) takeOrders(ctx context.Context, given orders) (struct{}, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if ctx.Err() != nil {
		return struct{}{}, ctx.Err() // later ones may have come first
	}
	metrics, confirmed, due := map[string]metric{}, map[string]*measure.Confirmed[string]{}, map[string]time.Time{}
	for name, order := range given.Metrics {
		resolved, err := kinds.ResolveMetricLabel(order.Manifest)
		if err != nil {
			return struct{}{}, fmt.Errorf("read the MetricLabel %s: %w", name, err)
		}
		metrics[name], confirmed[name], due[name] = metric{resolved, order.Generation}, &measure.Confirmed[string]{}, time.Now().Add(resolved.Expiry+a.patience.forRound)
		if old, had := a.metrics[name]; had && old.generation == order.Generation {
			confirmed[name] = a.confirmed[name]
		}
	}
	if a.metrics, a.confirmed, a.due = metrics, confirmed, due; given.Standby {
		return struct{}{}, nil
	}
	err := a.sweep(ctx, func(string, map[string]reading) {})
	if err != nil {
		a.due[""] = time.Now().Add(a.patience.forOrders) // in case the centre does not come back to it
	}
	return struct{}{}, err
}

// expire removes the labels for which rounds have ceased. It does so once, as another agent may have taken over unheard.
func (a *agent) expire(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	overdue := maps.Clone(a.due)
	if maps.DeleteFunc(overdue, func(_ string, due time.Time) bool { return time.Now().Before(due) }); len(overdue) == 0 {
		return nil
	}
	timed, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	err := a.sweep(timed, func(_ string, readings map[string]reading) {
		for name := range overdue {
			delete(readings, name)
		}
	})
	if err == nil {
		maps.DeleteFunc(a.due, func(name string, _ time.Time) bool { return !overdue[name].IsZero() })
	} else if ctx.Err() == nil {
		a.log.Warn("cannot remove the labels that have expired", "cause", err)
	}
	return err
}

func (a *agent) ordered(r round) (metric, bool) {
	m, has := a.metrics[r.Name]
	return m, has && m.generation == r.Generation
}

func (a *agent) runRound(ctx context.Context, r round) (measure.Result, error) {
	a.mu.Lock()
	m, ordered := a.ordered(r)
	a.mu.Unlock()
	if !ordered {
		return measure.Result{}, errNoOrder
	}
	if r.Answer == nil {
		r.Answer = new(promquery.Ask(ctx, m.MetricLabel).For(r.Cluster, &m.MetricLabel))
	}
	for !a.nodes().Listed() && wake.Sleep(ctx, listedPoll) {
		continue
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, ordered := a.ordered(r); !ordered || ctx.Err() != nil {
		return measure.Result{}, errNoOrder
	}
	a.due[r.Name] = time.Now().Add(m.Expiry + a.patience.forRound)
	return a.label(ctx, r.Name, m, *r.Answer), nil
}

// label brings one metric's labels in line with an answer.
func (a *agent) label(ctx context.Context, name string, m metric, answer measure.Excerpt) measure.Result {
	nodes, addresses, held, now := a.nodes().All(), map[string][]string{}, map[string]string{}, time.Now()
	for called, n := range nodes {
		if addresses[called] = n.addresses; n.readings[name].Generation == m.generation {
			held[called] = strconv.FormatUint(n.readings[name].Value, 10)
		}
	}
	values, outcome := measure.ReadCluster(&m.MetricLabel, answer, addresses)
	changes := a.confirmed[name].Changes(&m.MetricLabel, held, values, now)
	change := func(called string, readings map[string]reading) {
		text, changed := changes[called]
		if value, err := strconv.ParseUint(text, 10, 64); changed && err != nil {
			delete(readings, name)
		} else if old := readings[name]; changed && (old.Generation != m.generation || old.Value != value) {
			readings[name] = reading{Generation: m.generation, Value: value, Since: now.Unix()}
		}
	}
	result, problem := measure.Result{Outcome: outcome}, ""
	for _, called := range slices.Sorted(maps.Keys(nodes)) {
		n := nodes[called]
		if _, labelled := a.wanted(called, &n, change).readings[name]; labelled {
			result.Nodes++
		}
		for _, label := range []string{m.Label, m.TimeLabel} {
			if problem == "" && values[called] != "" && !n.free(label) {
				problem = fmt.Sprintf("someone else has set the label %s on %s, so it is left alone; remove it there, or use another key", label, called)
			}
		}
	}
	if err := a.write(ctx, nodes, change); err != nil {
		return measure.Result{Outcome: measure.Failing(err.Error()), Nodes: len(held)}
	}
	if problem != "" && outcome.State == schemas.MetricOK {
		if result.Outcome = measure.Failing(problem); result.Nodes > 0 {
			result.State = schemas.MetricPartial
		}
	}
	return result
}
