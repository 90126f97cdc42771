package api

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"golang.org/x/sync/singleflight"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
)

// auditEvery is for how long one event covers a caller's connections to one port of a task.
const auditEvery = 10 * time.Minute

// entries lets callers into tasks, and none before the audit trail has it.
type entries struct {
	*Server
	auditing singleflight.Group
	mu       sync.Mutex
	audited  map[forwarding]time.Time
}

type forwarding struct{ token, task, port string }

// entry is a request to upgrade the connection to schemas.StreamProtocol.
type entry[Request any] struct {
	TaskPath
	Upgrade string `header:"Upgrade" required:"true" enum:"skerry-frames.v1"`
	Body    Request
}

// upgrade registers a handler that opens a stream to a node, to which the client's connection is then joined.
func upgrade[In any](s section, id, pattern, summary string, open func(context.Context, *In) (*relay.Stream, error)) {
	op := s.operation(id, pattern, summary)
	op.DefaultStatus = http.StatusSwitchingProtocols
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		node, err := open(ctx, in)
		if err != nil {
			return nil, s.problem(err)
		}
		return &huma.StreamResponse{Body: func(call huma.Context) {
			_, w := humago.Unwrap(call)
			conn, buffered, err := http.NewResponseController(w).Hijack()
			if err != nil {
				writeProblem(w, http.StatusHTTPVersionNotSupported, "this route needs HTTP/1.1")
				return
			}
			// The request's end, by this return or by its token's, closes both.
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+schemas.StreamProtocol+"\r\n\r\n")
			go func() {
				_, _ = io.Copy(node, buffered.Reader)
				_ = node.Close()
			}()
			_, _ = io.Copy(conn, node)
		}}, nil
	})
}

// enterable finds a task that has not ended, and that has no more of its node than the caller could ask for.
func (e *entries) enterable(ctx context.Context, path *TaskPath) (schemas.Task, error) {
	task, err := e.getTask(ctx, path)
	if err != nil {
		return task, err
	}
	e.view.Read(func(st *state.State) {
		living := st.Tasks[task.ID]
		if living == nil || !task.Ended.IsZero() {
			err = intent.Refuse(intent.Conflict, "task %s has ended; see skerry get tasks", task.ID)
		} else if excess := kinds.Excess(&living.Revision.Template, st.Tenants[task.Tenant].Allow); excess != "" && by(ctx).Tenant != "" {
			err = intent.Refuse(intent.Forbidden, "forbidden: task %s has more access to its node than the tenant is allowed; ask an operator, or ask an admin to add %s to spec.allow of the Tenant %s",
				task.ID, excess, task.Tenant)
		}
	})
	return task, err
}

func (e *entries) audit(ctx context.Context, kind schemas.EventType, task schemas.Task, message string) error {
	return e.intents.Record(ctx, actor(ctx), state.Event{Type: kind, EventData: schemas.EventData{
		Tenant: task.Tenant, App: task.App, Task: task.ID, Site: task.Site, Node: task.Node, Message: message,
	}})
}

func (e *entries) exec(ctx context.Context, in *entry[schemas.ExecRequest]) (*relay.Stream, error) {
	request := in.Body
	switch words := strings.Join(request.Command, " "); {
	case len(request.Command) == 0 || strings.TrimSpace(request.Command[0]) == "":
		return nil, intent.Refuse(intent.Invalid, "command: name the program to run")
	case len(words) > schemas.MaxCommandBytes:
		return nil, intent.Refuse(intent.Invalid, "command: it has %d bytes, and the limit is %d; send a long script as input", len(words), schemas.MaxCommandBytes)
	case strings.ContainsRune(words, 0):
		return nil, intent.Refuse(intent.Invalid, "command: no program can be given a zero byte")
	case request.Container != "" && schemas.CheckName(request.Container) != nil:
		return nil, intent.Refuse(intent.Invalid, "container: %v", schemas.CheckName(request.Container))
	}
	task, err := e.enterable(ctx, &in.TaskPath)
	if err != nil {
		return nil, err
	}
	// Arguments may hold secrets, also where they were quoted along with the program.
	message := "asked to run " + report.Text(strings.Fields(request.Command[0])[0], report.MaxIDBytes)
	if request.Container != "" {
		message += " in the container " + request.Container
	}
	if request.Terminal != nil {
		message += ", with a terminal"
	}
	if err := e.audit(ctx, schemas.EventTaskEntered, task, message); err != nil {
		return nil, err
	}
	request.Task, request.Command = task.ID, nil
	node, err := e.reach(ctx, task, schemas.OpenStream{Exec: &request})
	if err != nil {
		return nil, err
	}
	return node, schemas.WriteFrame(node, schemas.FrameCommand, []byte(strings.Join(in.Body.Command, "\x00")))
}

func (e *entries) forward(ctx context.Context, in *entry[schemas.ForwardRequest]) (*relay.Stream, error) {
	port := in.Body.Port
	if number, err := strconv.Atoi(port); err == nil && (number < 1 || number > math.MaxUint16) || err != nil && schemas.CheckName(port) != nil {
		return nil, intent.Refuse(intent.Invalid, "port: %.80q is neither a name nor a number from 1 to %d", port, math.MaxUint16)
	} else if err == nil {
		port = strconv.Itoa(number)
	}
	task, err := e.enterable(ctx, &in.TaskPath)
	if err != nil {
		return nil, err
	}
	if err := e.auditForward(ctx, task, port); err != nil {
		return nil, err
	}
	return e.reach(ctx, task, schemas.OpenStream{Forward: &schemas.ForwardRequest{Task: task.ID, Port: port}})
}

func (e *entries) auditForward(ctx context.Context, task schemas.Task, port string) error {
	key := forwarding{by(ctx).Hash, task.ID, port}
	_, err, _ := e.auditing.Do(fmt.Sprint(key), func() (any, error) {
		e.mu.Lock()
		maps.DeleteFunc(e.audited, func(_ forwarding, at time.Time) bool { return time.Since(at) > auditEvery })
		_, covered := e.audited[key]
		if e.mu.Unlock(); covered {
			return nil, nil
		}
		// Other connections may be waiting for this, so it outlasts its own.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		if err := e.audit(ctx, schemas.EventTaskForwarded, task, "asked to connect to port "+port); err != nil {
			return nil, err
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.audited[key] = time.Now()
		return nil, nil
	})
	return err
}
