package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// refollowEvery is how soon a follower notices that a container has started.
	refollowEvery = 250 * time.Millisecond
	// commandLag is how long a follower waits for the node to hear of its task.
	commandLag = 10 * time.Second
)

var errNoContainerYet = errors.New("has no container yet")

// serveStream dials the centre's relay and serves what it asked for, until either end is done.
func (s *session) serveStream(ctx context.Context, request []byte) {
	var open schemas.OpenStream
	if json.Unmarshal(request, &open) != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dialing, stop := context.WithTimeout(ctx, dialTimeout)
	conn, err := relay.Dial(dialing, s.httpClient(), cmp.Or(open.Centre, s.url)+schemas.PathRelay+url.PathEscape(open.ID))
	stop()
	if err != nil {
		s.log.Warn("cannot open a stream to the centre", "error", err)
		return
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	var work framedWork
	switch {
	case open.Logs != nil, open.Usage != nil:
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			cancel()
		}()
		if open.Logs != nil {
			s.serveLogs(ctx, conn, *open.Logs)
		} else if relay.Answer(conn, nil) == nil {
			_ = json.NewEncoder(conn).Encode(s.measureNow(ctx, *open.Usage)) // the centre tells of an answer that does not come
		}
		return
	case open.Tunnel:
		s.serveTunnel(ctx, conn)
		return
	case open.Follow != nil:
		work, err = s.follow(ctx, *open.Follow)
	case open.Exec != nil:
		work, err = s.exec(ctx, *open.Exec)
	case open.Forward != nil:
		work, err = s.forward(ctx, *open.Forward)
	default:
		err = errors.New("the node's agent is too old for this request")
	}
	if relay.Answer(conn, err) == nil && err == nil {
		serveFrames(ctx, conn, work)
	}
}

// assigned returns a task of the command in force, or a nil template.
func (a *Agent) assigned(task string) (assignment schemas.Assignment, template *schemas.Template) {
	a.locked(func() {
		command := cmp.Or(a.machine.Command(), &schemas.Command{})
		if i := slices.IndexFunc(command.Tasks, func(t schemas.Assignment) bool { return t.Task == task }); i >= 0 {
			assignment, template = command.Tasks[i], new(command.Templates[command.Tasks[i].Template])
		}
	})
	return assignment, template
}

// containerOf finds a task's main container or, by name, another.
func (a *Agent) containerOf(ctx context.Context, task, name string) (id string, err error) {
	if _, template := a.assigned(task); name != "" && template != nil {
		var names []string
		for _, c := range template.Containers()[1:] {
			names = append(names, c.Name)
		}
		if !slices.Contains(names, name) {
			return "", fmt.Errorf("the task %s has no container %.80q; beside its main one, which needs no name, it has: %s", task, name, cmp.Or(strings.Join(names, ", "), "none"))
		}
	}
	var found bool
	if a.locked(func() { id, found = a.machine.ContainerOf(task) }); !found {
		return "", fmt.Errorf("the task %s %w", task, errNoContainerYet)
	}
	if name == "" {
		return id, nil
	}
	if id, err = a.runtime.Part(ctx, id, name); errors.Is(err, runtimes.ErrNoContainer) {
		err = fmt.Errorf("the task %s %w by the name %.80q", task, errNoContainerYet, name)
	}
	return id, err
}

// outputOf is containerOf, but until the main container has started, an init container stands in for it.
func (a *Agent) outputOf(ctx context.Context, task, name string) (string, error) {
	id, err := a.containerOf(ctx, task, name)
	if err == nil && name == "" {
		a.locked(func() { id, _ = a.machine.OutputOf(task) })
	}
	return id, err
}

func (a *Agent) serveLogs(ctx context.Context, conn net.Conn, request schemas.LogsRequest) {
	id, err := a.outputOf(ctx, request.Task, request.Container)
	if relay.Answer(conn, err) != nil || err != nil {
		return
	}
	if err := a.runtime.Logs(ctx, id, request.Tail, request.Follow, conn); err != nil && ctx.Err() == nil {
		_, _ = fmt.Fprintf(conn, "skerry: the node could not read on: %s\n", message(err))
	}
}

// follow sends a task's output until it has left the command and its container has stopped.
func (a *Agent) follow(ctx context.Context, request schemas.FollowRequest) (framedWork, error) {
	if _, err := a.containerOf(ctx, request.Task, request.Container); err != nil && !errors.Is(err, errNoContainerYet) {
		return nil, err
	}
	return func(ctx context.Context, peer *peer) (int, error) {
		cursor := runtimes.Cursor{Mark: request.After, Tail: request.Tail}
		emit := func(output []byte) error {
			// Only the last piece moves the reader's place.
			for len(output) > schemas.MaxDataBytes {
				if err := schemas.WriteFrame(peer, schemas.FrameOutput, append([]byte("\n"), output[:schemas.MaxDataBytes]...)); err != nil {
					return err
				}
				output = output[schemas.MaxDataBytes:]
			}
			return schemas.WriteFrame(peer, schemas.FrameOutput, append([]byte(cursor.Mark+"\n"), output...))
		}
		for expected := time.Now().Add(commandLag); ; {
			_, template := a.assigned(request.Task)
			id, err := a.outputOf(ctx, request.Task, request.Container)
			if template != nil || err == nil {
				expected = time.Time{}
			}
			if err == nil {
				err = a.runtime.Follow(ctx, id, &cursor, emit)
			}
			if err != nil && !errors.Is(err, errNoContainerYet) && !errors.Is(err, runtimes.ErrNoContainer) {
				return 0, err
			}
			cursor.Tail = -1 // if there has been no output yet, all of it will be new
			if template == nil && time.Now().After(expected) || !wake.Sleep(ctx, refollowEvery) {
				return 0, ctx.Err()
			}
		}
	}, nil
}
