package executor

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/nodenet"
	"github.com/skerry-edge/skerry/internal/nodenet/mesh"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	modeFile    = "mode.json"
	modeVersion = 1

	probeTimeout = time.Minute
	decideRetry  = 2 * time.Second
)

var errEngineDown = errors.New("the engine does not answer")

// NetworkConfig says how a node connects its tasks.
type NetworkConfig struct {
	// Mode is shared, or else routed or empty, which give way to what the runtime can do.
	Mode schemas.NetworkMode
	// LAN is an address or an interface, or empty for the address on the route to the centre.
	LAN     string
	Routers []mesh.Router
	// Trial, if set, has a node that cannot isolate run its tasks all the same, and is told why in place of the log.
	Trial func(reason string)
}

// NetworkStatus is the mode that an agent last decided on.
type NetworkStatus struct {
	Mode   schemas.NetworkMode `json:"mode,omitempty"`
	Reason string              `json:"reason,omitempty"`
}

type storedMode struct {
	NetworkStatus
	// InKernel is set from before the node first changes the kernel until that is undone.
	InKernel bool `json:"inKernel,omitempty"`
	// Routed is how the node described itself when it was last routed.
	Routed *schemas.NodeNetwork `json:"routed,omitempty"`
}

// network is a node's part in its site's network. Until it is routed, it has no links.
type network struct {
	// owner, dir and log are set before the agent's loops start.
	owner, dir string
	log        *slog.Logger
	// decided is closed once status is set, for good.
	decided chan struct{}
	status  NetworkStatus
	// stalledAt is when deciding last failed, for the one listing that is under way.
	stalledAt time.Time
	// closed is the last plan's, for the loop that enforces.
	closed []string
	// changed wakes the loop that enforces, and fetch the one that fetches.
	changed, fetch wake.Signal
	view           atomic.Pointer[view]

	// using is held for reading while open is used, and for writing to replace it.
	using sync.RWMutex
	open  *routed
	// sweeping is held, before using, to detach what has no task. started has when each task's start ended, or is zero during it.
	sweeping sync.Mutex
	started  map[string]time.Time

	// mu comes after all the agent's other locks.
	mu sync.Mutex
	// offered is the last view that was fetched or loaded, and wanted the last one of commandLog.
	offered, wanted *view
	commandLog      string
	// enforced is in the firewall. news is closed and replaced after each attempt.
	enforced *view
	news     chan struct{}
	// The first trouble is that of opening or enforcing, and the second that of repairing.
	troubles    [2]error
	description *schemas.NodeNetwork
	peers       *schemas.Peers
	// serving is nil until the containers have been listed. withdrawnAt is when it last lost an address.
	serving     []netip.Addr
	withdrawnAt time.Time
}

func newNetwork() *network {
	return &network{decided: make(chan struct{}), changed: wake.New(), fetch: wake.New(), news: make(chan struct{}), started: map[string]time.Time{}}
}

func networkOwner(self membership) string {
	sum := self.owner().Digest()
	return hex.EncodeToString(sum[:4])
}

