package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// A holder bears LabelFleet and these, so that whoever counts a node's or a task's containers does not find it.
const (
	// LabelHolder has its task's ID, and LabelHolderNode the node as SITE/HOST.
	LabelHolder     = "skerry.holder"
	LabelHolderNode = "skerry.holder.node"
)

func holderName(task string) string { return containerName(task, "_holder") }

// heldTask is empty unless the labels are those of one of the owner's holders.
func (r *Runtime) heldTask(labels map[string]string) string {
	if labels[LabelFleet] != r.owner.Fleet || labels[LabelHolderNode] != r.owner.Node.String() || labels[LabelNode] != "" {
		return ""
	}
	return labels[LabelHolder]
}

// holder returns nil if the owner has no such holder.
func (r *Runtime) holder(ctx context.Context, idOrName string) (*container.InspectResponse, error) {
	return r.inspectIf(ctx, idOrName, func(labels map[string]string) bool { return r.heldTask(labels) != "" })
}

func namespaceOf(details *container.InspectResponse) string {
	return fmt.Sprintf("/proc/%d/ns/net", details.State.Pid)
}

// UseNetwork implements runtimes.Routable.
func (r *Runtime) UseNetwork(network runtimes.Network) { r.network = network }

func (r *Runtime) describeHolder(task string) (*container.Config, *container.HostConfig) {
	// As process 1 it would ignore any other signal, and hold up the engine's shutdown.
	config := &container.Config{Image: holderImage, StopSignal: "SIGKILL", Labels: map[string]string{
		LabelFleet: r.owner.Fleet, LabelHolderNode: r.owner.Node.String(), LabelHolder: task,
	}}
	return config, &container.HostConfig{
		CapDrop: []string{"ALL"}, ReadonlyRootfs: true, SecurityOpt: []string{"no-new-privileges"}, IpcMode: container.IPCModeNone,
		Init: new(false), LogConfig: container.LogConfig{Type: "none"},
	}
}

func (r *Runtime) createHolder(ctx context.Context, config *container.Config, host *container.HostConfig) (string, error) {
	name := holderName(config.Labels[LabelHolder])
	created, err := r.engine.ContainerCreate(ctx, config, host, nil, nil, name)
	if errdefs.IsNotFound(err) {
		if err = r.loadHolderImage(ctx); err == nil {
			created, err = r.engine.ContainerCreate(ctx, config, host, nil, nil, name)
		}
	}
	return created.ID, err
}

func (r *Runtime) startHolder(ctx context.Context, id string) (*container.InspectResponse, error) {
	if err := r.engine.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
		return nil, err
	}
	details, err := r.holder(ctx, id)
	if err == nil && (details == nil || !details.State.Running) {
		return nil, errors.New("it ended at once")
	}
	return details, err
}

// link has a task's holder run and be attached. holder is nil if there is none yet.
// It stops the containers that are left in the namespace of an earlier one, and notes that in family.
func (r *Runtime) link(ctx context.Context, task runtimes.Task, holder *container.InspectResponse, family map[string]*member) error {
	hostname, err := hostnameOf(task)
	if err != nil {
		return err
	}
	// The files are mounted anew at each start.
	if _, err := r.network.Files(task, hostname); err != nil {
		return err
	}
	fresh := holder == nil || !holder.State.Running
	if fresh {
		var id string
		if holder != nil {
			id = holder.ID
		} else {
			// Such a container has a namespace with a loopback alone, for which the engine does none of its slow work.
			config, host := r.describeHolder(task.ID)
			config.Hostname, config.NetworkDisabled, host.NetworkMode = hostname, true, "none"
			id, err = r.createHolder(ctx, config, host)
		}
		if err == nil {
			holder, err = r.startHolder(ctx, id)
		}
		if err != nil {
			return fmt.Errorf("start the holder of its network: %w", plain(err))
		}
	}
	var stale []container.Summary
	for _, c := range family {
		if c.phase != runtimes.Running {
			continue
		}
		if same, err := sameFile(c.namespace, namespaceOf(holder)); fresh || err == nil && !same {
			stale, c.phase = append(stale, container.Summary{ID: c.id}), runtimes.Exited
		}
	}
	if err := r.stopAll(ctx, stale, time.Now().Add(staleGrace)); err != nil {
		return err
	}
	return r.network.Attach(ctx, task, namespaceOf(holder))
}

