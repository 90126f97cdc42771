package place

import (
	"context"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// nominalMemoryBytes is the least that a replica counts for when places are compared by size.
const nominalMemoryBytes = 64 << 20

// Room is what some machines could take of an app. It goes by what they have free, and so is an upper bound.
type Room struct {
	// Replicas is how many more fit, and Calm how many of those without a last resort.
	Replicas, Calm int
	// Size is Replicas as if each asked for at least a nominal amount, by which apps that ask for nothing are divided too.
	Size int
	// Score is the policy's, as a mean by size.
	Score int
}

// Fitting is how many times, up to most, a need goes into what is free.
func Fitting(need, free schemas.Resources, most int) int {
	for _, pair := range [][2]int64{{need.CPUMillis, free.CPUMillis}, {need.MemoryBytes, free.MemoryBytes}, {need.DiskBytes, free.DiskBytes}} {
		if pair[0] > 0 {
			most = int(min(int64(most), max(pair[1], 0)/pair[0]))
		}
	}
	return most
}

// Nominal is a need with at least the amounts that any replica is assumed to use.
func Nominal(need schemas.Resources) schemas.Resources {
	return schemas.Resources{CPUMillis: max(need.CPUMillis, nominalCPUMillis), MemoryBytes: max(need.MemoryBytes, nominalMemoryBytes), DiskBytes: need.DiskBytes}
}

// Room sums that of the nodes which would take a replica of an app now.
func (p *Placer) Room(ctx context.Context, in Input, app *state.App) (room Room) {
	j := p.newPass(ctx, in).newJob(app, app.Revision)
	defer j.end()
	s, weight, scores := j.pool(workload.Group{}).survey(), 0, 0
	for _, n := range j.nodes {
		if !s.feasibleNode(n) {
			continue
		}
		fit := Fitting(j.need.Resources, n.free.Resources, MaxTasksPerNode-n.usage.Tasks)
		size := Fitting(Nominal(j.need.Resources), n.free.Resources, fit)
		if room.Replicas, room.Size = room.Replicas+fit, room.Size+size; s.lastResort(n) == "" {
			room.Calm += fit
		}
		weight, scores = weight+size+1, scores+(size+1)*s.member(n).verdict.Total
	}
	room.Score = scores / max(weight, 1)
	return room
}
