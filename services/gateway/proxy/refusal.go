package proxy

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// refusal is why the gateway has no task's answer to give.
type refusal int

const (
	badRequest refusal = iota
	noRoute
	misdirected
	tooLong
	rateLimited
	overloaded
	relayFull
	noTask
	unreachable
	brokenAnswer
	timedOut
	stopping
	refusalCount
)

// gRPC's status codes.
const (
	grpcDeadlineExceeded  = 4
	grpcResourceExhausted = 8
	grpcUnimplemented     = 12
	grpcInternal          = 13
	grpcUnavailable       = 14
)

// statusClientGone is logged for a request whose client did not wait, as nginx does.
const statusClientGone = 499

// refusals has all that a client is told. Each text is fit for a grpc-message as it is.
var refusals = [refusalCount]struct {
	reason       string
	status, grpc int
	text         string
}{
	badRequest:   {"bad_request", http.StatusBadRequest, grpcInternal, "the request is malformed or incomplete, or asks for a tunnel"},
	noRoute:      {"no_route", http.StatusNotFound, grpcUnimplemented, "no route matches this host and path"},
	misdirected:  {"misdirected", http.StatusMisdirectedRequest, grpcUnavailable, "this connection was made for another host; make a new one"},
	tooLong:      {"too_long", http.StatusRequestHeaderFieldsTooLarge, grpcResourceExhausted, "the path or headers are too long to match against the rules of this host"},
	rateLimited:  {"rate_limit", http.StatusTooManyRequests, grpcResourceExhausted, "too many requests; try again later"},
	overloaded:   {"circuit_breaker", http.StatusServiceUnavailable, grpcUnavailable, "the app has too many requests under way; try again later"},
	relayFull:    {"relay_full", http.StatusServiceUnavailable, grpcUnavailable, "the way to the app has too many connections; try again later"},
	noTask:       {"no_task", http.StatusServiceUnavailable, grpcUnavailable, "the app has no ready task"},
	unreachable:  {"unreachable", http.StatusBadGateway, grpcUnavailable, "the app cannot be reached"},
	brokenAnswer: {"broken", http.StatusBadGateway, grpcUnavailable, "the app's answer broke off, or was not HTTP"},
	timedOut:     {"timeout", http.StatusGatewayTimeout, grpcDeadlineExceeded, "the app did not answer in time"},
	stopping:     {"stopping", http.StatusServiceUnavailable, grpcUnavailable, "the gateway is stopping"},
}

// refusalFor takes the error of the last try, or of the search for a first.
func refusalFor(err error) refusal {
	switch {
	case errors.Is(err, errClientBody):
		return badRequest
	case errors.Is(err, upstream.ErrNoEndpoint):
		return noTask
	case errors.Is(err, upstream.ErrOverloaded):
		return overloaded
	case errors.Is(err, relay.ErrFull):
		return relayFull
	case errors.Is(err, upstream.ErrStopped):
		return stopping
	case errors.Is(err, upstream.ErrTimeout), errors.Is(err, upstream.ErrIdle):
		return timedOut
	case errors.Is(err, upstream.ErrUnreachable), errors.Is(err, upstream.ErrSilent), errors.Is(err, upstream.ErrFailing):
		return unreachable
	}
	return brokenAnswer
}

// refuse tells the client why, and the log also of err, which may be nil.
func (x *exchange) refuse(why refusal, err error) {
	x.proxy.refused(x.to.route, &x.entry, why, err)
	if !x.grpc {
		x.answer(refusals[why].status, refusals[why].text+"\n")
		return
	}
	header := x.w.Header()
	header.Set("Content-Type", "application/grpc")
	header.Set("Grpc-Status", strconv.Itoa(refusals[why].grpc))
	header.Set("Grpc-Message", refusals[why].text)
	x.writeHead(http.StatusOK)
	x.entry.Status = refusals[why].status
}

// fail ends an exchange that has sent the client nothing yet.
func (x *exchange) fail(err error) {
	clear(x.w.Header())
	if errors.Is(err, context.Canceled) && x.r.Context().Err() != nil {
		x.entry.Status, x.entry.Error, x.broken = statusClientGone, "the client has gone", true
		return
	}
	x.refuse(refusalFor(err), err)
}
