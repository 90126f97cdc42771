package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// framedWork serves a stream of frames, all but the last, which says how it ended.
type framedWork func(ctx context.Context, peer *peer) (exitCode int, err error)

// peer is the far end of such a stream. It is written to in whole frames.
type peer struct {
	io.Writer
	input   *io.PipeReader
	command chan string
	resizes chan runtimes.TerminalSize
}

func (p *peer) writer(kind schemas.Frame) io.Writer { return schemas.FrameWriter{To: p, Kind: kind} }

// serveFrames returns once the peer has closed. Were the node to close first, with
// input still on its way, the connections' resets could overtake the last output.
func serveFrames(ctx context.Context, conn net.Conn, work framedWork) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	input, feed := io.Pipe()
	p := &peer{Writer: conn, input: input, command: make(chan string, 1), resizes: make(chan runtimes.TerminalSize, 1)}
	go func() {
		defer cancel()
		_ = feed.CloseWithError(p.receive(conn, feed))
	}()
	// This also finds that the peer has gone while its input is not being read.
	go func() {
		defer cancel()
		for wake.Sleep(ctx, schemas.AliveEvery) && schemas.WriteFrame(conn, schemas.FrameAlive, nil) == nil {
		}
	}()
	code, err := work(ctx, p)
	_ = input.Close()
	if ctx.Err() != nil {
		return // the agent is stopping, or the peer has gone: a stream that breaks off can be taken up again
	}
	if err != nil {
		err = schemas.WriteFrame(conn, schemas.FrameError, []byte(message(err)))
	} else {
		err = schemas.WriteFrame(conn, schemas.FrameExit, []byte(strconv.Itoa(code)))
	}
	if err == nil {
		<-ctx.Done()
	}
}

func (p *peer) receive(conn net.Conn, feed *io.PipeWriter) error {
	for first := true; ; first = false {
		kind, payload, err := schemas.ReadFrame(conn)
		var size schemas.TerminalSize
		switch {
		case err != nil:
			return io.ErrUnexpectedEOF
		case kind == schemas.FrameCommand && first:
			p.command <- string(payload)
		case kind == schemas.FrameData:
			_, _ = feed.Write(payload) // what is no longer read is dropped
		case kind == schemas.FrameEnd:
			_ = feed.Close()
		case kind == schemas.FrameResize && json.Unmarshal(payload, &size) == nil:
			select {
			case <-p.resizes: // only the latest matters
			default:
			}
			p.resizes <- runtimes.TerminalSize(size)
		}
	}
}

func (a *Agent) exec(ctx context.Context, request schemas.ExecRequest) (framedWork, error) {
	id, err := a.containerOf(ctx, request.Task, request.Container)
	return func(ctx context.Context, peer *peer) (int, error) {
		e := runtimes.Exec{Stdout: peer.writer(schemas.FrameData), Stderr: peer.writer(schemas.FrameStderr)}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case words := <-peer.command:
			e.Command = strings.Split(words, "\x00")
		}
		if request.Stdin {
			e.Stdin = peer.input
		}
		if request.Terminal != nil {
			e.TTY, e.Size, e.Resizes = true, runtimes.TerminalSize(*request.Terminal), peer.resizes
		}
		return a.runtime.Exec(ctx, id, e)
	}, err
}

func (a *Agent) forward(ctx context.Context, request schemas.ForwardRequest) (framedWork, error) {
	id, err := a.containerOf(ctx, request.Task, "")
	if err != nil {
		return nil, err
	}
	port, err := a.portOf(request.Task, request.Port)
	if err != nil {
		return nil, err
	}
	dialing, cancel := context.WithTimeout(ctx, connectTimeout/2)
	defer cancel()
	conn, err := a.runtime.Dial(dialing, id, port)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return func(ctx context.Context, peer *peer) (int, error) {
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		var sending sync.WaitGroup
		sending.Go(func() {
			// If the task reads no more, its answer still counts.
			_, _ = io.Copy(conn, peer.input)
			_ = peer.input.Close()
			if half, ok := conn.(interface{ CloseWrite() error }); ok {
				_ = half.CloseWrite()
			}
		})
		if _, err := io.Copy(peer.writer(schemas.FrameData), conn); err != nil {
			return 0, err
		}
		err := schemas.WriteFrame(peer, schemas.FrameEnd, nil)
		sending.Wait()
		return 0, err
	}, nil
}

// portOf gives the number that a task's container has for a TCP port.
func (a *Agent) portOf(task, port string) (int, error) {
	assignment, template := a.assigned(task)
	if template == nil {
		return 0, fmt.Errorf("the task %s is being stopped", task)
	}
	number, err := strconv.Atoi(port)
	declared := false
	for i, p := range template.Ports {
		first := cmp.Or(p.ContainerPort, assignment.HostPorts[i])
		switch {
		case p.Protocol == schemas.UDP:
		case err != nil && p.Name == port:
			return first, nil
		case number >= first && number < first+p.Size():
			declared = true
		}
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("the task %s has no TCP port named %.80q", task, port)
	case template.HostNetwork && !declared: // the runtime also counts what the image declares
		return 0, runtimes.ErrNotItsPort
	}
	return number, nil
}
