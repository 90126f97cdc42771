// Package agent is the tunnel's end in a cluster. It dials out to each of the centre's servers, and passes their requests
// on to its Kubernetes API as the users that they name. Its own credentials go nowhere else.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/version"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

// Config is what an agent needs.
type Config struct {
	Token string
	// Name is the machine's or the Pod's by default.
	Name    string
	Cluster *kube.Client
	// Routes has all that the centre may ask for but the Kubernetes API, and Load what the cluster holds. Both are nil for one that only tunnels.
	Routes http.Handler
	Load   func() *schemas.ClusterLoad
	Log    *slog.Logger
}

// Agent does nothing until Run.
type Agent struct {
	config   Config
	token    identity.Token
	self     schemas.ClusterAgent
	upstream http.RoundTripper
	health   atomic.Pointer[schemas.ClusterHealth]
	streams  atomic.Int64
	// recheck wakes the loop that looks at the cluster, and redial the one that dials.
	recheck, redial wake.Signal
	// bound is closed by awaitBindings.
	bound chan struct{}

	mu sync.Mutex
	// links has those that are open, and servers is as one of them last said.
	links   map[*session]bool
	servers []link.Server
	dials   map[string]*dialling
	// welcomed is set once it has had a link, and complaint is the trouble that was logged last.
	welcomed  bool
	complaint string
}

// New checks a config.
func New(config Config) (_ *Agent, err error) {
	a := &Agent{config: config, recheck: wake.New(), redial: wake.New(), bound: make(chan struct{}), links: map[*session]bool{}, dials: map[string]*dialling{}}
	if a.token, err = identity.ParseToken(config.Token); err != nil {
		return nil, fmt.Errorf("--join: %w", err)
	}
	host, _ := os.Hostname()
	a.self = schemas.ClusterAgent{Name: cmp.Or(config.Name, host), Instance: rand.Text(), Version: version.String(), TunnelOnly: config.Routes == nil}
	a.health.Store(&schemas.ClusterHealth{Trouble: "it has not reached its API server yet"})
	a.upstream, err = upstreamOf(config.Cluster)
	return a, err
}

// Run serves until ctx ends. It fails if the centre or the cluster will not have it, but waits for either while that is out of reach.
func (a *Agent) Run(ctx context.Context) error {
	err := a.identify(ctx)
	if err == nil {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return a.keepChecking(ctx) })
		group.Go(func() error { return a.stayLinked(ctx, group) })
		err = group.Wait()
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Ready returns nil while it can serve.
func (a *Agent) Ready(context.Context) error {
	if trouble := a.health.Load().Trouble; trouble != "" {
		return errors.New(trouble)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.linked()) == 0 {
		return errors.New("it has no link to the centre")
	}
	return nil
}
