package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
)

// dialBackTimeout is how long a node gets to open a stream.
const dialBackTimeout = 10 * time.Second

func (s *Server) debugRoutes(viewer, deployer, operator section) {
	entries, gauge := &entries{Server: s, audited: map[forwarding]time.Time{}}, &gauge{Server: s}
	stream(viewer, "get-logs", "GET /tasks/{id}/logs", "Read a task's output", "text/plain; charset=utf-8", s.logs)
	stream(viewer, "follow-logs", "GET /tasks/{id}/follow", "Read a task's output in frames, over its restarts and until it ends", "application/octet-stream", s.follow)
	upgrade(deployer, "exec", "POST /tasks/{id}/exec", "Run a command in a task", entries.exec)
	upgrade(deployer, "forward", "POST /tasks/{id}/forward", "Connect to a TCP port of a task", entries.forward)
	route(viewer, "measure-tasks", "GET /usage/tasks", "Ask the nodes what their tasks use", gauge.tasks)
	route(operator, "measure-nodes", "GET /usage/nodes", "Ask the nodes what they use", gauge.nodes)
}

// DialBack has a node open a stream, which lasts until it is closed or ctx ends.
func (s *Server) DialBack(ctx context.Context, node schemas.NodeID, open schemas.OpenStream) (*relay.Stream, error) {
	link := schemas.NodeLost
	s.view.Read(func(st *state.State) {
		if len(st.Servers) > 1 {
			open.Centre = s.config.Self.URL
		}
		if known := st.Nodes[node]; known != nil {
			link = known.State
		}
	})
	if link != schemas.NodeReady {
		return nil, fmt.Errorf("%s is %s", node, link)
	}
	dialling, cancel := context.WithTimeout(ctx, dialBackTimeout)
	defer cancel()
	stream, err := s.relays.Open(dialling, func(id string) error {
		open.ID = id
		request, _ := json.Marshal(open) // strings and numbers always encode
		return s.config.Bus.Conn.Publish(node.SignalSubject(schemas.SignalOpen), request)
	})
	if refusal, ok := errors.AsType[relay.RefusedError](err); ok {
		return nil, intent.Refuse(intent.Conflict, "%s", report.Text(string(refusal), report.MaxTextBytes))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s did not answer; its link may be down", node)
	}
	if err != nil {
		return nil, fmt.Errorf("open a stream to %s: %w", node, err)
	}
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	return stream, nil
}

// reach is DialBack for a task's node.
func (s *Server) reach(ctx context.Context, task schemas.Task, open schemas.OpenStream) (*relay.Stream, error) {
	stream, err := s.DialBack(ctx, schemas.NodeID{Site: task.Site, Host: task.Node}, open)
	if _, refused := errors.AsType[*intent.Refusal](err); err != nil && !refused {
		err = fmt.Errorf("task %s is out of reach: %w", task.ID, err)
	}
	return stream, err
}

// OutputInput chooses some of a task's output.
type OutputInput struct {
	TaskPath
	Container string `query:"container" maxLength:"63" doc:"A sidecar or an init container"`
	Tail      int    `query:"tail" default:"-1" doc:"How many of the last lines; -1 for all"`
}

type logsInput struct {
	OutputInput
	Follow bool `query:"follow" doc:"Go on until the container stops"`
}

func (s *Server) logs(ctx context.Context, in *logsInput) (sender, error) {
	return s.output(ctx, &in.TaskPath, schemas.OpenStream{Logs: &schemas.LogsRequest{Task: in.ID, Container: in.Container, Follow: in.Follow, Tail: in.Tail}})
}

type followInput struct {
	OutputInput
	After string `query:"after" maxLength:"200" doc:"The mark of the last frame that was read, in place of tail"`
}

func (s *Server) follow(ctx context.Context, in *followInput) (sender, error) {
	return s.output(ctx, &in.TaskPath, schemas.OpenStream{Follow: &schemas.FollowRequest{Task: in.ID, Container: in.Container, After: in.After, Tail: in.Tail}})
}

func (s *Server) output(ctx context.Context, path *TaskPath, open schemas.OpenStream) (sender, error) {
	task, err := s.getTask(ctx, path)
	if err != nil {
		return nil, err
	}
	if !task.Ended.IsZero() && !s.kept(task) {
		return nil, intent.Refuse(intent.NotFound, "task %s has ended, and its output went with its container", task.ID)
	}
	output, err := s.reach(ctx, task, open)
	if err != nil {
		return nil, err
	}
	return func(_ context.Context, w *flushingWriter) error {
		_, err := io.Copy(w, output)
		return err
	}, nil
}

func (s *Server) kept(task schemas.Task) (kept bool) {
	s.view.Read(func(st *state.State) {
		node := st.Nodes[schemas.NodeID{Site: task.Site, Host: task.Node}]
		kept = node != nil && node.Kept[task.ID] != nil
	})
	return kept
}
