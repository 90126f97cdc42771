package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestARequestThatDidNotArriveIsRetriedWhateverItsMethodOrSize(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		for _, body := range []string{"small", strings.Repeat("large", 100_000)} {
			tasks := []*task{newTask(t, "away/live", nil)}
			for _, name := range "abcde" {
				tasks = append(tasks, deadTask(t, "home/"+string(name)))
			}
			require.True(t, serve("", tasks...).post(body).body == "live"+body)
		}
	})
}

func crash(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

func TestARequestThatMayHaveArrivedIsRetriedOnlyIfIdempotentAndSmall(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		other := newTask(t, "away/b", nil)
		g := serve("outlierDetection: {consecutiveErrors: 0}", newTask(t, "home/a", crash), other)
		require.Equal(t, 502, g.post("once").status)
		require.Equal(t, 502, g.send(request("PUT", "http://web.test/", unsized(strings.Repeat("x", 64<<10+1)))).status)
		require.Zero(t, other.asked.Load())

		require.Equal(t, "b", g.get("/").body)
		most := strings.Repeat("x", 64<<10)
		require.True(t, g.send(request("PUT", "http://web.test/", strings.NewReader(most))).body == "b"+most)
		require.True(t, g.send(request("PUT", "http://web.test/", unsized(most))).body == "b"+most)
	})
}

func TestASmallResponseThatBreaksOffIsRetried(t *testing.T) {
	t.Parallel()
	for _, start := range []string{"HTTP/1.1 200 OK\r\nStale: 1\r\nCont", "HTTP/1.1 200 OK\r\nStale: 1\r\nContent-Length: 9\r\n\r\npart"} {
		a := web(t, "", scripted(t, "home/a", start), newTask(t, "away/b", nil)).get("/")
		require.Equal(t, "b", a.body)
		require.Empty(t, a.header["Stale"])
	}
}

func TestAConnectionThatTheTaskClosesAsItIsUsedCostsNoRequest(t *testing.T) {
	t.Parallel()
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na"
	g := web(t, "", scripted(t, "home/a", ok, ""), newTask(t, "away/b", nil))
	require.Equal(t, map[string]int{"a": 300}, g.tally(300), "more than the budget has, and all at the nearest task")
	require.Empty(t, g.report().Down)
}

func TestListedStatusesAreRetriedWithinTheAttempts(t *testing.T) {
	t.Parallel()
	bad, calm := newTask(t, "home/a", status(503)), ", outlierDetection: {consecutiveErrors: 0}"
	g := web(t, "retries: {statuses: [503], attempts: 2}"+calm, bad, newTask(t, "away/b", nil))
	require.Equal(t, "b", g.get("/").body)
	require.Equal(t, 503, g.post("").status)
	g.tasks("web", bad)
	bad.asked.Store(0)
	a := g.get("/")
	require.Equal(t, []any{503, "", int64(3)}, []any{a.status, a.body, bad.asked.Load()}, "the last answer is the task's own")

	g = web(t, "retries: {attempts: 0}", newTask(t, "home/a", crash), newTask(t, "away/b", nil))
	require.Equal(t, 502, g.get("/").status)
}

func TestTheBudgetBoundsRetries(t *testing.T) {
	t.Parallel()
	bad := newTask(t, "home/a", status(503))
	g := web(t, "retries: {statuses: [503], attempts: 10, budgetPercent: 10}", bad)
	began := time.Now()
	for range 500 {
		require.Equal(t, 503, g.get("/").status)
	}
	retries := float64(bad.asked.Load() - 500)
	require.GreaterOrEqual(t, retries, 100+49.0)
	require.LessOrEqual(t, retries, 100+50+10*time.Since(began).Seconds()+1)
}

func TestASlowAnswerTimesOut(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		g := serve("timeouts: {response: 50ms}", newTask(t, "home/a", hang(nil)))
		require.Equal(t, "the app did not answer in time\n", g.get("/").body)
		require.Equal(t, 504, g.send(request("POST", "http://web.test/", unsized("data"))).status)
	})
}

func TestAfterATimeoutTheNextTryIsInAnotherSite(t *testing.T) {
	t.Parallel()
	a, b := newTask(t, "home/a", hang(nil)), newTask(t, "home/b", hang(nil))
	g := web(t, "retries: {perTryTimeout: 1s}", a, b, newTask(t, "away/c", nil))
	require.Equal(t, "c", g.get("/").body)
	require.EqualValues(t, 1, a.asked.Load()+b.asked.Load())
}

func TestAQuietResponseIsEnded(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		g := serve("timeouts: {idle: 200ms}", newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}))
		require.Error(t, g.get("/").err)
		require.Equal(t, "nothing was sent for too long", g.logged(1)[0].Error)
	})
}

func TestAClientThatDoesNotReadIsDropped(t *testing.T) {
	t.Parallel()
	g := web(t, "timeouts: {idle: 200ms}", newTask(t, "home/a", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 64<<10))
		}
	}))
	_, _ = io.WriteString(dial(t, "tcp", g.plain), "GET / HTTP/1.1\r\nHost: web.test\r\n\r\n")
	require.Equal(t, "nothing was sent for too long", g.logged(1)[0].Error)
}

func TestTheRateLimitOutlivesOtherChanges(t *testing.T) {
	t.Parallel()
	const limit = "rateLimit: {requestsPerSecond: 1, burst: 3}"
	g := web(t, limit, newTask(t, "home/a", nil))
	began, passed := time.Now(), 0
	for i := range 20 {
		g.route("acme/web", fmt.Sprintf("{hosts: [web.test, h%d.test], backends: [{app: web}], %s}", i, limit))
		if a := g.get("/"); a.status == 200 {
			passed++
		} else {
			require.Equal(t, []any{429, "1"}, []any{a.status, a.header.Get("Retry-After")})
		}
	}
	require.GreaterOrEqual(t, passed, 3)
	require.LessOrEqual(t, passed, 3+int(time.Since(began).Seconds()))
}

func TestTheCircuitBreakerRefusesWhatIsBeyondIt(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	k := newTask(t, "home/a", hang(release))
	g := web(t, "circuitBreaker: {maxRequests: 2}", k)
	first, second := later(func() answer { return g.get("/") }), later(func() answer { return g.get("/") })
	k.awaitAsked(t, 2)
	require.Equal(t, "the app has too many requests under way; try again later\n", g.get("/").body)
	close(release)
	require.Equal(t, []string{"late", "late"}, []string{(<-first).body, (<-second).body})
	g.logged(3)
	require.Equal(t, 200, g.get("/").status)
}
