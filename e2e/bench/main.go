// Bench measures placement beside kube-scheduler, a large fleet or its dashboard, and prints the tables of the docs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

const zones = 50

type options struct {
	skerry, postgres, rows, profiles string
	nodes, rounds, samples           int
	// share scales the tasks of every row.
	share      float64
	peer, keep bool
	// These are for a fleet.
	idle, offerEvery time.Duration
	events           int
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	if os.Getenv(nodesVariable) != "" {
		return runNodes(ctx)
	}
	if os.Getenv(agentsVariable) != "" {
		return runAgents(ctx)
	}
	if len(args) == 0 || !slices.Contains([]string{"placement", "fleet", "dashboard"}, args[0]) {
		return errors.New("write bench placement, bench fleet or bench dashboard")
	}
	var o options
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	flags.StringVar(&o.skerry, "skerry", "bin/skerry", "the program to measure")
	flags.StringVar(&o.postgres, "postgres", "", "the server's --postgres")
	flags.StringVar(&o.profiles, "profiles", "", "a folder for the server's profiles of each row, which slow it a little")
	flags.BoolVar(&o.keep, "keep", false, "keep the servers' data and logs")
	if args[0] == "dashboard" {
		flags.IntVar(&o.nodes, "nodes", 10_000, "the number of nodes, each with ten tasks")
		flags.DurationVar(&o.idle, "watch", 20*time.Second, "how long the centre is watched for each row")
		flags.DurationVar(&o.offerEvery, "offer-every", 5*time.Second, "the server's --offer-every")
		_ = flags.Parse(args[1:]) // it exits on a mistake
		return benchDashboard(ctx, o, out)
	}
	if args[0] == "fleet" {
		sizes := flags.String("agents", "1000,10000", "the sizes of fleet to measure")
		flags.IntVar(&o.events, "events", 100, "the events in the log at the restart, for each agent")
		flags.DurationVar(&o.idle, "idle", time.Minute, "how long the idle fleet is watched")
		flags.DurationVar(&o.offerEvery, "offer-every", 5*time.Second, "the server's --offer-every")
		_ = flags.Parse(args[1:]) // it exits on a mistake
		return benchFleet(ctx, o, *sizes, out)
	}
	flags.StringVar(&o.rows, "rows", ".", "a pattern for the rows to run")
	flags.IntVar(&o.nodes, "nodes", 5000, "the number of nodes")
	flags.Float64Var(&o.share, "share", 1, "scales the number of tasks")
	flags.IntVar(&o.rounds, "rounds", 3, "Skerry's rounds of each row, each on a new centre")
	flags.IntVar(&o.samples, "samples", 500, "the single tasks that are timed")
	flags.BoolVar(&o.peer, "peer", true, "measure kube-scheduler too")
	_ = flags.Parse(args[1:]) // it exits on a mistake
	return benchPlacement(ctx, o, out)
}

func benchPlacement(ctx context.Context, o options, out io.Writer) error {
	chosen, err := regexp.Compile(o.rows)
	if err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	for _, program := range []string{"etcd", "kube-apiserver", "kube-scheduler"} {
		if _, err := exec.LookPath(program); err != nil && o.peer {
			return errors.New(program + " is not on PATH; install Kubernetes 1.34's servers and etcd, or give -peer=false")
		}
	}

	var results []result
	for _, w := range workloads(o) {
		if !chosen.MatchString(w.name) {
			continue
		}
		r := result{workload: w}
		for round := range w.rounds {
			m, err := measureSkerry(ctx, o, w)
			if err != nil {
				return fmt.Errorf("%s, on Skerry: %w", w.name, err)
			}
			fmt.Fprintf(os.Stderr, "%s, Skerry, round %d: %s\n", w.name, round+1, m)
			r.skerry = append(r.skerry, m)
		}
		// To Kubernetes, pods are the same whichever apps they belong to.
		if i := slices.IndexFunc(results, func(other result) bool { return other.name == w.peerAs }); i >= 0 {
			r.peer = results[i].peer
		} else if o.peer && !w.alone {
			m, err := measureKubernetes(ctx, o, w)
			if err != nil {
				return fmt.Errorf("%s, on Kubernetes: %w", w.name, err)
			}
			fmt.Fprintf(os.Stderr, "%s, Kubernetes: %s\n", w.name, m)
			r.peer = &m
		}
		results = append(results, r)
	}
	report(out, results)
	return nil
}

// until polls, as neither side can tell when it has finished.
func until(ctx context.Context, what string, every time.Duration, done func() (bool, error)) error {
	const patience = 10 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		ok, err := done()
		if ok || errors.Is(err, errExited) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait until %s: %w", what, errors.Join(ctx.Err(), err))
		case <-time.After(every):
		}
	}
}
