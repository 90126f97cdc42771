package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/services/gateway/proxy/http1"
)

const (
	// An endpoint that is unreachable or doubtful is probed often, and a watched one seldom.
	often  = time.Second
	seldom = 2 * time.Second
	// With many of a kind the interval grows, so that each has at least this much of it.
	oftenApart  = 2 * time.Millisecond
	seldomApart = 5 * time.Millisecond
	// mostChecks is how many a second a tenant's pools in use get. Beyond it all their intervals grow alike.
	mostChecks = 500
	// leastProbeTime is how long a probe waits at least, whatever the Route's connect timeout.
	leastProbeTime = 2 * time.Second
	// inUseFor is how long after its last try a pool counts as having traffic.
	inUseFor = time.Minute
)

// probes is the state of an endpoint's probes, which only connect, and of its health checks.
type probes struct {
	// phase is the part of an interval after born at which the first is due, so that they do not all come at once.
	born  time.Duration
	phase float64
	// probed and checked are when the last began, or 0.
	probed, checked   time.Duration
	probing, checking bool
	urgent            bool
}

// crowd is what one tenant's endpoints ask for.
type crowd struct {
	// often counts those that are probed so, and seldom those that are probed or checked though nothing seems amiss or in use.
	often, seldom int
	// checks is how many a second the pools in use would have at their own intervals.
	checks float64
}

func (p *probes) due(last, interval, now time.Duration) bool {
	if last == 0 {
		return now >= p.born+time.Duration(p.phase*float64(interval))
	}
	return now-last >= interval-sweepEvery/2
}

// schedule starts the probe and the check that are due, at the pace that the last sweep's crowd allows, and adds to this one's count.
// It needs the Set's lock.
func (e *endpoint) schedule(now time.Duration, crowd crowd, count *crowd) {
	if e.role == unused {
		return
	}
	p, check := &e.probes, &e.policy().Check
	last, interval := max(p.probed, e.ways[direct].heard.get(), e.ways[relayed].heard.get()), time.Duration(0)
	switch {
	case e.unreachable.Load():
		last = p.probed
		fallthrough
	case e.doubtful.Load():
		count.often++
		interval = max(often, time.Duration(crowd.often)*oftenApart)
	case e.role == watched && check.Interval == 0 && !e.datagrams():
		count.seldom++
		interval = max(seldom, time.Duration(crowd.seldom)*seldomApart)
	}
	if p.urgent || interval != 0 && p.due(last, interval, now) {
		p.urgent = false
		e.startProbe(now, e.firstWay)
	}

	if check.Interval == 0 || e.role == far && e.health.failing == "" {
		return
	}
	if interval = check.Interval; now-e.pool.used.get() > inUseFor {
		count.seldom++
		interval = max(interval, time.Duration(crowd.seldom)*seldomApart)
	} else {
		count.checks += 1 / interval.Seconds()
		interval = time.Duration(float64(interval) * max(1, crowd.checks/mostChecks))
	}
	if !p.checking && p.due(p.checked, interval, now) {
		p.checking, p.checked = true, now
		go func() {
			fault, made := e.check(check)
			e.change(func(h *health) {
				if p.checking = false; made && e.policy().Check.Interval != 0 {
					h.checked(check, fault)
				}
			})
		}()
	}
}

// startProbe needs the Set's lock.
func (e *endpoint) startProbe(now time.Duration, first func() way) {
	if e.probes.probing {
		return
	}
	e.probes.probing, e.probes.probed = true, now
	go func() {
		e.probe(first())
		e.pool.set.mu.Lock()
		defer e.pool.set.mu.Unlock()
		e.probes.probing = false
	}()
}

func (e *endpoint) probe(first way) {
	timeout := max(e.policy().ConnectTimeout, leastProbeTime)
	if e.datagrams() {
		e.reached(e.probeUDP(timeout))
	} else if l, err := e.connect(context.Background(), timeout, first); err == nil {
		_ = l.Close()
	}
}

// check returns what is wrong, or "". It is not made if the relay has no room for it.
func (e *endpoint) check(check *routing.Check) (fault string, made bool) {
	ctx, cancel := context.WithTimeout(context.Background(), check.Timeout)
	defer cancel()
	l, err := e.race(check.Timeout, e.firstWay())
	if err != nil {
		return unreachableFor(err), !errors.Is(err, relay.ErrFull)
	}
	defer func() { _ = l.Close() }()
	if check.Path == "" {
		return "", true
	}
	return e.checkPath(ctx, l, check), true
}

func (e *endpoint) checkPath(ctx context.Context, l *link, check *routing.Check) (fault string) {
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	switch status, err := e.get(ctx, l, check.Path); {
	case err != nil && ctx.Err() != nil:
		return fmt.Sprintf("no answer within %v", check.Timeout)
	case errors.Is(err, http1.ErrMalformed):
		return "the answer is not HTTP"
	case err != nil:
		return "the connection broke"
	case status >= http.StatusBadRequest:
		return fmt.Sprintf("status %d", status)
	}
	return ""
}

func (e *endpoint) get(ctx context.Context, l *link, path string) (status int, err error) {
	terms, host := e.pool.terms.Load(), "localhost"
	if i := slices.IndexFunc(terms.route.Hosts, func(name string) bool { return !strings.HasPrefix(name, "*") }); i >= 0 {
		host = terms.route.Hosts[i]
	}
	const agent = "skerry-health-check"
	if terms.pool.HTTP2 {
		client, err := speakHTTP2(l.Conn)
		if err != nil {
			return 0, err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+path, nil)
		if err != nil {
			return 0, err
		}
		request.Header.Set("User-Agent", agent)
		response, err := client.RoundTrip(request)
		if err != nil {
			return 0, err
		}
		_ = response.Body.Close()
		return response.StatusCode, nil
	}
	conn := http1.NewConn(l.Conn)
	conn.Begin(http.MethodGet, path, host)
	conn.Add("User-Agent", agent)
	conn.Add("Connection", "close")
	_, err = conn.Send(0, nil)
	for err == nil && status < http.StatusOK {
		status, _, err = conn.ReadHead(http.Header{})
	}
	return status, err
}
