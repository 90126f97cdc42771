package proxy_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

const quickCheck = "healthCheck: {path: /health, interval: 100ms, timeout: 30s, unhealthyThreshold: 1, healthyThreshold: 1}"

// ailing is a task whose health check fails while sick is set.
type ailing struct {
	*task
	sick    atomic.Bool
	checked atomic.Int64
}

func newAiling(t *testing.T, id string) *ailing {
	a := &ailing{}
	a.task = newTask(t, id, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/health" {
			if a.checked.Add(1); a.sick.Load() {
				w.WriteHeader(503)
			}
		}
		_, _ = io.WriteString(w, id)
	})
	return a
}

func (g *gateway) trips(trips map[string]time.Duration) {
	next := routingtest.Next(g.config)
	next.Latency = &routing.Latency{Sites: map[string]map[string]time.Duration{"home": trips}}
	g.update(next)
}

func TestACanaryGetsItsShareWhileItHasATask(t *testing.T) {
	t.Parallel()
	g := start(t)
	g.route("acme/web", "{hosts: [web.test], backends: [{app: web, weight: 90}, {app: canary, weight: 10}]}")
	g.tasks("web", newTask(t, "home/a", nil), newTask(t, "home/b", nil))
	g.tasks("canary", newTask(t, "away/new", nil))
	require.InDelta(t, 300, g.tally(3000)["new"], 100) // six standard deviations

	g.tasks("canary", deadTask(t, "away/dead"))
	require.Len(t, g.tally(100), 2)
	g.tasks("canary")
	require.Len(t, g.tally(100), 2)
}

func TestTrafficGoesToTheNearestSiteThatIsWell(t *testing.T) {
	t.Parallel()
	home, near, far := newAiling(t, "home/a"), newAiling(t, "near/b"), newAiling(t, "far/c")
	g := web(t, quickCheck, home.task, near.task, far.task)
	g.trips(map[string]time.Duration{"near": 10 * time.Millisecond, "far": 90 * time.Millisecond})
	require.Equal(t, map[string]int{"home/a": 20}, g.tally(20))
	require.Equal(t, []string{"acme/web"}, g.Local())

	home.sick.Store(true)
	require.Equal(t, []routing.Down{{Pool: "acme/web/web", Task: "a", Reason: "its health check fails: status 503"}}, g.awaitDown("a"))
	require.Equal(t, map[string]int{"near/b": 20}, g.tally(20))
	require.Empty(t, g.Local())

	g.trips(map[string]time.Duration{"near": 90 * time.Millisecond, "far": 10 * time.Millisecond})
	require.Equal(t, map[string]int{"far/c": 20}, g.tally(20))

	near.sick.Store(true)
	far.sick.Store(true)
	g.awaitDown("a", "b", "c")
	require.Equal(t, map[string]int{"home/a": 20}, g.tally(20), "with all down it tries anyway")

	g.route("acme/web", webRoute)
	require.Empty(t, g.report().Down, "the verdicts go with the check")
}

func TestATaskThatSpeaksOnlyHTTP2IsCheckedSo(t *testing.T) {
	t.Parallel()
	g := start(t)
	g.route("acme/web", "{hosts: ['*.web.test', web.test], backends: [{app: web, protocol: HTTP2}], "+quickCheck+"}")
	g.tasks("web", newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && r.Host == "web.test" && r.URL.Path == "/health" {
			w.WriteHeader(418)
		}
	}))
	require.Equal(t, "its health check fails: status 418", g.awaitDown("a")[0].Reason)
}

func TestOnlyTheTierInUseAndTheNextAreChecked(t *testing.T) {
	t.Parallel()
	home, near, far := newAiling(t, "home/a"), newAiling(t, "near/b"), newAiling(t, "far/c")
	g := web(t, quickCheck)
	g.trips(map[string]time.Duration{"near": 10 * time.Millisecond, "far": 90 * time.Millisecond})
	g.tasks("web", home.task, near.task, far.task)
	home.awaitAsked(t, 3)
	near.awaitAsked(t, 3)
	require.Zero(t, far.checked.Load())
	home.sick.Store(true)
	far.awaitAsked(t, 1)
}

