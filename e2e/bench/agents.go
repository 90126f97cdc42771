package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/executor"
)

// agentsVariable holds some agents, and makes this program those.
const agentsVariable = "BENCH_AGENTS"

// agentsOrder asks for real ones on the sim runtime, each with its own key and TLS connection.
type agentsOrder struct {
	Token, Dir   string
	From, To, Of int
}

// fleetSites each get a hundredth of the agents, in order.
const fleetSites = 100

func siteOf(agent, of int) string { return fmt.Sprint("site-", agent*fleetSites/of) }

// counting notes each task that is started.
type counting struct {
	*sim.Runtime
	mu  *sync.Mutex
	got *progress
}

func (c counting) Start(ctx context.Context, task runtimes.Task) (string, error) {
	id, err := c.Runtime.Start(ctx, task)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.got.Tasks, c.got.Last = c.got.Tasks+1, time.Now()
	}
	return id, err
}

// runAgents answers each line of its input with the progress, until that ends.
func runAgents(ctx context.Context) error {
	var order agentsOrder
	if err := json.Unmarshal([]byte(os.Getenv(agentsVariable)), &order); err != nil {
		return err
	}
	debug.SetGCPercent(300) // the time that they take is missing to the centre
	var mu sync.Mutex
	var got progress
	var all []*executor.Agent
	for i := order.From; i < order.To; i++ {
		agent, err := executor.New(executor.Config{
			Token: order.Token, Node: schemas.NodeID{Site: siteOf(i, order.Of), Host: fmt.Sprint("node-", i)}, DataDir: filepath.Join(order.Dir, fmt.Sprint(i)),
			Runtime: sim.Name, Simulated: true, Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
			OpenRuntime: func(runtimes.Owner) (runtimes.Runtime, error) { return counting{sim.New(), &mu, &got}, nil },
		})
		if err != nil {
			return err
		}
		all = append(all, agent)
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			mu.Lock()
			answer := got
			mu.Unlock()
			for _, agent := range all {
				if agent.Ready(ctx) == nil {
					answer.Connected++
				}
			}
			if lines.Text() != "" {
				answer.Bytes = traffic()
			}
			_ = json.NewEncoder(os.Stdout).Encode(answer)
		}
	}()
	group, ctx := errgroup.WithContext(ctx)
	var starting errgroup.Group
	starting.SetLimit(32)
	for _, agent := range all {
		starting.Go(func() error {
			group.Go(func() error { return agent.Run(ctx) })
			for agent.Ready(ctx) != nil && wake.Sleep(ctx, pause) {
			}
			return nil
		})
	}
	_ = starting.Wait() // none fails
	return group.Wait()
}
