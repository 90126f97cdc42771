package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/skerry-edge/skerry/schemas"
)

// maxSilence is how long a stream may bring nothing before its link is taken to be down.
const maxSilence = 6 * schemas.AliveEvery

// ErrBrokeOff marks the error of a stream that ended before its node had finished.
var ErrBrokeOff = errors.New("the stream broke off")

// KeptTasks is Tasks for an app, with the ended ones whose output their nodes keep.
func (c *Client) KeptTasks(ctx context.Context, tenant, app string) ([]schemas.Task, error) {
	return call[[]schemas.Task](ctx, c, get("tasks").with("tenant", tenant, "app", app, "kept", "true"))
}

// MeasureTasks asks the nodes what some tasks use. An empty argument chooses all.
func (c *Client) MeasureTasks(ctx context.Context, tenant, app, site string) ([]schemas.Measured, error) {
	return call[[]schemas.Measured](ctx, c, get("usage", "tasks").with("tenant", tenant, "app", app, "site", site))
}

// MeasureNodes asks the nodes of a site, or of all, what they use.
func (c *Client) MeasureNodes(ctx context.Context, site string) ([]schemas.Measured, error) {
	return call[[]schemas.Measured](ctx, c, get("usage", "nodes").with("site", site))
}

// Follow copies a task's output to w, over its restarts, and returns nil once the task has ended.
// It keeps r.After up to date, so that after an error another call goes on from there.
func (c *Client) Follow(ctx context.Context, r *schemas.FollowRequest, w io.Writer) error {
	stream, err := c.open(ctx, get("tasks", r.Task, "follow").with("container", r.Container, "after", r.After, "tail", strconv.Itoa(r.Tail)))
	if err != nil {
		return err
	}
	_, err = receive(ctx, stream, func(kind schemas.Frame, payload []byte) error {
		if kind != schemas.FrameOutput {
			return nil
		}
		mark, output, _ := bytes.Cut(payload, []byte("\n"))
		r.After = cmp.Or(string(mark), r.After)
		_, err := w.Write(output)
		return err
	})
	return err
}

// Streams are those of a command. Any may be nil.
type Streams struct {
	// Stdin may still be being read when Exec returns.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resizes has the later sizes of the request's Terminal.
	Resizes <-chan schemas.TerminalSize
}

// Exec runs a command in a task. If ctx ends or the stream breaks, the command is killed.
func (c *Client) Exec(ctx context.Context, r schemas.ExecRequest, s Streams) (exitCode int, err error) {
	r.Stdin = s.Stdin != nil
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request := send(http.MethodPost, r, "tasks", r.Task, "exec")
	request.once = true
	stream, err := c.upgrade(ctx, request)
	if err != nil {
		return 0, err
	}
	if r.Stdin {
		go feed(stream, s.Stdin, cancel)
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case size, open := <-s.Resizes:
				payload, _ := json.Marshal(size) // numbers always encode
				if !open || schemas.WriteFrame(stream, schemas.FrameResize, payload) != nil {
					return
				}
			}
		}
	}()
	outputs := map[schemas.Frame]io.Writer{schemas.FrameData: s.Stdout, schemas.FrameStderr: s.Stderr}
	return receive(ctx, stream, func(kind schemas.Frame, payload []byte) error {
		_, err := cmp.Or(outputs[kind], io.Discard).Write(payload)
		return err
	})
}

// HalfCloser is a connection whose directions end apart, such as a *net.TCPConn.
type HalfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// Forward joins a connection to a port of a task, until both directions have ended. It is for the caller to close.
func (c *Client) Forward(ctx context.Context, r schemas.ForwardRequest, local HalfCloser) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream, err := c.upgrade(ctx, send(http.MethodPost, r, "tasks", r.Task, "forward"))
	if err != nil {
		return err
	}
	go feed(stream, local, cancel)
	_, err = receive(ctx, stream, func(kind schemas.Frame, payload []byte) (err error) {
		switch kind {
		case schemas.FrameData:
			_, err = local.Write(payload)
		case schemas.FrameEnd:
			err = local.CloseWrite()
		}
		return err
	})
	return err
}

// feed sends input and then its end. A failure to send is left for the reading side to find.
func feed(stream io.Writer, input io.Reader, fail context.CancelCauseFunc) {
	for block := make([]byte, schemas.MaxDataBytes); ; {
		n, err := input.Read(block)
		switch {
		case n > 0 && schemas.WriteFrame(stream, schemas.FrameData, block[:n]) != nil:
		case errors.Is(err, io.EOF):
			_ = schemas.WriteFrame(stream, schemas.FrameEnd, nil)
		case err != nil:
			fail(err)
		default:
			continue
		}
		return
	}
}

// receive handles a node's frames until its last, and closes the stream.
func receive(ctx context.Context, stream io.ReadCloser, handle func(schemas.Frame, []byte) error) (exitCode int, err error) {
	hangUp := func() { _ = stream.Close() }
	defer hangUp()
	silence := time.AfterFunc(maxSilence, hangUp)
	for {
		silence.Reset(maxSilence)
		kind, payload, err := schemas.ReadFrame(stream)
		switch silence.Stop(); {
		case err != nil && ctx.Err() != nil:
			return 0, context.Cause(ctx)
		case err != nil:
			return 0, fmt.Errorf("%w: the link to the centre or to the node failed, or the token is no longer valid", ErrBrokeOff)
		case kind == schemas.FrameExit:
			if code, err := strconv.ParseUint(string(payload), 10, 8); err == nil {
				return int(code), nil
			}
			return 0, fmt.Errorf("the node gave %.20q for an exit code", payload)
		case kind == schemas.FrameError:
			return 0, errors.New(strings.Join(strings.FieldsFunc(string(payload), unicode.IsControl), " "))
		}
		if err := handle(kind, payload); err != nil {
			return 0, err
		}
	}
}

// upgrade makes a request that turns its connection into a stream, which ends with ctx.
func (c *Client) upgrade(ctx context.Context, r request) (io.ReadWriteCloser, error) {
	via := &upgrader{RoundTripper: c.web.Transport}
	upgrading := &Client{config: c.config, servers: c.servers, web: &http.Client{Transport: via}}
	upgrading.working.Store(c.working.Load())
	body, err := upgrading.open(ctx, r)
	if err != nil {
		return nil, err
	}
	c.working.Store(upgrading.working.Load())
	if via.stream == nil {
		return nil, errors.Join(errors.New("something between here and the centre does not pass on HTTP upgrades"), body.Close())
	}
	return via.stream, nil
}

// upgrader asks for schemas.StreamProtocol with each POST, and keeps the stream that it gets.
type upgrader struct {
	http.RoundTripper
	stream io.ReadWriteCloser
}

func (u *upgrader) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPost {
		r = r.Clone(r.Context())
		r.Header.Set("Connection", "Upgrade")
		r.Header.Set("Upgrade", schemas.StreamProtocol)
	}
	response, err := u.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if stream, ok := response.Body.(io.ReadWriteCloser); ok && response.StatusCode == http.StatusSwitchingProtocols {
		context.AfterFunc(r.Context(), func() { _ = stream.Close() })
		u.stream, response.StatusCode = stream, http.StatusOK
	}
	return response, nil
}
