package docker

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// staleGrace is how long sidecars get to stop when their main container starts again, and so has a new network.
const staleGrace = time.Second

// Start implements runtimes.Runtime.
func (r *Runtime) Start(ctx context.Context, task runtimes.Task) (string, error) {
	if err := task.Check(); err != nil {
		return "", err
	}
	family, err := r.make(ctx, task)
	if err != nil {
		return "", err
	}
	main, part := family[""], family[task.Part]
	if !task.MayStart(phase(main.State), phase(part.State)) {
		return main.ID, nil
	}
	if task.Part == "" {
		if err := r.clearWay(ctx, task, family); err != nil {
			return "", err
		}
	}
	defer r.exits.forget(part.ID)
	if err := r.engine.ContainerStart(ctx, part.ID, container.StartOptions{}); err != nil {
		if taken := takenPort(err.Error(), task.Spans()); taken != nil && task.Part == "" {
			return "", taken
		}
		containers := task.Template.Containers()
		c := &containers[slices.IndexFunc(containers, func(c schemas.TaskContainer) bool { return c.Name == task.Part })]
		err = runtimes.Discreet(c, fmt.Errorf("start %s: %w", called(c.Name), plain(err)))
		if details, _ := r.inspect(ctx, part.ID); details == nil || phase(details.State.Status) != runtimes.Created {
			err = runtimes.UnsureError{Err: err}
		}
		return "", err
	}
	return main.ID, nil
}

func called(part string) string {
	if part == "" {
		return "the container"
	}
	return "the container " + part
}

// clearWay goes before a start of the main container.
func (r *Runtime) clearWay(ctx context.Context, task runtimes.Task, family map[string]container.Summary) error {
	var stale []container.Summary
	for _, sidecar := range task.Template.Sidecars {
		if c := family[sidecar.Name]; phase(c.State) == runtimes.Running {
			stale = append(stale, c)
		}
	}
	if err := r.stopAll(ctx, stale, time.Now().Add(staleGrace)); err != nil || !task.Template.HostNetwork {
		return err
	}
	// The engine binds nothing for it, and so would not notice.
	for _, span := range task.Spans() {
		if taken, found := runtimes.FirstTaken(ctx, span); found {
			return &runtimes.PortTakenError{Port: taken}
		}
	}
	return nil
}

// make returns the ID and state of each of the task's containers, by name, and first makes those that are missing.
// The main one is made once the volumes are ready, so where it exists they are.
func (r *Runtime) make(ctx context.Context, task runtimes.Task) (map[string]container.Summary, error) {
	family := map[string]container.Summary{}
	var m *maker
	for i, c := range task.Template.Containers() {
		name, role := containerName(task.ID, c.Name), roleSidecar
		if i > len(task.Template.Sidecars) {
			if role = roleInit; family[""].State != container.StateCreated && c.Name != task.Part {
				continue
			}
		} else if i == 0 {
			role = ""
		}
		details, err := r.inspect(ctx, name)
		if err != nil {
			return nil, err
		}
		if details != nil {
			family[c.Name] = container.Summary{ID: details.ID, State: details.State.Status}
			continue
		}
		if role == "" && task.Made {
			return nil, runtimes.ErrNoContainer
		}
		if m == nil {
			m = &maker{Runtime: r, task: task}
			if m.supplies, err = task.Supplies(ctx); err != nil {
				return nil, err
			}
		}
		id, err := m.make(ctx, name, &c, role)
		if err != nil {
			return nil, err
		}
		family[c.Name] = container.Summary{ID: id, State: container.StateCreated}
	}
	return family, nil
}

func (m *maker) make(ctx context.Context, name string, c *schemas.TaskContainer, role string) (id string, err error) {
	if role == "" && len(m.task.Template.Volumes) > 0 {
		defer func() {
			// A loader that stays is listed, and so goes with its task.
			if _ = m.discard(ctx, containerName(m.task.ID, loaderPart)); err != nil {
				m.sweep(ctx, filters.Arg("label", LabelTask+"="+m.task.ID))
			}
		}()
		if err := m.load(ctx); err != nil {
			return "", err
		}
	}
	config, host, err := m.describe(ctx, c, role)
	if err != nil {
		return "", err
	}
	return m.create(ctx, name, config, host)
}

func (m *maker) create(ctx context.Context, name string, config *container.Config, host *container.HostConfig) (string, error) {
	created, err := m.engine.ContainerCreate(ctx, config, host, nil, nil, name)
	switch {
	case errdefs.IsNotFound(err):
		return "", fmt.Errorf("start from %q: %w", config.Image, runtimes.ErrNoImage)
	case err != nil:
		return "", fmt.Errorf("create %s: %w", called(strings.TrimPrefix(config.Labels[LabelPart], loaderPart)), plain(err))
	}
	return created.ID, nil
}

var (
	takenPattern = regexp.MustCompile(`port is already allocated|address already in use|[Pp]orts are not available`)
	portPattern  = regexp.MustCompile(`:(\d+)\b`)
)

// takenPort reads the engine's complaint about a host port, whose wording is all that marks it.
func takenPort(message string, spans []schemas.PortSpan) *runtimes.PortTakenError {
	if len(spans) == 0 || !takenPattern.MatchString(message) {
		return nil
	}
	taken := schemas.TakenPort{Port: spans[0].First, Protocol: spans[0].Protocol}
	for _, match := range portPattern.FindAllStringSubmatch(message, -1) {
		port, _ := strconv.Atoi(match[1])
		for _, span := range spans {
			if port < span.First || port > span.Last {
				continue
			}
			// Not every wording names the protocol, and a task may have one number for both.
			taken = schemas.TakenPort{Port: port, Protocol: span.Protocol}
			if strings.Contains(strings.ToUpper(message), string(span.Protocol)) {
				return &runtimes.PortTakenError{Port: taken}
			}
		}
	}
	return &runtimes.PortTakenError{Port: taken}
}

// plainError is an engine's error without the client's preamble.
type plainError struct{ error }

func plain(err error) error { return plainError{err} }

func (e plainError) Error() string {
	return strings.TrimPrefix(e.error.Error(), "Error response from daemon: ")
}

func (e plainError) Unwrap() error { return e.error }
