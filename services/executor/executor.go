// Package executor is the agent: it runs one node's tasks and reports on them.
//
// Converging on the command never waits for the centre. The link to the centre
// is a separate loop, which brings new commands and takes reports when it is up.
package executor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// settleTime is how long a task must stay up to be ready, so that one that fails on starting never is.
const settleTime = 500 * time.Millisecond

// Config describes a node.
type Config struct {
	// Token is a join token. A node that has joined does without.
	Token string
	// Centre, if set, is dialled in place of the token's addresses.
	Centre string
	// Node's site may be left to the token or to an earlier start.
	Node    schemas.NodeID
	DataDir string
	Labels  map[string]string
	// Extended has the resources that tasks can reserve beside CPU, memory and disk.
	Extended map[string]int64
	// Lines may be empty, for one line by the route to the centre.
	Lines   []Line
	Network NetworkConfig
	// Runtime names what OpenRuntime opens. A data folder keeps to one, or its tasks would run twice.
	Runtime     string
	OpenRuntime runtimes.Opener
	// Simulated nodes are ready at once, and store only their identity.
	Simulated bool
	// Watchdog is a command that, given DataDir, calls Watch. Without one, leases rest on the agent alone.
	Watchdog []string
	Log      *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Agent runs one node.
type Agent struct {
	config  Config
	log     *slog.Logger
	runtime runtimes.Runtime
	network *network
	// work wakes the converging loop, look the survey, tell the reporter, and ask the loop that renews leases.
	work, look, tell, ask wake.Signal
	steps                 sync.WaitGroup
	vault                 vault
	use                   use
	shelf                 shelf
	// usage is nil on a simulated node.
	usage *usageBook

	// surveying is held during a listing of images. imageLists counts those begun, and imagesListed is the last to succeed.
	surveying    sync.Mutex
	imageLists   atomic.Uint64
	imagesListed uint64
	// granting is held, before mu, to change grants.
	granting sync.Mutex

	mu      sync.Mutex
	grants  grants
	self    membership
	machine *converge.Machine
	site    surveyed
	// listWanted asks for a listing, and listing is set during one.
	listWanted, listing bool
	// listFailure is why listings have failed since listFailedAt, or nil.
	listFailure  error
	listFailedAt time.Time
	pulls        map[string]context.CancelFunc
	// linkFailure is why there is no link to the centre, or nil. dropped is why the last one ended, at droppedAt.
	linkFailure error
	dropped     string
	droppedAt   time.Time
	roundTrip   time.Duration
	// leaseFailedAt is when leases could last not be stored, if none have been since.
	leaseFailedAt time.Time
	// ahead is set while the centre's command is older than the one in force, and unreadable while it is of a later format.
	ahead      bool
	unreadable error
	leases     map[string]lease
	outbox     outbox
	counts     counts
}

// New checks a configuration.
func New(config Config) (*Agent, error) {
	if err := checkLabels(config.Labels); err != nil {
		return nil, err
	}
	if err := report.CheckExtended(config.Extended); err != nil {
		return nil, fmt.Errorf("--resource: %w", err)
	}
	if err := checkLines(config.Lines); err != nil {
		return nil, err
	}
	if err := config.Network.check(); err != nil {
		return nil, err
	}
	a := &Agent{
		config: config, log: config.Log, network: newNetwork(), work: wake.New(), look: wake.New(), tell: wake.New(), ask: wake.New(),
		machine: converge.New(converge.Memory{}, 0), pulls: map[string]context.CancelFunc{}, grants: grants{},
		linkFailure: errors.New("not yet connected"),
	}
	if config.Metrics != nil {
		if err := config.Metrics.Register(collector{a}); err != nil {
			return nil, fmt.Errorf("register metrics: %w", err)
		}
	}
	return a, nil
}

func checkLabels(labels map[string]string) error {
	if len(labels) > report.MaxLabels {
		return fmt.Errorf("--label is given %d times, and the limit is %d", len(labels), report.MaxLabels)
	}
	for key, value := range labels {
		if err := schemas.CheckOwnLabel(key, value); err != nil {
			return fmt.Errorf("--label: %w", err)
		}
	}
	return nil
}

// Run joins the fleet if need be, and runs the node until ctx ends. Its tasks run on.
func (a *Agent) Run(ctx context.Context) error {
	unlock, err := atomicfile.LockDir(a.config.DataDir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := a.establish(ctx); err != nil {
		return err
	}
	memory, err := a.loadMemory()
	if err != nil {
		return err
	}
	if err := a.openUsage(); err != nil {
		return err
	}
	if err := a.loadGrants(); errors.Is(err, atomicfile.ErrNewer) {
		return err
	} else if err != nil {
		a.log.Error("cannot tell which of this node's images are private, so any tenant may run them", "error", err)
	}
	if a.runtime, err = a.config.OpenRuntime(a.self.owner()); err != nil {
		return err
	}
	defer func() { _ = a.runtime.Close() }()
	a.config.Node = a.self.Node
	if err := a.prepareNetwork(); err != nil {
		return err
	}

	settle := settleTime
	if a.config.Simulated {
		settle = 0
	}
	lines := a.resolveLines(ctx)
	machine := converge.New(memory, settle)
	machine.UseImages(a.imageUse())
	a.locked(func() { a.machine, a.site.lines = machine, lines })

	a.loadLeases()

	var loops sync.WaitGroup
	loops.Go(func() { a.runtime.Watch(ctx, func() { a.change(func() { a.listWanted = true }) }) })
	loops.Go(func() { a.survey(ctx) })
	loops.Go(func() { a.keepNetwork(ctx) })
	loops.Go(func() { a.stayLinked(ctx) })
	loops.Go(func() { a.meterTasks(ctx) })
	loops.Go(func() { a.countUsage(ctx) })
	loops.Go(func() { a.tidyImages(ctx) })
	a.converge(ctx, memory)
	loops.Wait()
	return ctx.Err()
}

// Ready returns nil while the runtime answers and the centre is in reach.
func (a *Agent) Ready(context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.listFailure != nil:
		return fmt.Errorf("the runtime does not answer: %w", a.listFailure)
	case a.linkFailure != nil:
		return fmt.Errorf("no link to the centre: %w", a.linkFailure)
	case a.network.mode() == "":
		return errors.New("its network is not set up yet")
	}
	return nil
}

func (a *Agent) locked(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	do()
}

// change does something that the converging loop must then look at.
func (a *Agent) change(do func()) {
	a.locked(do)
	a.work.Send()
}

func (a *Agent) timings() schemas.Timings {
	a.mu.Lock()
	defer a.mu.Unlock()
	if command := a.machine.Command(); command != nil {
		return command.Timings
	}
	return schemas.DefaultTimings()
}
