package proxy_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

func (g *gateway) awaitFree(k *task) {
	g.t.Helper()
	await.True(g.t, k.Task+" is free", func() (bool, []string) { busy := g.report().Busy; return !slices.Contains(busy, k.Task), busy })
}

func TestNoRequestFailsOverARollout(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		old := newTask(t, "home/t", nil)
		g := serve("retries: {attempts: 0}", old)
		l := startLoad(8, func() answer { return g.post("data") })
		for i := range 10 {
			l.more(t, 30)
			next := newTask(t, fmt.Sprint("home/t", i), nil)
			g.tasks("web", next)
			g.awaitFree(old)
			old.kill()
			old = next
		}
		l.succeed(t)
	})
}

func TestNoRequestFailsWhenARouteGetsAnotherBackend(t *testing.T) {
	t.Parallel()
	k := newTask(t, "home/a", nil)
	g := web(t, "", k)
	l := startLoad(8, func() answer { return g.post("data") })
	for i := range 30 {
		app := fmt.Sprint("v", i)
		g.update(routingtest.WithTasks(routingtest.WithRoute(t, g.config, "acme/web", "{hosts: [web.test], backends: [{app: "+app+"}]}"), app, k.Endpoint))
		l.more(t, 10)
	}
	l.succeed(t)
}

func TestATaskThatHasLeftIsBusyUntilItsRequestsEndAndItsConnectionsClose(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		release := make(chan struct{})
		old := newTask(t, "home/old", func(w http.ResponseWriter, r *http.Request) {
			if r.Method == "POST" {
				hang(release)(w, r)
			}
		})
		g := serve("", old)
		done := later(func() answer { return g.post("data") })
		old.awaitAsked(t, 1)
		require.Equal(t, 200, g.get("/").status)

		g.tasks("web", newTask(t, "home/new", nil))
		require.Equal(t, map[string]int{"new": 5}, g.tally(5))
		require.Equal(t, []string{"old"}, g.report().Busy)

		changes := g.changes.Load()
		close(release)
		require.Equal(t, "late", (<-done).body)
		await.True(t, "a change is told", func() (bool, int64) { return g.changes.Load() > changes, changes })
		g.awaitFree(old)
		await.True(t, "its connections are closed", func() (bool, int64) { return old.open.Load() == 0, old.open.Load() })
	})
}

func TestAChangeElsewhereKeepsConnectionsAndVerdicts(t *testing.T) {
	t.Parallel()
	live, dead := newTask(t, "away/live", nil), deadTask(t, "home/dead")
	g := web(t, "", live, dead)
	g.tally(1)
	g.logged(1)
	g.route("acme/other", "{hosts: [other.test], backends: [{app: other}]}")
	g.route("acme/web", "{hosts: [web.test], backends: [{app: web}], timeouts: {idle: 1m}}")
	live.Doubtful = true
	g.tasks("web", live, dead, newTask(t, "zone/more", nil))
	require.Len(t, g.report().Down, 1)
	g.tasks("web", live, dead)
	g.tally(1)
	require.EqualValues(t, 1, live.used.Load())
}

func TestNoIdempotentRequestFailsWhenTasksAreKilled(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		tasks := []*task{newTask(t, "home/a", nil), newTask(t, "home/b", nil), newTask(t, "home/c", nil), newTask(t, "away/d", nil)}
		g := serve("", tasks...)
		l := startLoad(16, func() answer { return g.get("/") })
		for _, k := range tasks[:3] {
			l.more(t, 100)
			k.kill()
		}
		l.more(t, 100)
		l.succeed(t)
		g.awaitDown("a", "b", "c")
	})
}

func TestTheBudgetDoesNotHoldBackTheRequestsOfAKilledTask(t *testing.T) {
	t.Parallel()
	const many = 250
	doomed := newTask(t, "home/a", hang(nil))
	g := web(t, "", doomed, newTask(t, "away/b", nil))
	var answers []<-chan answer
	for range many {
		answers = append(answers, later(func() answer { return g.get("/") }))
	}
	doomed.awaitAsked(t, many)
	doomed.kill()
	for _, a := range answers {
		require.Equal(t, "b", (<-a).body)
	}
}

func TestATaskThatComesBackGetsItsTrafficBack(t *testing.T) {
	t.Parallel()
	k := newTask(t, "home/a", nil)
	g := web(t, "", k, newTask(t, "away/b", nil))
	k.kill()
	require.Equal(t, "b", g.post("").body)
	g.awaitDown("a")
	newTaskAt(t, "home/a", k.Line.String(), nil)
	g.awaitDown()
	require.Equal(t, "a", g.post("").body)
}
