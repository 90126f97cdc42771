package executor

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// execAllowance is added to the timeout of a command, for the engine to start it.
	execAllowance       = time.Second
	maxProbeAnswerBytes = 64 << 10
)

// failure is what a container did wrong, as against an error of the runtime. It never holds anything that the container said.
type failure string

func (f failure) Error() string { return string(f) }

func (a *Agent) check(ctx context.Context, step converge.Check) {
	var err error
	if pretender, ok := a.runtime.(runtimes.Pretender); !ok {
		err = a.probe(ctx, step)
	} else if !pretender.Passes(step.Container, string(step.Kind)) {
		err = failure("the simulation has it fail")
	}
	if ctx.Err() != nil {
		return
	}
	_, failed := errors.AsType[failure](err)
	a.change(func() {
		// The next listing tells of an exit.
		if errors.Is(err, runtimes.ErrNotRunning) || errors.Is(err, runtimes.ErrNoContainer) {
			a.listWanted = true
		}
		a.machine.Checked(step, converge.CheckResult{Failure: message(err), Inconclusive: err != nil && !failed}, time.Now())
	})
}

func (a *Agent) probe(ctx context.Context, step converge.Check) error {
	timeout := step.Timeout
	if len(step.Action.Exec) > 0 {
		words, err := runtimes.Expand(step.Action.Exec, runtimes.Pairs(step.Env))
		if err != nil {
			return err
		}
		step.Action.Exec, timeout = words, timeout+execAllowance
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := a.act(limited, step.Container, step.Action)
	if deadline, _ := limited.Deadline(); err == nil || time.Now().Before(deadline) {
		return err
	}
	// Each probe goes through the runtime, which may be what is slow.
	limited, cancel = context.WithTimeout(ctx, execAllowance)
	defer cancel()
	if _, _ = a.runtime.Part(limited, step.Container, ""); limited.Err() != nil {
		return errors.New("the runtime does not answer")
	}
	return failure("no answer within " + step.Timeout.String())
}

// act carries out a probe or a hook.
func (a *Agent) act(ctx context.Context, container string, action converge.Action) error {
	if len(action.Exec) > 0 {
		code, err := a.runtime.Exec(ctx, container, runtimes.Exec{Command: action.Exec})
		if err == nil && code != 0 {
			return failure(fmt.Sprintf("%.80s exited with code %d", action.Exec[0], code))
		}
		return err
	}
	if action.Port == 0 {
		wake.Sleep(ctx, time.Duration(action.SleepSeconds)*time.Second)
		return nil
	}
	dial := a.runtime.Dial
	if networked, ok := a.runtime.(runtimes.Networked); ok {
		dial = networked.DialAddress
	}
	conn, err := dial(ctx, container, action.Port)
	if errors.Is(err, runtimes.ErrNotItsPort) {
		// The task is on the node's network, where it may listen on a port that it does not declare.
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort("localhost", strconv.Itoa(action.Port)))
	}
	if _, reached := errors.AsType[*net.OpError](err); reached {
		return failure(fmt.Sprintf("port %d: %s", action.Port, cause(err, "no connection")))
	}
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if action.HTTP == nil {
		return nil
	}
	return get(ctx, conn, action.HTTP, action.Port)
}

// cause is the system's word for a network error, without the addresses, which differ each time.
func cause(err error, otherwise string) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	return otherwise
}

func get(ctx context.Context, conn net.Conn, action *schemas.HTTPAction, port int) error {
	target, err := url.ParseRequestURI("/" + strings.TrimPrefix(action.Path, "/"))
	if err != nil {
		target = &url.URL{Path: action.Path}
	}
	target.Scheme, target.Host = strings.ToLower(cmp.Or(action.Scheme, "http")), net.JoinHostPort("localhost", strconv.Itoa(port))
	request := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}, Close: true}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	for name, value := range map[string]string{"User-Agent": "skerry-probe", "Accept": "*/*"} {
		if len(request.Header.Values(name)) == 0 {
			request.Header.Set(name, value)
		}
	}
	what := fmt.Sprintf("GET %.80s on port %d: ", target.EscapedPath(), port)
	status, err := exchange(ctx, conn, request)
	if err != nil {
		return failure(what + cause(err, "no answer in "+strings.ToUpper(target.Scheme)))
	}
	if status >= http.StatusBadRequest {
		return failure(what + "status " + strconv.Itoa(status))
	}
	return nil
}

// exchange does without an http.Transport, which logs what it cannot make sense of.
func exchange(ctx context.Context, raw net.Conn, request *http.Request) (status int, err error) {
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := raw
	if request.URL.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{InsecureSkipVerify: true, ServerName: request.URL.Hostname()}) // it is known who answers
	}
	if err := request.Write(conn); err != nil {
		return 0, err
	}
	answer := bufio.NewReader(io.LimitReader(conn, maxProbeAnswerBytes))
	for status < http.StatusOK {
		response, err := http.ReadResponse(answer, request)
		if err != nil {
			return 0, err
		}
		status, _ = response.StatusCode, response.Body.Close()
	}
	return status, nil
}
