package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// running inspects a container that is the owner's and runs.
func (r *Runtime) running(ctx context.Context, id string) (*container.InspectResponse, error) {
	details, err := r.inspect(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case details == nil:
		return nil, runtimes.ErrNoContainer
	case !details.State.Running:
		return nil, runtimes.ErrNotRunning
	}
	return details, nil
}

// Usage implements runtimes.Inspector.
func (r *Runtime) Usage(ctx context.Context, id string) (usage runtimes.Usage, err error) {
	details, err := r.inspect(ctx, id)
	if details == nil {
		return usage, cmp.Or(err, runtimes.ErrNoContainer)
	}
	switch usage = r.traffic(ctx, details); {
	case !details.State.Running:
		return usage, runtimes.ErrNotRunning
	case details.Config.Labels[LabelAddress] == "":
		usage, err = r.stats(ctx, details)
	default:
		usage.At = time.Now()
		if usage.CPU, usage.MemoryBytes, err = readCgroups(os.DirFS("/"), details.State.Pid, details.ID); err != nil {
			if _, gone := os.Stat(namespaceOf(details)); errors.Is(gone, fs.ErrNotExist) {
				return usage, runtimes.ErrNotRunning
			}
			return runtimes.Usage{}, fmt.Errorf("read what container %s uses: %w", id, err)
		}
	}
	usage.Started, _ = time.Parse(time.RFC3339Nano, details.State.StartedAt) // the engine writes it so
	return usage, err
}

// stats asks the engine.
func (r *Runtime) stats(ctx context.Context, details *container.InspectResponse) (runtimes.Usage, error) {
	var stats container.StatsResponse
	answer, err := r.engine.ContainerStatsOneShot(ctx, details.ID)
	if err == nil {
		defer func() { _ = answer.Body.Close() }()
		err = json.NewDecoder(answer.Body).Decode(&stats)
	}
	if err != nil {
		return runtimes.Usage{}, fmt.Errorf("ask what container %s uses: %w", details.ID, plain(err))
	}
	if stats.Read.IsZero() {
		return runtimes.Usage{}, runtimes.ErrNotRunning
	}
	// Cache that the kernel can take back is left out, under its name in either version of cgroups.
	memory := stats.MemoryStats
	cache := min(memory.Usage, cmp.Or(memory.Stats["total_inactive_file"], memory.Stats["inactive_file"]))
	usage := runtimes.Usage{At: stats.Read, CPU: time.Duration(stats.CPUStats.CPUUsage.TotalUsage), MemoryBytes: int64(memory.Usage - cache)}
	if mode := details.HostConfig.NetworkMode; !mode.IsContainer() && !mode.IsHost() {
		for _, network := range stats.Networks {
			usage.Link = details.ID + details.State.StartedAt
			usage.InBytes += int64(network.RxBytes)
			usage.OutBytes += int64(network.TxBytes)
		}
	}
	return usage, nil
}

// traffic reads the link of a main container that has a holder.
func (r *Runtime) traffic(ctx context.Context, details *container.InspectResponse) runtimes.Usage {
	labels := details.Config.Labels
	if labels[LabelAddress] == "" || labels[labelRole] != "" || r.network == nil {
		return runtimes.Usage{}
	}
	holder, _ := r.holder(ctx, holderName(labels[LabelTask]))
	in, out, linked := r.network.Traffic(labels[LabelTask])
	if holder == nil || !linked {
		return runtimes.Usage{}
	}
	return runtimes.Usage{At: time.Now(), Link: holder.ID + holder.State.StartedAt, InBytes: in, OutBytes: out}
}

// RemoveImage implements runtimes.Inspector.
func (r *Runtime) RemoveImage(ctx context.Context, name string) error {
	err := r.removeImage(ctx, runtimes.ShortName(name))
	switch {
	case err == nil, errdefs.IsNotFound(err):
		return nil
	case errdefs.IsConflict(err):
		err = runtimes.ErrImageInUse
	}
	return fmt.Errorf("remove image %s: %w", name, plain(err))
}

func (r *Runtime) removeImage(ctx context.Context, name string) error {
	held, err := r.engine.ImageInspect(ctx, name)
	if err != nil {
		return err
	}
	// The engine guards only the last name of an image that is in use.
	users, err := r.engine.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("ancestor", held.ID))})
	if err != nil {
		return err
	}
	if len(users) > 0 {
		return runtimes.ErrImageInUse
	}
	_, err = r.engine.ImageRemove(ctx, name, image.RemoveOptions{PruneChildren: true})
	return err
}
