package docker

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// Start implements runtimes.Runtime.
func (r *Runtime) Start(ctx context.Context, task runtimes.Task) (string, error) {
	if err := task.Check(); err != nil {
		return "", err
	}
	id, err := r.create(ctx, task)
	if err != nil {
		return "", err
	}
	if err := r.engine.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
		if taken := takenPort(err.Error(), task.Spans()); taken != nil {
			return "", taken
		}
		return "", fmt.Errorf("start the container: %w", plain(err))
	}
	return id, nil
}

// create makes the task's container, or finds it.
func (r *Runtime) create(ctx context.Context, task runtimes.Task) (string, error) {
	name := containerName(task.ID)
	config, host := r.describe(task)
	created, err := r.engine.ContainerCreate(ctx, config, host, nil, nil, name)
	if err == nil {
		return created.ID, nil
	}
	// The container may exist although its image has lost its name, and may not although the name is taken.
	if errdefs.IsConflict(err) || errdefs.IsNotFound(err) {
		existing, inspectErr := r.inspect(ctx, name)
		switch {
		case inspectErr != nil:
			return "", inspectErr
		case existing != nil:
			return existing.ID, nil
		case errdefs.IsNotFound(err):
			return "", fmt.Errorf("start from %q: %w", task.Template.Image, runtimes.ErrNoImage)
		}
	}
	return "", fmt.Errorf("create the container: %w", plain(err))
}

func (r *Runtime) describe(task runtimes.Task) (*container.Config, *container.HostConfig) {
	t := &task.Template
	listen := make([]int, len(t.Ports))
	exposed, published := nat.PortSet{}, nat.PortMap{}
	for i, span := range task.Spans() {
		listen[i] = cmp.Or(t.Ports[i].ContainerPort, span.First)
		for offset := range t.Ports[i].Size() {
			port := nat.Port(fmt.Sprintf("%d/%s", listen[i]+offset, strings.ToLower(string(span.Protocol))))
			exposed[port] = struct{}{}
			published[port] = append(published[port], nat.PortBinding{HostIP: span.IP, HostPort: strconv.Itoa(span.First + offset)})
		}
	}
	env := task.Environment(listen)
	config := &container.Config{
		Image: t.Image, Hostname: task.ID, Entrypoint: runtimes.Expand(t.Command, env), Cmd: runtimes.Expand(t.Args, env),
		Env: env, ExposedPorts: exposed, StopTimeout: &t.StopGraceSeconds,
		Labels: map[string]string{
			LabelFleet: r.owner.Fleet, LabelSite: r.owner.Node.Site, LabelNode: r.owner.Node.Host,
			LabelTask: task.ID, LabelTenant: t.Tenant, LabelApp: t.App,
		},
	}
	return config, &container.HostConfig{
		PortBindings: published,
		LogConfig: container.LogConfig{Type: "json-file", Config: map[string]string{
			"max-size": strconv.Itoa(runtimes.LogFileBytes), "max-file": strconv.Itoa(runtimes.LogFiles),
		}},
		Resources: container.Resources{
			NanoCPUs: t.Resources.CPUMillis * 1_000_000, Memory: t.Resources.MemoryBytes, MemorySwap: t.Resources.MemoryBytes,
		},
	}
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
