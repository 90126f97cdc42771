// Package js_test runs the examples in JavaScript against a real centre.
package js_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type script struct {
	t           *testing.T
	out, errors output
	kill        func()
}

func run(t *testing.T, token string, args ...string) *script {
	s, command := &script{t: t}, exec.Command("node", args...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), "SKERRY_TOKEN="+token), &s.out, &s.errors
	require.NoError(t, command.Start())
	s.kill = sync.OnceFunc(func() { _, _ = command.Process.Kill(), command.Wait() })
	t.Cleanup(s.kill)
	return s
}

func (s *script) await(text string) {
	s.t.Helper()
	await.True(s.t, "the script says "+text, func() (bool, string) {
		all := s.out.String() + s.errors.String()
		return strings.Contains(all, text), all
	})
}

// awaitEvent looks only at the events. The consumer reports a restart before it stores its position.
func (s *script) awaitEvent(text string) {
	s.t.Helper()
	await.True(s.t, "the script prints an event with "+text, func() (bool, string) {
		return strings.Contains(s.out.String(), text), s.out.String() + s.errors.String()
	})
}

// configMaps has the names in the events that it has printed, which must all be one tenant's.
func (s *script) configMaps(tenant string) (names []string) {
	for line := range strings.Lines(s.out.String()) {
		var event schemas.CloudEvent
		require.NoError(s.t, json.Unmarshal([]byte(line), &event))
		if require.Equal(s.t, tenant, event.Data.Tenant); event.Type == "skerry.configmap.applied" {
			names = append(names, event.Data.Name)
		}
	}
	return names
}

func start(t *testing.T) *servertest.Centre {
	need.Programs(t, "node")
	if exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)").Run() != nil {
		need.Missing(t, "Node 20 or later")
	}
	if _, err := os.Stat("../../node_modules/@nats-io/jetstream"); err != nil {
		need.Missing(t, "the packages that `make node_modules` installs")
	}
	t.Parallel()
	return servertest.Start(t, servertest.Defaults(t))
}

func TestTheConsumerResumesAndActsOncePerEvent(t *testing.T) {
	c := start(t)
	for _, how := range []string{"ordered", "durable", "sse"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			tenant, places := how, []string{filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")}
			if how == "durable" {
				places = []string{"first", "second"}
			}
			configure := func(name string) {
				c.Put("{apiVersion: skerry/v1, kind: ConfigMap, metadata: {namespace: " + tenant + ", name: " + name + "}, spec: {data: {a: b}}}")
			}
			token := c.Token(schemas.TokenRequest{Role: schemas.RoleDeployer, Tenant: tenant})
			_, err := c.Apply(t.Context(), servertest.Manifests(t, tenant+"/web", "replicas: 0"))
			require.NoError(t, err)
			configure("a")
			// An event's position is stored by the time that the next, its restart, is printed.
			first := run(t, token.Token, "consumer.js", how, places[0], "web")
			first.awaitEvent("revision 2")
			first.kill()
			require.Equal(t, []string{"a"}, first.configMaps(tenant))

			configure("b")
			if how != "durable" { // which would wait for the acks of what the first had pulled
				resumed := run(t, token.Token, "consumer.js", how, places[0], "web")
				resumed.awaitEvent("revision 3")
				resumed.kill()
				require.Equal(t, []string{"b"}, resumed.configMaps(tenant))
			}

			afresh := run(t, token.Token, "consumer.js", how, places[1], "web")
			afresh.awaitEvent("revision 3")
			afresh.await("restarted web before: revision 2")
			app, err := c.App(t.Context(), tenant, "web")
			require.NoError(t, err)
			require.Equal(t, 3, app.Revision)

			_, err = c.RevokeToken(t.Context(), token.ID)
			require.NoError(t, err)
			afresh.await(map[bool]string{true: "was revoked", false: "Authorization Violation"}[how == "sse"])
			afresh.kill()
			require.Equal(t, []string{"a", "b"}, afresh.configMaps(tenant))
		})
	}
}

func TestTheAgentCarriesAnAppThroughItsLife(t *testing.T) {
	c := start(t)
	token, file := c.JoinToken("harbour"), filepath.Join(t.TempDir(), "node.json")
	agent := run(t, token, "agent.js", "dock.one", file)
	t.Cleanup(func() { t.Log(agent.errors.String()) })
	c.AwaitNode("harbour/dock.one", schemas.NodeReady)
	before := c.Deploy("web", "replicas: 2, ports: [{name: http, containerPort: 80}]")
	require.Equal(t, "dock.one", before[0].Node)

	agent.kill()
	agent = run(t, token, "agent.js", "dock.one", file)
	after := c.Deploy("web", "replicas: 2, env: {NEW: revision}")
	for _, task := range before {
		agent.await("stopped " + task.ID)
		require.False(t, slices.ContainsFunc(after, func(other schemas.Task) bool { return other.ID == task.ID }))
	}
	_, err := c.Delete(t.Context(), "apps", schemas.DefaultTenant, "web")
	require.NoError(t, err)
	await.True(t, "the tasks have ended", func() (bool, []schemas.Task) {
		tasks, err := c.Tasks(t.Context(), client.TaskFilter{})
		return err == nil && len(tasks) == 0, tasks
	})
	require.Empty(t, agent.errors.String())

	mispinned, err := identity.ParseToken(token)
	require.NoError(t, err)
	mispinned.Pin = strings.Repeat("A", len(mispinned.Pin))
	run(t, mispinned.String(), "agent.js", "other", file+"2").await("is not the centre that issued the token")
}
