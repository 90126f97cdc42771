package tunnel_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

// news is a stream that sends a line for each that it is given.
func news(lines <-chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for http.NewResponseController(w).Flush() == nil {
			select {
			case line := <-lines:
				_, _ = fmt.Fprintln(w, line)
			case <-r.Context().Done():
				return
			}
		}
	}
}

func TestACutLinkKeepsItsStreamsWhileReadsGoToAnotherAgent(t *testing.T) {
	t.Parallel()
	c, lines := servertest.Start(t, servertest.Defaults(t)), make(chan string)
	kubeconfig, _ := recorder(t, "one", map[string]http.HandlerFunc{"/news": news(lines)})
	join, link := c.ClusterToken("north"), newLine(t, c.Server.URL)
	tunnelOnly(c, by(link.URL, join), kubeconfig, 1)
	admin := newUser(t, c, "north", c.Server.Admin.Token)
	stream := admin.watch("/news")
	tunnelOnly(c, join, kubeconfig, 2)

	link.cut.Lock()
	mend := sync.OnceFunc(link.cut.Unlock)
	defer mend()
	lines <- "said during the cut"
	for range 4 {
		admin.expect(http.StatusOK, "/api", http.MethodGet, "/api")
	}
	if mend(); !stream.Scan() || stream.Text() != "said during the cut" {
		t.Errorf("the stream gives %q, %v", stream.Text(), stream.Err())
	}
}

func TestAnAgentWithoutItsAPIServerSaysSoAndIsPassedOver(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	var served [2]atomic.Int32
	counting := func(i int) map[string]http.HandlerFunc {
		return map[string]http.HandlerFunc{"/count": func(http.ResponseWriter, *http.Request) { served[i].Add(1) }}
	}
	first, lost := recorder(t, "one", counting(0))
	second, last := recorder(t, "one", counting(1))
	join := c.ClusterToken("north")
	agents := []*servertest.ClusterAgent{tunnelOnly(c, join, first, 1), tunnelOnly(c, join, second, 2)}
	admin := newUser(t, c, "north", c.Server.Admin.Token)
	ask := func() {
		for range 10 {
			admin.expect(http.StatusOK, "", http.MethodGet, "/count")
		}
	}
	if ask(); served[0].Load() != 5 || served[1].Load() != 5 {
		t.Errorf("the agents served %d and %d", served[0].Load(), served[1].Load())
	}
	lost.Close()
	ask()
	c.AwaitCluster("north", "has one agent in trouble", func(cluster schemas.Cluster) bool {
		return cluster.Agents[0].Trouble != "" && cluster.Agents[1].Trouble == ""
	})
	last.Close()
	admin.expect(http.StatusServiceUnavailable, "no answer from its API server", http.MethodGet, "/count")
	for _, a := range agents {
		a.Stop()
	}
	c.AwaitCluster("north", "has no agents", func(cluster schemas.Cluster) bool { return len(cluster.Agents) == 0 })
	admin.expect(http.StatusServiceUnavailable, "no agent of the cluster north is connected", http.MethodPost, "/count")
}

func TestAServerThatNoAgentReachesGoesThroughAnother(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	near := servertest.Start(t, config)
	config.DataDir, config.Join = t.TempDir(), near.Token(schemas.TokenRequest{Role: schemas.RoleServer}).Token
	second := servertest.Start(t, config)
	config.DataDir, config.Advertise = t.TempDir(), []string{"https://127.0.0.1:1"}
	far, lines := servertest.Start(t, config), make(chan string, 1)
	kubeconfig, _ := recorder(t, "one", map[string]http.HandlerFunc{"/news": news(lines)})
	tunnelOnly(far, near.ClusterToken("north"), kubeconfig, 1)

	admin := newUser(t, far, "north", near.Server.Admin.Token)
	admin.expect(http.StatusOK, `"Impersonate-Group":["skerry:role:admin"]`, http.MethodPost, "/api/v1/x%2Fy")
	admin.expect(http.StatusOK, `"URI":"/api/v1/x%2Fy?a=b"`, http.MethodGet, "/api/v1/x%2Fy?a=b")
	stream := admin.watch("/news")
	if lines <- "by way of the other"; !stream.Scan() || stream.Text() != "by way of the other" {
		t.Errorf("the stream gives %q, %v", stream.Text(), stream.Err())
	}
	_, err := far.SwitchCluster(t.Context(), "north", "")
	servertest.Refused(t, err, "still has 1 agent connected")

	far.AwaitCluster("north", "has links to two servers", func(cluster schemas.Cluster) bool { return len(cluster.Agents) == 1 && cluster.Agents[0].Servers == 2 })
	second.Stop()
	for range 4 {
		if status, body := admin.ask(http.MethodPost, "/api", "a body"); status != http.StatusOK {
			t.Errorf("without the second server, a write gives %d %s", status, body)
		}
	}
}

func TestANameStaysWithItsClusterUntilAnOperatorSwitchesIt(t *testing.T) {
	t.Parallel()
	c, ctx := servertest.Start(t, servertest.Defaults(t)), t.Context()
	old, _ := recorder(t, "old", nil)
	rebuilt, _ := recorder(t, "rebuilt", nil)
	join := c.ClusterToken("north")
	refused := func(token, kubeconfig, why string) {
		t.Helper()
		servertest.Refused(t, <-c.StartClusterAgent(server.ClusterAgent{Token: token, Kubeconfig: kubeconfig, TunnelOnly: true}).Ended, why)
	}
	first := tunnelOnly(c, join, old, 1)
	refused(c.ClusterToken("south"), old, "attached already, as north")
	refused(c.JoinToken(""), old, "--role cluster")

	// Neither the old agents' going nor a restart is enough.
	first.Stop()
	c.Stop()
	c = servertest.Start(t, c.Config)
	refused(join, rebuilt, "skerry cluster switch north --to rebuilt")
	c.AwaitCluster("north", "shows who was refused", func(cluster schemas.Cluster) bool {
		return cluster.UID == "old" && slices.ContainsFunc(cluster.Refused, func(a schemas.ClusterAgent) bool { return a.UID == "rebuilt" })
	})
	if _, err := c.As(schemas.RoleOperator, "").SwitchCluster(ctx, "north", ""); err != nil {
		t.Fatal(err)
	}
	refused(join, old, "belongs to a different cluster")
	tunnelOnly(c, join, rebuilt, 1)

	if _, err := c.Delete(ctx, "clusters", "", "north"); err != nil {
		t.Fatal(err)
	}
	c.AwaitMetric("skerry_tunnel_links 0")
	refused(join, rebuilt, "was revoked")
}
