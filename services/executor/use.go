package executor

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// usageWindow is between the two readings of a measurement on demand.
	usageWindow = time.Second
	// usageTimeout bounds one round of readings, of which maxReadings tasks' are under way at once.
	usageTimeout = 4 * time.Second
	maxReadings  = 128
)

// use is what the metered tasks were last seen to use. The agent's lock guards it.
type use struct {
	// due is sent by each offer for which there is something to meter.
	due    wake.Signal
	byTask map[string]schemas.Usage
	at     time.Time
}

// meterTasks keeps that fresh, until ctx ends.
func (a *Agent) meterTasks(ctx context.Context) {
	due := wake.New()
	a.locked(func() { a.use.due = due })
	var last readings
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
		}
		var tasks []string
		a.locked(func() { tasks = slices.Collect(maps.Keys(a.metered())) })
		next := a.read(ctx, tasks)
		a.locked(func() { a.use.byTask, a.use.at = next.since(last), time.Now() })
		last = next
	}
}

// metered has the TENANT/APP of each ready task that is.
func (a *Agent) metered() (apps map[string]string) {
	command := a.machine.Command()
	if command == nil {
		return nil
	}
	for _, task := range command.Tasks {
		if task.Metered && a.machine.Ready(task.Task) {
			if apps == nil {
				apps = map[string]string{}
			}
			template := command.Templates[task.Template]
			apps[task.Task] = template.Tenant + "/" + template.App
		}
	}
	return apps
}

// appUse is for an offer. It takes the agent's lock itself. A task counts once it has been read twice.
func (a *Agent) appUse() map[string]schemas.Use {
	a.mu.Lock()
	defer a.mu.Unlock()
	metered := a.metered()
	if len(metered) == 0 {
		return nil
	}
	a.use.due.Send()
	if time.Since(a.use.at) > 2*a.machine.Command().Timings.OfferEvery()+usageTimeout {
		return nil
	}
	apps := map[string]schemas.Use{}
	for _, task := range slices.Sorted(maps.Keys(metered)) {
		usage, measured := a.use.byTask[task]
		if sum, listed := apps[metered[task]]; measured && (listed || len(apps) < report.MaxApps) {
			apps[metered[task]] = schemas.Use{Tasks: sum.Tasks + 1, CPUMillis: sum.CPUMillis + usage.CPUMillis, Bits: sum.Bits + max(usage.InBits, usage.OutBits)}
		}
	}
	return apps
}

// readings is by task, and then by container ID.
type readings map[string]map[string]runtimes.Usage

// read leaves out the tasks whose main container cannot be read.
func (a *Agent) read(ctx context.Context, tasks []string) readings {
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(maxReadings)
	all := readings{}
	for _, task := range tasks {
		group.Go(func() error {
			if meters := a.readTask(ctx, task); meters != nil {
				mu.Lock()
				defer mu.Unlock()
				all[task] = meters
			}
			return nil
		})
	}
	_ = group.Wait()
	return all
}

func (a *Agent) readTask(ctx context.Context, task string) map[string]runtimes.Usage {
	names := []string{""}
	if _, template := a.assigned(task); template != nil {
		for _, sidecar := range template.Sidecars {
			names = append(names, sidecar.Name)
		}
	}
	usages, ids := make([]runtimes.Usage, len(names)), make([]string, len(names))
	var reading sync.WaitGroup
	for i, name := range names {
		reading.Go(func() {
			id, err := a.containerOf(ctx, task, name)
			if err == nil {
				usages[i], err = a.runtime.Usage(ctx, id)
			}
			if err == nil {
				ids[i] = id
			}
		})
	}
	if reading.Wait(); ids[0] == "" {
		return nil
	}
	meters := map[string]runtimes.Usage{}
	for i, id := range ids {
		if id != "" {
			meters[id] = usages[i]
		}
	}
	return meters
}

// since gives the use of the tasks that have a container in both. A counter that went back was reset, and counts as idle.
func (r readings) since(earlier readings) map[string]schemas.Usage {
	byTask := map[string]schemas.Usage{}
	for task, meters := range r {
		for id, after := range meters {
			before, known := earlier[task][id]
			elapsed := after.At.Sub(before.At)
			if !known || elapsed <= 0 {
				continue
			}
			sum := byTask[task]
			sum.CPUMillis += int64(math.Round(1000 * max(after.CPU-before.CPU, 0).Seconds() / elapsed.Seconds()))
			sum.MemoryBytes += after.MemoryBytes
			sum.InBits += bitRate(uint64(before.InBytes), uint64(after.InBytes), elapsed)
			sum.OutBits += bitRate(uint64(before.OutBytes), uint64(after.OutBytes), elapsed)
			byTask[task] = sum
		}
	}
	return byTask
}

// measureNow takes usageWindow, or a little more.
func (a *Agent) measureNow(ctx context.Context, request schemas.UsageRequest) schemas.NodeUsage {
	if request.Machine {
		return schemas.NodeUsage{Machine: a.measureMachine(ctx)}
	}
	var tasks []string
	a.locked(func() {
		command := cmp.Or(a.machine.Command(), &schemas.Command{})
		for _, task := range command.Tasks {
			if t := command.Templates[task.Template]; cmp.Or(request.Tenant, t.Tenant) == t.Tenant && cmp.Or(request.App, t.App) == t.App {
				tasks = append(tasks, task.Task)
			}
		}
	})
	before := a.read(ctx, tasks)
	wake.Sleep(ctx, usageWindow)
	return schemas.NodeUsage{Tasks: a.read(ctx, tasks).since(before)}
}

func (a *Agent) measureMachine(ctx context.Context) *schemas.Usage {
	var site surveyed
	var command *schemas.Command
	if a.locked(func() { site, command = a.site, a.machine.Command() }); site.info == nil {
		return nil
	}
	if capacity := site.info.Capacity; a.config.Runtime == sim.Name {
		load := simulate(command, capacity, site.lines)
		return &schemas.Usage{CPUMillis: capacity.CPUMillis * int64(load.CPUPercent) / 100, MemoryBytes: capacity.MemoryBytes * int64(load.MemoryPercent) / 100}
	}
	var host meter
	host.measure(ctx, site.info.DataPath, site.lines)
	before := host
	wake.Sleep(ctx, usageWindow)
	lines := host.measure(ctx, site.info.DataPath, site.lines).Traffic
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil || host.total <= before.total {
		return nil
	}
	// In shares, as the capacity may be that of the engine's virtual machine.
	capacity := site.info.Capacity
	usage := &schemas.Usage{
		CPUMillis:   int64(float64(capacity.CPUMillis) * (host.busy - before.busy) / (host.total - before.total)),
		MemoryBytes: int64(float64(capacity.MemoryBytes) * (1 - float64(memory.Available)/float64(memory.Total))),
	}
	for i, line := range site.lines {
		if !slices.ContainsFunc(site.lines[:i], func(other resolvedLine) bool { return other.device == line.device }) {
			usage.InBits, usage.OutBits = usage.InBits+lines[i].InBits, usage.OutBits+lines[i].OutBits
		}
	}
	return usage
}