func (n *network) locked(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

// mode is empty until it has been decided.
func (n *network) mode() schemas.NetworkMode {
	select {
	case <-n.decided:
		return n.status.Mode
	default:
		return ""
	}
}

func (c NetworkConfig) check() error {
	switch {
	case c.Mode != "" && c.Mode != schemas.NetworkRouted && c.Mode != schemas.NetworkShared:
		return fmt.Errorf("--network is %q; use routed or shared", c.Mode)
	case c.Mode == schemas.NetworkShared && len(c.Routers) > 0:
		return errors.New("--router has no use with --network shared, whose tasks have no addresses to announce; leave one of them out")
	}
	if err := mesh.CheckRouters(c.Routers); err != nil {
		return fmt.Errorf("--router: %w", err)
	}
	return checkLAN(c.LAN)
}

// prepareNetwork goes before the agent's loops.
func (a *Agent) prepareNetwork() (err error) {
	n := a.network
	n.owner, n.log = networkOwner(a.self), a.log
	if n.dir, err = filepath.Abs(a.config.DataDir); err != nil {
		return err
	}
	routable, ok := a.runtime.(runtimes.Routable)
	if !ok {
		return nil
	}
	routable.UseNetwork(n)
	return n.loadView(a.self.Node)
}

// decideMode does so once. After a failure that may pass, the node is in trouble, and the next listing tries again.
func (a *Agent) decideMode(ctx context.Context) {
	n := a.network
	if n.mode() != "" || time.Since(n.stalledAt) < decideRetry {
		return
	}
	status, err := a.findMode(ctx)
	if errors.Is(err, errEngineDown) {
		return // listings fail too, and say so
	}
	stored, _, _ := atomicfile.Load[storedMode](filepath.Join(n.dir, modeFile), modeVersion) // it is written afresh
	store := func() {
		if stored.NetworkStatus = status; !a.config.Simulated {
			_ = atomicfile.Save(filepath.Join(n.dir, modeFile), modeVersion, stored) // a full disk must not keep the tasks down
		}
	}
	if status.Mode == schemas.NetworkRouted {
		stored.InKernel = true
		store()
		if err = a.openNetwork(ctx, a.networkSetting(ctx, nil)); err == nil {
			stored.Routed = n.open.describe()
		}
	}
	if err != nil && a.config.Network.Trial == nil {
		// One that was routed says so still, or its peers would drop their routes to its tasks.
		description := cmp.Or(stored.Routed, &schemas.NodeNetwork{Mode: schemas.NetworkUnable, Reason: message(err)})
		n.locked(func() { n.description = description })
		n.stalledAt, status = time.Now(), NetworkStatus{description.Mode, message(fmt.Errorf("it is not set up yet: %w", err))}
		store()
		a.networkTrouble(0, err)
		return
	} else if err != nil {
		status = a.cannotIsolate(err)
	}
	if status.Mode == schemas.NetworkShared && stored.InKernel && nodenet.Present(n.owner) {
		if err := resetNetwork(n.owner, n.dir); err != nil {
			a.log.Warn("cannot remove the routed network that this node had", "error", err)
		} else {
			stored = storedMode{}
		}
	}
	switch store(); status.Mode {
	case schemas.NetworkUnable:
		a.log.Warn("this node cannot isolate tasks, and takes only those with hostNetwork", "reason", status.Reason)
	case schemas.NetworkTrial:
		a.config.Network.Trial(status.Reason)
	}
	if status.Mode != schemas.NetworkRouted {
		n.locked(func() {
			n.description, n.troubles = &schemas.NodeNetwork{Mode: status.Mode, Reason: status.Reason}, [2]error{}
		})
	}
	n.status = status
	close(n.decided)
	a.look.Send()
}

// findMode changes nothing in the kernel.
func (a *Agent) findMode(ctx context.Context) (NetworkStatus, error) {
	n, config := a.network, a.config.Network
	routable, ok := a.runtime.(runtimes.Routable)
	switch {
	case config.Mode == schemas.NetworkShared:
		return NetworkStatus{schemas.NetworkShared, "its agent has --network shared"}, nil
	case a.config.Runtime == sim.Name:
		return NetworkStatus{Mode: schemas.NetworkSimulated}, nil
	case !ok:
		status := NetworkStatus{schemas.NetworkShared, "its tasks are processes of the machine; only the docker runtime isolates"}
		if config.Trial != nil {
			status.Mode = schemas.NetworkTrial
		}
		return status, nil
	}
	if err := nodenet.Check(); err != nil {
		return a.cannotIsolate(err), nil
	}
	if nodenet.Present(n.owner) {
		return NetworkStatus{Mode: schemas.NetworkRouted}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := routable.CheckHolders(ctx, n.dir)
	if err == nil {
		return NetworkStatus{Mode: schemas.NetworkRouted}, nil
	}
	if !errors.Is(err, runtimes.ErrApart) {
		if _, down := a.runtime.Info(ctx); down != nil {
			err = errEngineDown
		}
		return NetworkStatus{}, err
	}
	return a.cannotIsolate(err), nil
}

func (a *Agent) cannotIsolate(cause error) NetworkStatus {
	if a.config.Network.Trial != nil {
		return NetworkStatus{schemas.NetworkTrial, message(cause)}
	}
	const otherwise = ". To do without isolation, give the agent --network shared"
	return NetworkStatus{schemas.NetworkUnable, report.Text(cause.Error(), report.MaxTextBytes-len(otherwise)) + otherwise}
}

// describe adds the network to a node's description. It reports false until the mode is decided, or that has failed.
func (n *network) describe(resource *schemas.Resource) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if resource.Network = n.description; n.description != nil && n.description.Mode == schemas.NetworkRouted {
		resource.MaxTaskPorts = 0
	}
	if err := cmp.Or(n.troubles[:]...); err != nil {
		resource.Trouble = message(fmt.Errorf("its network's rules cannot be installed: %w", err))
	}
	return n.mode() != "" || n.troubles[0] != nil
}
