package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/registry"
	"github.com/skerry-edge/skerry/internal/runtimes/choose"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/executor"
)

const (
	maxDevNodes = 10_000
	// joinsAtOnce keeps thousands of agents from timing out on each other's handshakes.
	joinsAtOnce = 64
	cleanGrace  = 2 * time.Second
)

// DevConfig describes a whole fleet in one process.
type DevConfig struct {
	Config
	// Runtime is one that package choose knows.
	Runtime      string
	Sites, Nodes int
	// Watchdog is as in executor.Config.
	Watchdog []string
}

// Dev is a running fleet.
type Dev struct {
	*Server
	// Runtime is the one in use.
	Runtime string
}

// StartDev starts a centre and its agents. It is ready once they all are.
func StartDev(ctx context.Context, config DevConfig) (*Dev, error) {
	switch {
	case config.Sites < 1:
		return nil, fmt.Errorf("--sites is %d; use at least 1", config.Sites)
	case config.Nodes < 0 || config.Nodes > maxDevNodes:
		return nil, fmt.Errorf("--nodes is %d; use from 0 to %d", config.Nodes, maxDevNodes)
	}
	runtime, err := choose.Resolve(ctx, config.Runtime)
	if err != nil {
		return nil, err
	}
	config.Services, config.JoinTokenFile = AllServices(), filepath.Join(config.DataDir, "join-token")
	if config.Registries == registry.Remote {
		config.Registries = registry.Anywhere
	}
	var joined atomic.Bool
	s, err := start(ctx, config.Config, func() error {
		if !joined.Load() {
			return errors.New("waiting for the nodes")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	d := &Dev{Server: s, Runtime: runtime}
	s.group.Go(func() error {
		err := d.startAgents(s.running, config)
		joined.Store(err == nil)
		return err
	})
	return d, nil
}

func nodesDir(dataDir string) string { return filepath.Join(dataDir, "nodes") }

func (d *Dev) startAgents(ctx context.Context, config DevConfig) error {
	token, err := os.ReadFile(config.JoinTokenFile)
	if err != nil {
		return err
	}
	for d.life.Load().ready(ctx) != nil {
		if !wake.Sleep(ctx, readyPoll) {
			return ctx.Err()
		}
	}
	var warning sync.Once
	network := executor.NetworkConfig{LAN: "127.0.0.1", Trial: func(reason string) {
		warning.Do(func() {
			config.Log.Warn("tasks are not isolated, and have no addresses or names of their own", "reason", reason)
		})
	}}
	var starting errgroup.Group
	starting.SetLimit(joinsAtOnce)
	for i := range config.Nodes {
		id := schemas.NodeID{Site: fmt.Sprintf("site-%d", i%config.Sites+1), Host: fmt.Sprintf("node-%d", i+1)}
		dir := filepath.Join(nodesDir(config.DataDir), id.Site+"."+id.Host)
		agent, err := executor.New(executor.Config{
			Token: string(token), Centre: d.URL, Node: id, DataDir: dir, Network: network,
			Runtime: d.Runtime, OpenRuntime: choose.Opener(d.Runtime, dir), Simulated: d.Runtime == choose.Sim, Watchdog: config.Watchdog, Log: config.Log,
		})
		if err != nil {
			return err
		}
		starting.Go(func() error {
			d.group.Go(func() error { return agent.Run(ctx) })
			return d.awaitNode(ctx, id, agent)
		})
	}
	return starting.Wait()
}

// awaitNode waits for the agent as well, as after a restart the log still calls its node ready.
func (d *Dev) awaitNode(ctx context.Context, id schemas.NodeID, agent *executor.Agent) error {
	for agent.Ready(ctx) != nil {
		if !wake.Sleep(ctx, readyPoll) {
			return ctx.Err()
		}
	}
	return d.life.Load().view.Until(ctx, func(s *state.State) bool {
		node := s.LiveNode(id)
		return node != nil && node.State == schemas.NodeReady
	})
}

// CleanDev removes the tasks and the network that a stopped dev left, and then its data. It returns how many there were.
func CleanDev(ctx context.Context, dataDir string) (int, error) {
	if _, err := os.Stat(filepath.Join(dataDir, "join-token")); err != nil {
		return 0, fmt.Errorf("%s is not the data folder of a skerry dev; give the same --data-dir as to that", dataDir)
	}
	unlock, err := atomicfile.LockDir(dataDir)
	if err != nil {
		return 0, err
	}
	defer unlock()
	nodes, _ := os.ReadDir(nodesDir(dataDir)) // there may have been none
	var removed atomic.Int64
	var cleaning errgroup.Group
	cleaning.SetLimit(joinsAtOnce)
	for _, node := range nodes {
		cleaning.Go(func() error {
			gone, err := executor.Reset(ctx, filepath.Join(nodesDir(dataDir), node.Name()), cleanGrace, choose.Opener)
			if removed.Add(int64(gone.Tasks)); len(gone.Volumes) > 0 {
				slog.Warn("the node's volumes keep their data; to delete it, run docker volume rm "+strings.Join(gone.Volumes, " "), "node", gone.Node)
			}
			return err
		})
	}
	if err := cleaning.Wait(); err != nil {
		return int(removed.Load()), err
	}
	// The folder may be one that holds other things too.
	for _, name := range []string{"nodes", singleDir, markFile, "archive", "postgres", identity.KeyFile, "ca.crt", "config.yaml", "join-token", gatewayDir, gatewayTokenFile, "lock"} {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dataDir, name)))
	}
	_ = os.Remove(filepath.Join(dataDir, gitDir)) // it is empty, unless it is somebody else's
	_ = os.Remove(dataDir)
	return int(removed.Load()), err
}
