package converge_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/schemas"
)

func startAddressed(t *testing.T, template schemas.Template) *node {
	n := start(t, template)
	n.order(func(c *schemas.Command) { c.Tasks[0].Address = netip.MustParseAddr("10.88.0.1") })
	return n
}

func (n *node) serves(count int) {
	n.t.Helper()
	if addresses, known := n.Serving(n.now); len(addresses) != count || !known {
		n.t.Fatalf("Serving() = %v, %t; want %d", addresses, known, count)
	}
}

func TestATaskLeavesTheNamesBeforeItIsStopped(t *testing.T) {
	n := startAddressed(t, schemas.Template{})
	if _, known := n.Serving(n.now); known {
		t.Error("it knows what is ready before any listing")
	}
	n.run(time.Second).serves(1)
	n.task.Unlinked = true
	n.Observe(n.BeginListing(n.now), []converge.Seen{*n.task}, n.now)
	n.serves(0)
	n.task.Unlinked = false
	n.run(time.Second).expect("start main, stop main, start main", "running ready, running unhealthy, restarting unhealthy, running ready unhealthy")
	n.serves(1)
	n.order(func(c *schemas.Command) { c.Tasks = nil })
	n.serves(0)
}

func TestAKeptTaskIsNotReportedStoppedWhileItHasAHolder(t *testing.T) {
	n := startAddressed(t, schemas.Template{})
	n.run(time.Second).expect("start main", "running ready")
	n.task.Held = true
	n.order(keep)
	n.run(time.Second).expect("stop main", "stopping")
	n.Observe(n.BeginListing(n.now), []converge.Seen{*n.task}, n.now)
	steps := n.Next(n.now)
	if len(steps.Removes) != 1 || !steps.Removes[0].Release {
		t.Fatalf("the steps are %+v", steps)
	}
	n.take(steps)
	n.task.Held = false
	n.run(time.Second).expect("", "stopped")
}

func TestWaitingForTheSitesNetworkEarnsNoBackOff(t *testing.T) {
	n := startAddressed(t, schemas.Template{})
	for attempt := range 20 {
		n.Observe(n.BeginListing(n.now), nil, n.now)
		if steps := n.Next(n.now); len(steps.Starts) != 1 {
			t.Fatalf("attempt %d has the steps %+v", attempt, steps)
		}
		n.Started("t", converge.StartResult{Error: "waiting", Early: true}, n.now)
		n.now = n.now.Add(time.Second / 2)
	}
	n.lists("blocked: waiting")
	n.run(beat).expect("start main", "blocked start-failed, running ready")
}
