package executor

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/version"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// surveyEvery is how often what seldom changes is looked at again.
	surveyEvery = 30 * time.Second
	// troubleAfter is how long the runtime may fail before the node asks for no more tasks.
	troubleAfter = 10 * time.Second
	// takenFor is how long a port that could not be bound is avoided before it is tried.
	takenFor = 5 * time.Second
)

// surveyed is what the agent knows of its machine.
type surveyed struct {
	// info is nil until the runtime has answered.
	info        *runtimes.Info
	lines       []resolvedLine
	images      []runtimes.Image
	imagesStale bool
	taken       []takenPort
}

type takenPort struct {
	schemas.TakenPort
	at time.Time
}

func (s *surveyed) noteTaken(ports []schemas.TakenPort, now time.Time) {
	for _, port := range ports {
		s.taken = append(s.taken, takenPort{port, now})
	}
	s.taken = s.taken[max(0, len(s.taken)-report.MaxTakenPorts):]
}

// survey keeps the agent's knowledge of its machine fresh, until ctx ends.
func (a *Agent) survey(ctx context.Context) {
	var last time.Time
	for {
		var imagesStale bool
		a.locked(func() { imagesStale, a.site.imagesStale = a.site.imagesStale, false })
		due := time.Since(last) >= surveyEvery
		if due && a.surveyMachine(ctx) {
			last = time.Now()
		}
		if due || imagesStale {
			a.surveyImages(ctx)
		}
		a.surveyPorts(ctx)
		a.tell.Send()
		if !a.look.Wait(ctx, min(a.timings().ListEvery(), surveyEvery)) {
			return
		}
	}
}

func (a *Agent) surveyMachine(ctx context.Context) bool {
	limited, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	info, err := a.runtime.Info(limited)
	if err != nil {
		return false // listings fail too, and say so
	}
	info.Arch, info.DataPath = cmp.Or(info.Arch, runtime.GOARCH), readablePath(info.DataPath, a.config.DataDir)
	info.Capacity = measureCapacity(limited, info.Capacity, info.DataPath)
	lines := a.resolveLines(ctx)
	a.locked(func() {
		// Some file systems change their size with every write, which is no news.
		if old := a.site.info; old != nil && abs(old.Capacity.DiskBytes-info.Capacity.DiskBytes) < old.Capacity.DiskBytes/20 {
			info.Capacity.DiskBytes = old.Capacity.DiskBytes
		}
		a.site.info, a.site.lines = &info, lines
	})
	return true
}

func abs(n int64) int64 { return max(n, -n) }

// surveyImages reports whether the agent now knows of the images as they were when it was called. Callers at one time share a listing.
func (a *Agent) surveyImages(ctx context.Context) bool {
	asked := a.imageLists.Load()
	a.surveying.Lock()
	defer a.surveying.Unlock()
	if a.imagesListed > asked {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var listing converge.Listing
	a.locked(func() { listing = a.machine.BeginListing(time.Now()) })
	number := a.imageLists.Add(1)
	var before grants
	a.locked(func() { before = maps.Clone(a.grants) })
	images, err := a.runtime.Images(ctx)
	if err != nil {
		return false
	}
	slices.SortFunc(images, func(a, b runtimes.Image) int { return cmp.Compare(a.Name, b.Name) })
	a.editGrants(func(g grants) {
		a.site.images, a.imagesListed = images, number
		g.settle(&a.site, before)
		a.machine.Holds(listing, func(p converge.Pull) bool { return a.usable(p, p.Tenant) != "" })
	})
	return true
}

func (s *surveyed) namesOf(id string) (names []string) {
	for _, image := range s.images {
		if image.ID == id {
			names = append(names, image.Name)
		}
	}
	return names
}

func (s *surveyed) held(image string) *runtimes.Image {
	name := runtimes.ShortName(image)
	if i := slices.IndexFunc(s.images, func(held runtimes.Image) bool { return held.Name == name }); i >= 0 {
		return &s.images[i]
	}
	return nil
}

// surveyPorts gives back the taken ports that have become free.
func (a *Agent) surveyPorts(ctx context.Context) {
	var taken []takenPort
	a.locked(func() { taken = slices.Clone(a.site.taken) })
	for _, port := range taken {
		if time.Since(port.at) < takenFor {
			continue
		}
		span := port.Span()
		for span.First <= span.Last && !runtimes.Taken(ctx, span.Protocol, span.First) {
			span.First++
		}
		for span.First < span.Last && !runtimes.Taken(ctx, span.Protocol, span.Last) {
			span.Last--
		}
		a.locked(func() {
			switch i := slices.Index(a.site.taken, port); {
			case i < 0:
			case span.First > span.Last:
				a.site.taken = slices.Delete(a.site.taken, i, i+1)
			case span != port.Span():
				a.site.taken[i].Port, a.site.taken[i].Count = span.First, span.Last-span.First+1
			}
		})
	}
}

// resource is the node's description, or nil until its runtime has answered and its network has a mode.
func (a *Agent) resource() *schemas.Resource {
	info := a.site.info
	if info == nil {
		return nil
	}
	resource := &schemas.Resource{
		Runtime: info.Name, AgentVersion: version.String(), Arch: info.Arch, Capacity: info.Capacity,
		Extended: a.config.Extended, Labels: a.config.Labels, NeedsCommand: info.NeedsCommand, MaxTaskPorts: info.MaxTaskPorts,
		Lacks: info.Lacks, PullsAhead: true, PinsTags: a.imageUse() == converge.ByDigest,
	}
	for _, line := range a.site.lines {
		resource.Lines = append(resource.Lines, line.Line)
	}
	for _, port := range a.site.taken {
		resource.TakenPorts = append(resource.TakenPorts, port.TakenPort)
	}
	if !a.network.describe(resource) {
		return nil
	}
	if time.Since(a.leaseFailedAt) < time.Minute {
		resource.Trouble = "it cannot store leases, so its stop tasks are suspended; make room in the agent's data folder"
	}
	if a.ahead {
		resource.Trouble, resource.AheadOf = aheadTrouble, a.machine.Command().Log
	}
	if a.unreadable != nil {
		resource.Trouble = a.unreadable.Error()
	}
	if a.listFailure != nil && time.Since(a.listFailedAt) >= troubleAfter {
		resource.Trouble = "its " + info.Name + " runtime does not answer"
	}
	return resource
}

// images is what the node is pulling or was asked to hold, and then what else it holds.
func (a *Agent) images() *schemas.Images {
	statuses := a.machine.Pulls()
	listed := map[string]bool{}
	for i, status := range statuses {
		if held := a.site.held(status.Image); held != nil {
			statuses[i].ID, statuses[i].SizeBytes, listed[held.Name] = held.ID, max(held.SizeBytes, 0), true
		}
	}
	for _, held := range a.site.images {
		// A tagged image is also held under its digest, which would list it twice.
		twin := strings.Contains(held.Name, "@") && slices.ContainsFunc(a.site.images, func(other runtimes.Image) bool {
			return other.ID == held.ID && !strings.Contains(other.Name, "@")
		})
		if !listed[held.Name] && !twin {
			statuses = append(statuses, schemas.ImageStatus{Image: held.Name, State: schemas.ImagePresent, ID: held.ID, SizeBytes: max(held.SizeBytes, 0)})
		}
	}
	return &schemas.Images{Images: statuses[:min(len(statuses), report.MaxImages)], Ahead: a.machine.Ahead(), Digests: a.machine.Digests()}
}
