// Package docker runs tasks as containers of a Docker engine.
//
// A container is the owner's by its labels, and is a task's own by its name. As
// the engine allows one container to a name, a start that is repeated makes no second.
package docker

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// The labels of a task's containers and volumes.
const (
	LabelFleet  = "skerry.fleet"
	LabelSite   = "skerry.site"
	LabelNode   = "skerry.node"
	LabelTask   = "skerry.task"
	LabelTenant = "skerry.tenant"
	LabelApp    = "skerry.app"
	// LabelPart has the name of a sidecar or init container, and labelRole says which it is.
	LabelPart = "skerry.part"
	labelRole = "skerry.role"
	// LabelAddress has the task's own, if it has one, and so a holder.
	LabelAddress = "skerry.address"
	// labelMore is set if the task has parts or volumes.
	labelMore = "skerry.more"
	// LabelVolume has the name of a lasting volume. Other volumes have their LabelTask.
	LabelVolume = "skerry.volume"
)

const (
	// maxTaskPorts keeps a start short: Docker runs a proxy and adds firewall rules for each published port.
	maxTaskPorts = 256
	rewatchWait  = time.Second
	sweepTimeout = 5 * time.Second
)

// Runtime is one owner's view of a Docker engine.
type Runtime struct {
	engine *client.Client
	owner  runtimes.Owner
	exits  exits
	// network may be nil.
	network runtimes.Network
}

var (
	_ runtimes.Runtime   = (*Runtime)(nil)
	_ runtimes.Registry  = (*Runtime)(nil)
	_ runtimes.Networked = (*Runtime)(nil)
	_ runtimes.Routable  = (*Runtime)(nil)
)

// New opens the engine at host or, with host empty, that of the user's Docker context. It does not connect yet.
func New(host string, owner runtimes.Owner) (*Runtime, error) {
	options := []client.Opt{client.WithHost(host)}
	if host == "" {
		var err error
		if options, err = userEndpoint(); err != nil {
			return nil, err
		}
	}
	engine, err := client.NewClientWithOpts(append(options, client.WithAPIVersionNegotiation())...)
	if err != nil {
		return nil, fmt.Errorf("set up the Docker client: %w", err)
	}
	return &Runtime{engine: engine, owner: owner}, nil
}

// Close implements runtimes.Runtime.
func (r *Runtime) Close() error { return r.engine.Close() }

// Info implements runtimes.Runtime. The engine may be in a virtual machine, so its word on capacity counts.
func (r *Runtime) Info(ctx context.Context) (runtimes.Info, error) {
	info, err := r.engine.Info(ctx)
	if err != nil {
		return runtimes.Info{}, fmt.Errorf("ask Docker about its machine: %w", err)
	}
	goArch := map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "armv6l": "arm"}
	return runtimes.Info{
		Name: "docker", Arch: goArch[info.Architecture], DataPath: info.DockerRootDir, MaxTaskPorts: maxTaskPorts,
		Capacity: schemas.Resources{CPUMillis: int64(info.NCPU) * 1000, MemoryBytes: info.MemTotal},
	}, nil
}

// fleetFilter also finds holders.
func (r *Runtime) fleetFilter(more ...filters.KeyValuePair) filters.Args {
	return filters.NewArgs(append(more, filters.Arg("label", LabelFleet+"="+r.owner.Fleet))...)
}

func (r *Runtime) ownFilter(more ...filters.KeyValuePair) filters.Args {
	return r.fleetFilter(append(more, filters.Arg("label", LabelNode+"="+r.owner.Node.Host))...)
}

// owns tells this node's containers from those of a host of the same name in another site.
func (r *Runtime) owns(labels map[string]string) bool {
	site, named := labels[LabelSite]
	return labels[LabelFleet] == r.owner.Fleet && labels[LabelNode] == r.owner.Node.Host && (!named || site == r.owner.Node.Site)
}

