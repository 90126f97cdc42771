package nodelabels

import (
	"context"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/measure"
	"github.com/skerry-edge/skerry/internal/promquery"
)

// answers lets the clusters that a metric selects share the centre's queries.
type answers struct {
	term context.Context
	mu   sync.Mutex
	// latest is by the metric's name.
	latest map[string]*asking
}

// asking has its answer once done is closed.
type asking struct {
	generation uint64
	done       chan struct{}
	answer     measure.Answer
}

// of returns one that was asked for less than half an interval ago, or is still awaited.
func (as *answers) of(ctx context.Context, name string, m metric) measure.Answer {
	as.mu.Lock()
	a := as.latest[name]
	if a == nil || a.generation != m.generation {
		a = &asking{generation: m.generation, done: make(chan struct{})}
		as.latest[name] = a
		go as.ask(name, m, a)
	}
	as.mu.Unlock()
	select {
	case <-a.done:
		return a.answer
	case <-ctx.Done():
		return measure.Answer{Err: ctx.Err()}
	}
}

func (as *answers) ask(name string, m metric, a *asking) {
	stale := time.After(m.Every / 2)
	a.answer = promquery.Ask(as.term, m.MetricLabel)
	close(a.done)
	select {
	case <-stale:
	case <-as.term.Done():
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.latest[name] == a {
		delete(as.latest, name)
	}
}