func TestABusyTaskGetsLess(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	slow := newTask(t, "home/slow", hang(release))
	g := web(t, "", slow)
	later(func() answer { return g.get("/") })
	slow.awaitAsked(t, 1)
	g.tasks("web", slow, newTask(t, "home/quick", nil))
	// The last answer may be on its way while the gateway still counts it.
	for i := range 20 {
		require.Equal(t, "quick", g.get("/").body)
		g.logged(i + 1)
	}
}

func TestAStandbyKeepsTheTrafficUntilThePrimaryHasBeenWellForATime(t *testing.T) {
	t.Parallel()
	primary, standby, other := newAiling(t, "main/a"), newAiling(t, "home/b"), newAiling(t, "other/c")
	const route = "{hosts: [web.test], backends: [{app: web}], " + quickCheck + ", failover: {primary: [main], standby: [home], failbackAfter: "
	g := start(t)
	g.route("acme/web", route+"1h}}")
	g.tasks("web", primary.task, standby.task, other.task)
	require.Equal(t, map[string]int{"main/a": 10}, g.tally(10))

	primary.sick.Store(true)
	g.awaitDown("a")
	require.Equal(t, map[string]int{"home/b": 10}, g.tally(10))
	primary.sick.Store(false)
	g.awaitDown()
	require.Equal(t, map[string]int{"home/b": 10}, g.tally(10))
	require.Equal(t, []string{"acme/web"}, g.report().Standby)

	g.route("acme/web", route+"300ms}}")
	await.True(t, "the primary has it back", func() (bool, []string) { on := g.report().Standby; return len(on) == 0, on })
	require.Equal(t, map[string]int{"main/a": 10}, g.tally(10))

	g.tasks("web", other.task)
	require.Equal(t, 503, g.get("/").status, "a site in neither list gets nothing")
}

func TestAStandbyDoesNotRetryWhatAPrimaryHasAnswered(t *testing.T) {
	t.Parallel()
	standby := newTask(t, "home/b", nil)
	g := web(t, "retries: {statuses: [503]}, failover: {primary: [main]}", newTask(t, "main/a", status(503)), standby)
	require.Equal(t, 503, g.get("/").status)
	require.Zero(t, standby.asked.Load())
}

func TestWithoutTrafficOrACheckTheOwnSiteIsStillKnown(t *testing.T) {
	t.Parallel()
	g := web(t, "", deadTask(t, "home/a"))
	require.Equal(t, "it cannot be connected to", g.awaitDown("a")[0].Reason)
	require.Empty(t, g.Local())
}

func TestADoubtfulTaskKeepsItsTrafficWhileItCanBeReached(t *testing.T) {
	t.Parallel()
	live, dead := newTask(t, "away/live", nil), deadTask(t, "away/dead")
	live.Doubtful, dead.Doubtful = true, true
	g := web(t, "", live, dead)
	g.awaitDown("dead")
	require.Equal(t, map[string]int{"live": 10}, g.tally(10))
}

func TestATaskThatKeepsFailingIsEjectedForATimeButNotAllAre(t *testing.T) {
	t.Parallel()
	a, b, good := newTask(t, "home/a", status(500)), newTask(t, "home/b", status(500)), newTask(t, "home/good", nil)
	g := web(t, "outlierDetection: {consecutiveErrors: 3, ejectFor: 1h}", a, b, good)
	for range 200 {
		g.get("/")
	}
	require.Len(t, g.report().Down, 1, "half of three")
	require.LessOrEqual(t, min(a.asked.Load(), b.asked.Load()), int64(4))

	g = web(t, "outlierDetection: {consecutiveErrors: 1, ejectFor: 200ms}", a, newTask(t, "away/good", nil))
	require.Equal(t, 500, g.get("/").status)
	await.True(t, "it is out", func() (bool, int) { got := g.get("/").status; return got == 200, got })
	await.True(t, "it is back", func() (bool, int) { got := g.get("/").status; return got == 500, got })
}
