package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const watchesPerServer = 8

// openWatches has watchesPerServer of north's beacon at each server.
type openWatches struct {
	users   []*kubeUser
	all     []kubeWatch
	byAgent map[string]int
}

// awaitStreams waits until north's agents carry just so many, and returns how many each does.
func (n *tunnels) awaitStreams(count int) map[string]int {
	n.t.Helper()
	byAgent := map[string]int{}
	n.awaitCluster("north", fmt.Sprint("has ", count, " streams"), func(c schemas.Cluster) bool {
		for _, agent := range c.Agents {
			byAgent[agent.Name] = agent.Streams
		}
		return len(c.Agents) == 2 && byAgent["direct"]+byAgent["proxied"] == count
	})
	return byAgent
}

func (n *tunnels) openWatches() openWatches {
	n.t.Helper()
	n.awaitAgents("north", 2, len(n.servers))
	n.awaitStreams(0)
	var w openWatches
	for server := range n.servers {
		w.users = append(w.users, n.admin(n.north, server))
		for range watchesPerServer {
			watch, err := w.users[server].watch(n.t.Context(), "beacon")
			if err != nil {
				n.t.Fatal(err)
			}
			w.all = append(w.all, watch)
		}
	}
	if w.byAgent = n.awaitStreams(len(w.all)); min(w.byAgent["direct"], w.byAgent["proxied"]) < len(w.all)/6 {
		n.t.Errorf("the agents do not share the load: %v", w.byAgent)
	}
	return w
}

// tell changes the beacon, and gives for each watch, as it comes to know, whether it saw that or has ended.
func (w openWatches) tell(t *testing.T) <-chan bool {
	value, outcomes := rand.Text(), make(chan bool, len(w.all))
	await.NoError(t, "the beacon is changed", func() error { return w.users[1].write(t.Context(), "beacon", value) })
	for _, watch := range w.all {
		go func() { outcomes <- watch.sees(value) }()
	}
	return outcomes
}

// awaitOutcomes waits for so many, and returns how many of those watches are alive.
func awaitOutcomes(t *testing.T, outcomes <-chan bool, count int) (alive int) {
	t.Helper()
	await.True(t, "the watches have had the event, or ended", func() (bool, int) { return len(outcomes) >= count, len(outcomes) })
	for range count {
		if <-outcomes {
			alive++
		}
	}
	return alive
}

// awaitService waits until each user's reads and writes succeed several times in a row, and so by whichever agent.
func awaitService(t *testing.T, fault time.Time, users ...*kubeUser) {
	t.Helper()
	for _, user := range users {
		var since time.Time
		await.NoError(t, user.url+" serves", func() (err error) {
			since = time.Now()
			for i := 0; i < 4 && err == nil; i++ {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				if err = user.write(ctx, "beacon", "serving"); err == nil && i == 3 {
					_, err = user.drain(ctx, http.MethodGet, configMaps+"/beacon", "")
				}
				cancel()
			}
			return err
		})
		t.Logf("%s served again within %.2f s; the target is 5 s", user.url, since.Sub(fault).Seconds())
	}
}

func (n *tunnels) stopAPI() {
	user := n.admin(n.south, 2)
	n.south.StopAPI()
	n.awaitCluster("south", "shows the agent's trouble", func(c schemas.Cluster) bool {
		return len(c.Agents) == 1 && strings.Contains(c.Agents[0].Trouble, "connection refused")
	})
	mustFail(n.t, user.command("get", "pods"), "the agent lone got no answer from its API server")
	n.south.StartAPI(n.t)
	n.awaitAgents("south", 1, 2)
	user.kubectl("get", "pods")
}

func (n *tunnels) killAgent() {
	watches := n.openWatches()
	defer n.proxied.start()
	n.proxied.Kill()
	awaitService(n.t, time.Now(), watches.users...)
	if alive := awaitOutcomes(n.t, watches.tell(n.t), len(watches.all)); alive != watches.byAgent["direct"] {
		n.t.Errorf("%d watches are left of %v", alive, watches.byAgent)
	}
}

// cutAgent leaves the cluster's machine no way to the servers but the proxy.
func (n *tunnels) cutAgent() {
	watches := n.openWatches()
	defer n.north.drop(n.t)
	n.north.drop(n.t, n.servers[0].Address, n.servers[1].Address, n.servers[2].Address)
	awaitService(n.t, time.Now(), watches.users...)
	n.awaitCluster("north", "shows the agent's trouble", func(c schemas.Cluster) bool {
		return !slices.ContainsFunc(c.Agents, func(a schemas.ClusterAgent) bool { return (a.Trouble == "") != (a.Name == "proxied") })
	})
	outcomes, alive := watches.tell(n.t), 0
	await.True(n.t, "the other agent's watches have had the event", func() (bool, int) {
		alive += awaitOutcomes(n.t, outcomes, len(outcomes))
		return alive == watches.byAgent["proxied"], alive
	})
}

// killServer also takes one of the two through which the last server reaches south.
func (n *tunnels) killServer() {
	watches, south := n.openWatches(), []*kubeUser{n.admin(n.south, 1), n.admin(n.south, 2)}
	heal := n.servers[0].suffer("kill")
	n.lastWords = n.servers[0].Output()
	awaitService(n.t, time.Now(), slices.Concat(watches.users[1:], south)...)
	if alive := awaitOutcomes(n.t, watches.tell(n.t), len(watches.all)); alive != 2*watchesPerServer {
		n.t.Errorf("%d watches are left of %d", alive, len(watches.all))
	}
	heal()
	n.awaitWhole()
	n.awaitAgents("north", 2, len(n.servers))
}