func (r *Runtime) ownLabels() map[string]string {
	return map[string]string{LabelFleet: r.owner.Fleet, LabelSite: r.owner.Node.Site, LabelNode: r.owner.Node.Host}
}

// inspect returns nil if the owner has no such container.
func (r *Runtime) inspect(ctx context.Context, idOrName string) (*container.InspectResponse, error) {
	return r.inspectIf(ctx, idOrName, r.owns)
}

func (r *Runtime) inspectIf(ctx context.Context, idOrName string, wanted func(labels map[string]string) bool) (*container.InspectResponse, error) {
	details, err := r.engine.ContainerInspect(ctx, idOrName)
	switch {
	case errdefs.IsNotFound(err), err == nil && (details.Config == nil || !wanted(details.Config.Labels)):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("inspect container %s: %w", idOrName, err)
	}
	return &details, nil
}

// Watch implements runtimes.Runtime. It also removes the volumes that vanished tasks have left.
func (r *Runtime) Watch(ctx context.Context, changed func()) {
	filter := r.fleetFilter(filters.Arg("type", string(events.ContainerEventType)),
		filters.Arg("event", string(events.ActionDie)), filters.Arg("event", string(events.ActionDestroy)))
	for {
		messages, errs := r.engine.Events(ctx, events.ListOptions{Filters: filter})
		for open, left := true, LabelTask; open; {
			if changed(); left != "" {
				limited, cancel := context.WithTimeout(ctx, sweepTimeout)
				r.sweep(limited, filters.Arg("label", left))
				cancel()
			}
			var message events.Message
			if message, open = r.nextEvent(messages, errs); open {
				r.awaitListed(ctx, message.Actor.ID)
				r.exits.forget(message.Actor.ID)
				labels := message.Actor.Attributes
				if left = ""; message.Action == events.ActionDestroy && labels[labelMore] != "" && partOf(labels, "/"+labels["name"]) == "" {
					left = LabelTask + "=" + labels[LabelTask]
				}
			}
		}
		if !wake.Sleep(ctx, rewatchWait) {
			return
		}
	}
}

// nextEvent skips those of the fleet's other nodes. It reports false once there are no more.
func (r *Runtime) nextEvent(messages <-chan events.Message, errs <-chan error) (events.Message, bool) {
	for {
		select {
		case message := <-messages:
			if labels := message.Actor.Attributes; r.owns(labels) || r.heldTask(labels) != "" {
				return message, true
			}
		case <-errs:
			return events.Message{}, false
		}
	}
}

// awaitListed returns once a listing would show what has just happened to a
// container. The engine tells of an exit before that, but holds back an inspection.
func (r *Runtime) awaitListed(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, rewatchWait)
	defer cancel()
	_, _ = r.inspect(ctx, id) // only the wait matters
}

// Logs implements runtimes.Runtime.
func (r *Runtime) Logs(ctx context.Context, id string, tail int, follow bool, w io.Writer) error {
	details, err := r.inspect(ctx, id)
	if err != nil {
		return err
	}
	if details == nil {
		return fmt.Errorf("read the output of container %s: %w", id, runtimes.ErrNoContainer)
	}
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Follow: follow}
	if tail >= 0 {
		options.Tail = strconv.Itoa(tail)
	}
	if err := r.copyOutput(ctx, id, options, w); err != nil {
		return fmt.Errorf("read the output of container %s: %w", id, err)
	}
	return nil
}

// copyOutput writes each of the engine's messages. It answers ErrNoContainer for one that is being removed.
func (r *Runtime) copyOutput(ctx context.Context, id string, options container.LogsOptions, w io.Writer) error {
	frames, err := r.engine.ContainerLogs(ctx, id, options)
	if errdefs.IsNotFound(err) || errdefs.IsConflict(err) {
		return runtimes.ErrNoContainer
	} else if err != nil {
		return err
	}
	defer func() { _ = frames.Close() }()
	_, err = stdcopy.StdCopy(w, w, frames)
	return err
}
