// Package keeper is the part of a cluster agent that applies bundles, and measures its cluster.
//
// It works only while the centre calls on it. What it has put in the cluster is listed there, in an
// inventory, so that any agent can take over; an agent takes over by writing its name into that.
package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/schemas"
)

// idleAfter is how long it goes on without a call.
const idleAfter = 2*bundle.MaxWait + 5*time.Second

// Keeper does nothing until the centre calls on it.
type Keeper struct {
	// life is that of the agent.
	life      context.Context
	client    *kube.Client
	namespace string
	log       *slog.Logger
	pace      pace

	// taking lets one call at a time change what is wanted.
	taking sync.Mutex
	shift  atomic.Pointer[shift]
}

// pace is how often a shift does what nothing prompts.
type pace struct{ idleAfter, driftEvery, firstRetry, lastRetry, metricsEvery time.Duration }

var usualPace = pace{idleAfter: idleAfter, driftEvery: time.Minute, firstRetry: 200 * time.Millisecond, lastRetry: 15 * time.Second, metricsEvery: 15 * time.Second}

// Start adds its routes to an agent's, and works until ctx ends. Its own objects are kept in namespace.
func Start(ctx context.Context, mux *http.ServeMux, client *kube.Client, namespace string, log *slog.Logger) *Keeper {
	k := &Keeper{life: ctx, client: client, namespace: namespace, log: log, pace: usualPace}
	mux.HandleFunc("POST "+bundle.CallPath, k.serve)
	return k
}

// Load is nil unless this is the agent that the centre calls on.
func (k *Keeper) Load() *schemas.ClusterLoad {
	if s := k.working(); s != nil {
		return s.survey.load.Load()
	}
	return nil
}

func (k *Keeper) working() *shift {
	if s := k.shift.Load(); s != nil && s.ctx.Err() == nil {
		return s
	}
	return nil
}

func (k *Keeper) serve(w http.ResponseWriter, r *http.Request) {
	var call bundle.Call
	// Only a request that has been read to its end is cancelled when its caller goes.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, bundle.MaxCallBytes))
	if err != nil || json.Unmarshal(body, &call) != nil || call.Fleet == "" || call.Cluster == "" || call.Log == "" {
		http.Error(w, "the call is malformed or too large", http.StatusBadRequest)
		return
	}
	s, answer, err := k.take(&call)
	if _, refused := errors.AsType[refusal](err); refused {
		answer.Trouble = "the agent cannot keep its inventory in the namespace " + k.namespace + ": " + err.Error()
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	if s != nil {
		answer = s.await(r.Context(), &call)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // the centre calls again
}

// take returns the shift that has the call's set in force, or else the answer that says why none has.
func (k *Keeper) take(call *bundle.Call) (_ *shift, answer bundle.Answer, err error) {
	k.taking.Lock()
	defer k.taking.Unlock()
	s := k.working()
	if s != nil && s.inventory.scope != scopeOf(call) {
		s.end(errors.New("the centre calls the cluster by another name"))
		s = nil
	}
	if s == nil {
		if call.Versions == nil {
			return nil, bundle.Answer{Unknown: true}, nil
		}
		if s, answer.Ahead, err = k.begin(call); s == nil {
			return nil, answer, err
		}
		k.shift.Store(s)
	}
	if held := s.inventory.held; call.Behind(held) {
		return nil, bundle.Answer{Ahead: &held}, nil
	}
	s.idle.Reset(k.pace.idleAfter)
	if call.Set != s.set {
		if call.Versions == nil {
			return nil, bundle.Answer{Unknown: true}, nil
		}
		if answer.Lacks = s.stage(call); len(answer.Lacks) > 0 {
			return nil, answer, nil
		}
	}
	if err := s.inventory.advance(s.ctx, call.Held); err != nil {
		s.endIfLost(err)
		return nil, answer, err
	}
	if call.Set != s.set {
		s.enforce(call)
	}
	return s, answer, nil
}