// fits reports whether a container was made for the network that its task has now. The engine keeps
// the holder's ID in place of its name if the holder was there first.
func fits(details *container.InspectResponse, task runtimes.Task, holder *container.InspectResponse) bool {
	if details.Config.Labels[LabelAddress] != addressLabel(task) {
		return false
	}
	joined := details.HostConfig.NetworkMode.ConnectedContainer()
	return !task.Address.IsValid() || joined == holderName(task.ID) || holder != nil && joined == holder.ID
}

func addressLabel(task runtimes.Task) string {
	if !task.Address.IsValid() {
		return ""
	}
	return task.Address.String()
}

func sameFile(a, b string) (bool, error) {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	err := cmp.Or(errFirst, errSecond)
	return err == nil && os.SameFile(first, second), err
}

// Release implements runtimes.Routable.
func (r *Runtime) Release(ctx context.Context, task string) error {
	if r.network != nil {
		if err := r.network.Detach(task); err != nil {
			return err
		}
	}
	holder, err := r.holder(ctx, holderName(task))
	if holder == nil {
		return err
	}
	return r.discard(ctx, holder.ID)
}

// removeHolder is Remove for an ID that is no container of a task's.
func (r *Runtime) removeHolder(ctx context.Context, id string) error {
	holder, err := r.holder(ctx, id)
	if holder == nil {
		return err
	}
	if task := r.heldTask(holder.Config.Labels); holder.Name == "/"+holderName(task) {
		return r.Release(ctx, task)
	}
	return r.discard(ctx, holder.ID)
}

// CheckHolders implements runtimes.Routable. It runs a holder on the engine's own network, with dir at a path that no other process has.
func (r *Runtime) CheckHolders(ctx context.Context, dir string) error {
	node := r.owner.Digest()
	task, target := fmt.Sprintf("probe-%x", node[:6]), "/"+rand.Text()
	config, host := r.describeHolder(task)
	host.NetworkMode, host.Mounts = "host", []mount.Mount{{Type: mount.TypeBind, Source: dir, Target: target, ReadOnly: true}}
	if err := r.discard(ctx, holderName(task)); err != nil {
		return err
	}
	unseen := fmt.Errorf("%w, as Docker does not see the folder %s as it does; run it on Docker's machine, with that folder at the same path", runtimes.ErrApart, dir)
	id, err := r.createHolder(ctx, config, host)
	if errdefs.IsInvalidArgument(err) && strings.Contains(err.Error(), dir) {
		return unseen
	}
	var probe *container.InspectResponse
	if err == nil {
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepTimeout)
			defer cancel()
			_ = r.discard(ctx, id) // one that stays is listed, and goes as a zombie
		}()
		probe, err = r.startHolder(ctx, id)
	}
	if err != nil {
		return fmt.Errorf("run a container to probe Docker's machine: %w", plain(err))
	}
	switch same, err := sameFile(dir, fmt.Sprintf("/proc/%d/root%s", probe.State.Pid, target)); {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w, as it may not look into their processes; run it as root", runtimes.ErrApart)
	case err != nil:
		return fmt.Errorf("%w, as it does not see their processes; run it on Docker's machine, in the same PID namespace", runtimes.ErrApart)
	case !same:
		return unseen
	}
	if same, _ := sameFile("/proc/thread-self/ns/net", namespaceOf(probe)); !same {
		return fmt.Errorf("%w, as Docker is in another network namespace; run it in Docker's", runtimes.ErrApart)
	}
	return nil
}
