package proxy

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// maxFreeTries bounds the tries that do not count as attempts: those at a task that was thought to be well, and refused the connection.
const maxFreeTries = 16

// attempts decides whether a request, connection or flow gets another try.
type attempts struct {
	search        upstream.Search
	counted, free int
	// renewed is set once it has been repeated for a stale connection, which does not count either.
	renewed bool
}

// again is for a try that failed with err, or with an answer if that is nil.
func (a *attempts) again(r *route, try *upstream.Try, err error) bool {
	a.search.Failed(try, err)
	refused := errors.Is(err, upstream.ErrUnreachable) && !upstream.Unanswered(err) && !try.LastResort
	if refused && r.Policy.Retries > 0 && a.free < maxFreeTries {
		a.free++
	} else {
		a.counted++
	}
	return a.counted <= r.Policy.Retries
}

// forward passes the request on, and its response back.
func (x *exchange) forward() {
	if err := x.readBody(); err != nil {
		x.fail(err)
		return
	}
	if x.body != nil {
		defer func() { x.entry.Received = x.body.close(x.w, x.r.ProtoMajor == 1) }()
	}
	x.prepareHeader()
	x.to.route.budget.earn(x.to.route.Policy.RetryBudgetPercent)

	var tries attempts
	try, err := x.next(&tries)
	for fresh := false; try != nil; {
		x.to.route.begun(&x.entry, try)
		c := &call{exchange: x, try: try, spare: x.repeatable() && tries.counted < x.to.route.Policy.Retries}
		if err = c.send(fresh); err == nil {
			if try, fresh = x.afterStatus(&tries, c), false; try != nil {
				continue
			}
			if err = c.respond(); err == nil {
				return
			}
		}
		err = c.explain(err)
		c.end(false)
		try, fresh = x.afterFailure(&tries, c, err)
	}
	x.fail(err)
}

func (x *exchange) next(tries *attempts) (*upstream.Try, error) {
	return x.proxy.next(x.r.Context(), &tries.search, &x.to, func(v *view) target {
		to, _ := x.match(v, v.table.Host(x.entry.Host))
		return to
	})
}

// repeatable reports whether the request may be sent again though it has arrived.
func (x *exchange) repeatable() bool {
	switch x.r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return x.to.route.Policy.Retries > 0
	}
	return false
}

// afterStatus ends a call whose status the Route retries, and returns the next try. If there is none, the client is to get that response.
func (x *exchange) afterStatus(tries *attempts, c *call) *upstream.Try {
	r := x.to.route
	if !slices.Contains(r.Policy.RetryStatuses, c.status) || !x.repeatable() || x.overdue() || !tries.again(r, c.try, nil) || !r.budget.spend() {
		return nil
	}
	// Rewinding cuts off the body's reader, and so must be the last thing that can say no.
	try, err := x.next(tries)
	if err != nil {
		return nil
	}
	if x.body != nil && !x.body.rewind() {
		try.End(false)
		return nil
	}
	c.judgeStatus()
	c.end(c.discard())
	clear(x.w.Header())
	return try
}

// afterFailure returns the try that follows a failed call, if there is to be one, and whether it needs a new connection.
func (x *exchange) afterFailure(tries *attempts, c *call, err error) (next *upstream.Try, fresh bool) {
	r := x.to.route
	if errors.Is(err, errClientBody) || x.r.Context().Err() != nil || errors.Is(err, upstream.ErrStopped) || errors.Is(err, upstream.ErrIdle) {
		return nil, false
	}
	timeout, dead := errors.Is(err, upstream.ErrTimeout), errors.Is(err, upstream.ErrSilent) || errors.Is(err, upstream.ErrFailing)
	// A task that closes an idle connection just as it is used is not at fault.
	arrived, stale := c.sent && !errors.Is(err, upstream.ErrNotSent), c.stale && !timeout && !dead
	// Nor is one that may not speak HTTP/2, which any client can have it sent by calling its request gRPC.
	foreign := c.grpc && !c.try.WantsHTTP2() && c.status == 0
	if arrived && !stale && !foreign {
		c.try.Judge(false)
	}
	switch {
	case arrived && !x.repeatable(), x.overdue(), x.body != nil && !x.body.rewind():
		return nil, false
	case stale && !tries.renewed:
		tries.renewed, fresh = true, true
	case !tries.again(r, c.try, err):
		return nil, false
	// The budget is there to spare tasks that are struggling. It does not hold back the requests of one that is dead.
	case arrived && !dead && !r.budget.spend() && (timeout || !c.try.Dead(x.r.Context())):
		return nil, false
	}
	clear(x.w.Header())
	next, _ = x.next(tries)
	return next, fresh
}

// patience is how long a try may wait for the head of a response from now on, or 0 for ever. The request must be complete.
func (x *exchange) patience(policy *routing.Policy) time.Duration {
	if policy.ResponseTimeout == 0 {
		return policy.PerTryTimeout
	}
	left := max(policy.ResponseTimeout-time.Since(x.completed()), time.Nanosecond)
	return min(left, cmp.Or(policy.PerTryTimeout, left))
}

func (x *exchange) completed() time.Time {
	if x.body != nil {
		return x.body.completed()
	}
	return x.complete
}

func (x *exchange) overdue() bool {
	limit, since := x.to.route.Policy.ResponseTimeout, x.completed()
	return limit != 0 && !since.IsZero() && time.Since(since) >= limit
}
