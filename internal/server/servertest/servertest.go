// Package servertest runs a real centre inside a test, with agents on the simulated runtime.
package servertest

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/registry"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/executor"
)

// Centre is a server, and a client that is its admin.
type Centre struct {
	*client.Client
	Server *server.Server
	Config server.Config
	// Stop may be called more than once.
	Stop func()
	t    testing.TB
}

// Logger writes to the test's output.
func Logger(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// Defaults is a whole centre without Postgres, whose timeouts no test runs into by chance.
func Defaults(t testing.TB) server.Config {
	t.Helper()
	return server.Config{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", Postgres: server.NoPostgres, Services: server.AllServices(),
		OfferEvery: 100 * time.Millisecond, SilentAfter: time.Minute, LostAfter: time.Minute, Registries: registry.Nowhere, Log: Logger(t),
	}
}

// Start returns once the server is ready. Centre.Config starts it again, on the same address.
func Start(t testing.TB, config server.Config) *Centre {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	s, err := server.Start(ctx, config)
	if err != nil {
		cancel()
		t.Fatal(err)
	}
	c := &Centre{Server: s, Config: config, t: t, Stop: sync.OnceFunc(func() {
		cancel()
		if err := s.Wait(); err != nil {
			t.Errorf("the server failed: %v", err)
		}
	})}
	t.Cleanup(c.Stop)
	c.Config.Listen = strings.TrimPrefix(s.URL, "https://")
	await.NoError(t, "the server is ready", func() error { return s.Ready(ctx) })
	if s.Admin.Server != "" {
		if c.Client, err = client.New(s.Admin); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(c.Close)
	}
	return c
}

// Token makes one.
func (c *Centre) Token(request schemas.TokenRequest) schemas.Token {
	c.t.Helper()
	token, err := c.CreateToken(c.t.Context(), request)
	if err != nil {
		c.t.Fatal(err)
	}
	return token
}

// JoinToken admits nodes of one site or, with site empty, of any.
func (c *Centre) JoinToken(site string) string {
	c.t.Helper()
	return c.Token(schemas.TokenRequest{Role: schemas.RoleNode, Site: site}).Token
}

// With returns the centre as the holder of a token sees it.
func (c *Centre) With(token string) *Centre {
	c.t.Helper()
	other, config := *c, c.Server.Admin
	config.Token = token
	var err error
	if other.Client, err = client.New(config); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(other.Close)
	return &other
}

// As is With a new token.
func (c *Centre) As(role, tenant string) *Centre {
	c.t.Helper()
	return c.With(c.Token(schemas.TokenRequest{Role: role, Tenant: tenant}).Token)
}

// Node is a simulated machine, which outlasts its agents.
type Node struct {
	Machine *sim.Runtime
	Config  executor.Config
	Agent   *executor.Agent
	// Stop stops the agent, and may be called more than once.
	Stop func()
}

// NewNode returns a node whose agent has not started.
func (c *Centre) NewNode(name string) *Node {
	c.t.Helper()
	id, _ := schemas.ParseNodeID(name)
	n := &Node{Machine: sim.New()}
	n.Config = executor.Config{
		Token: c.JoinToken(id.Site), Node: id, DataDir: c.t.TempDir(), Runtime: "sim", Log: Logger(c.t),
		OpenRuntime: func(runtimes.Owner) (runtimes.Runtime, error) { return n.Machine, nil },
	}
	return n
}

// AwaitRunning waits until the machine has just so many containers, all running.
func (n *Node) AwaitRunning(t testing.TB, count int) []runtimes.Container {
	t.Helper()
	return await.True(t, "the containers run", func() (bool, []runtimes.Container) {
		list, _ := n.Machine.List(t.Context())
		return len(list) == count && !slices.ContainsFunc(list, func(c runtimes.Container) bool { return c.Phase != runtimes.Running }), list
	})
}

// Start starts an agent. The channel gets the error that it ends with.
func (n *Node) Start(t testing.TB) <-chan error {
	t.Helper()
	agent, err := executor.New(n.Config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { ended <- agent.Run(ctx) })
	n.Agent, n.Stop = agent, func() { cancel(); running.Wait() }
	t.Cleanup(n.Stop)
	return ended
}

// Join returns a node that is ready.
func (c *Centre) Join(name string) *Node {
	c.t.Helper()
	n := c.NewNode(name)
	n.Start(c.t)
	c.AwaitNode(name, schemas.NodeReady)
	return n
}

// AwaitNode waits until SITE/HOST is in a state.
func (c *Centre) AwaitNode(name string, state schemas.NodeState) {
	c.t.Helper()
	await.True(c.t, name+" is "+string(state), func() (bool, []schemas.Node) {
		nodes, _ := c.Nodes(c.t.Context(), "")
		return slices.ContainsFunc(nodes, func(n schemas.Node) bool { return n.Site+"/"+n.Name == name && n.State == state }), nodes
	})
}

// Read reads manifests in YAML.
func Read(t testing.TB, text string) []schemas.Manifest {
	t.Helper()
	var set manifest.Set
	set.Read("test", strings.NewReader(text))
	manifests, err := set.Manifests()
	if err != nil {
		t.Fatal(err)
	}
	return manifests
}

func split(app string) (tenant, name string) {
	if tenant, name, ok := strings.Cut(app, "/"); ok {
		return tenant, name
	}
	return schemas.DefaultTenant, app
}

// Manifests is the app NAME or TENANT/NAME, from the inside of a spec in YAML.
func Manifests(t testing.TB, app, spec string) []schemas.Manifest {
	t.Helper()
	tenant, name := split(app)
	return Read(t, fmt.Sprintf("{apiVersion: skerry/v1, kind: App, metadata: {namespace: %s, name: %s}, spec: {image: x, %s}}", tenant, name, spec))
}

// Put applies manifests in YAML.
func (c *Centre) Put(text string) {
	c.t.Helper()
	if _, err := c.Apply(c.t.Context(), Read(c.t, text)); err != nil {
		c.t.Fatal(err)
	}
}

// Deploy applies an app, and returns its tasks once it has converged.
func (c *Centre) Deploy(app, spec string) []schemas.Task {
	c.t.Helper()
	if _, err := c.Apply(c.t.Context(), Manifests(c.t, app, spec)); err != nil {
		c.t.Fatal(err)
	}
	tenant, name := split(app)
	await.True(c.t, app+" has converged", func() (bool, schemas.App) {
		progress, _ := c.App(c.t.Context(), tenant, name)
		return progress.Converged, progress
	})
	tasks, err := c.Tasks(c.t.Context(), client.TaskFilter{Tenant: tenant, App: name})
	if err != nil {
		c.t.Fatal(err)
	}
	return tasks
}

// Refused fails the test unless err says something.
func Refused(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

// History is the events so far.
func (c *Centre) History(filter client.EventFilter) []schemas.CloudEvent {
	c.t.Helper()
	var events []schemas.CloudEvent
	for event, err := range c.Events(c.t.Context(), filter) {
		if err != nil {
			c.t.Fatal(err)
		}
		events = append(events, event)
	}
	return events
}

// Plain makes a request by plain HTTP, and returns the status and the body.
func (c *Centre) Plain(method, path, token, body string) (int, string) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, "http://"+c.Config.Listen+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	if request.Close = true; token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, _ := io.ReadAll(response.Body) // what is cut short fails the test's own check
	return response.StatusCode, string(answer)
}

// AwaitMetric waits until /metrics has a line.
func (c *Centre) AwaitMetric(line string) {
	c.t.Helper()
	await.True(c.t, "the metrics have "+line, func() (bool, []string) {
		_, text := c.Plain(http.MethodGet, "/metrics", "", "")
		lines := slices.DeleteFunc(strings.Split(text, "\n"), func(l string) bool { return !strings.HasPrefix(l, "skerry_") })
		return slices.Contains(lines, line), lines
	})
}
