package docker

import (
	"cmp"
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

// staleGrace is how long containers get to stop when their task has a new network namespace.
const staleGrace = time.Second

// member is one of a task's containers. Its namespace is a path, which holds while it runs.
type member struct {
	id, namespace string
	phase         runtimes.Phase
}

// Start implements runtimes.Runtime.
func (r *Runtime) Start(ctx context.Context, task runtimes.Task) (string, error) {
	if err := task.Check(); err != nil {
		return "", err
	}
	var holder *container.InspectResponse
	var err error
	if task.Address.IsValid() {
		if holder, err = r.holder(ctx, holderName(task.ID)); err != nil {
			return "", err
		}
	}
	family, err := r.make(ctx, task, holder)
	if err != nil {
		return "", err
	}
	main, part := family[""], family[task.Part]
	switch {
	case !task.MayStart(main.phase, part.phase):
	case task.Address.IsValid():
		err = r.link(ctx, task, holder, family)
	case task.Part == "":
		err = r.clearWay(ctx, task, family)
	}
	if err != nil {
		return "", err
	}
	if !task.MayStart(main.phase, part.phase) {
		return main.id, nil
	}
	defer r.exits.forget(part.id)
	if err := r.engine.ContainerStart(ctx, part.id, container.StartOptions{}); err != nil {
		if taken := takenPort(err.Error(), task.Spans()); taken != nil && task.Part == "" {
			return "", taken
		}
		containers := task.Template.Containers()
		c := &containers[slices.IndexFunc(containers, func(c schemas.TaskContainer) bool { return c.Name == task.Part })]
		err = runtimes.Discreet(c, fmt.Errorf("start %s: %w", called(c.Name), plain(err)))
		if details, _ := r.inspect(ctx, part.id); details == nil || phase(details.State.Status) != runtimes.Created {
			err = runtimes.UnsureError{Err: err}
		}
		return "", err
	}
	return main.id, nil
}

func called(part string) string {
	if part == "" {
		return "the container"
	}
	return "the container " + part
}

// clearWay goes before a start of a main container that has no holder.
func (r *Runtime) clearWay(ctx context.Context, task runtimes.Task, family map[string]*member) error {
	var stale []container.Summary
	for _, sidecar := range task.Template.Sidecars {
		if c := family[sidecar.Name]; c.phase == runtimes.Running {
			stale = append(stale, container.Summary{ID: c.id})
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

// make returns each of the task's containers, by name, and first makes those that are missing.
// The main one is made once the volumes are ready, so where it exists they are.
func (r *Runtime) make(ctx context.Context, task runtimes.Task, holder *container.InspectResponse) (map[string]*member, error) {
	family := map[string]*member{}
	var m *maker
	for i, c := range task.Template.Containers() {
		name, role := containerName(task.ID, c.Name), roleSidecar
		if i > len(task.Template.Sidecars) {
			if role = roleInit; family[""].phase != runtimes.Created && c.Name != task.Part {
				continue
			}
		} else if i == 0 {
			role = ""
		}
		details, err := r.inspect(ctx, name)
		if err != nil {
			return nil, err
		}
		switch {
		case details == nil:
		case fits(details, task, holder), task.Template.Job && phase(details.State.Status) == runtimes.Exited && role != roleSidecar:
			family[c.Name] = &member{id: details.ID, namespace: namespaceOf(details), phase: phase(details.State.Status)}
			continue
		case role == "":
			_, err = r.Remove(ctx, details.ID, staleGrace)
			return nil, cmp.Or(err, runtimes.ErrNoContainer)
		default:
			if err := r.discard(ctx, details.ID); err != nil {
				return nil, err
			}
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
		family[c.Name] = &member{id: id, phase: runtimes.Created}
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
