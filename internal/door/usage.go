package door

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// The stream drops usage only for its age, so no node can push out another's. What bounds it is that
// each may store only so much in a period, and beyond that a spool's worth, with what the door adds.
const (
	usageBytesPerNode = 16 << 10
	usageBytesPerTask = 400
	usageBurstBytes   = 2 * report.MaxSpoolBytes
	// storedBytes is about what NATS adds to a message.
	storedBytes = 128
	// Each report is a sync of the disk.
	usagesPerSecond = 2
	usageBurst      = 20
)

var errTooMuchUsage = errors.New("this node reports too much usage")

// allowances outlast a node's connections, also those that end with its being lost.
type allowances struct {
	mu     sync.Mutex
	byNode map[schemas.NodeID]allowance
}

type allowance struct{ reports, bytes *rate.Limiter }

func (a *allowances) of(id schemas.NodeID) allowance {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, known := a.byNode[id]; !known {
		a.byNode[id] = allowance{rate.NewLimiter(usagesPerSecond, usageBurst), rate.NewLimiter(usageBytesPerNode, usageBurstBytes)}
	}
	return a.byNode[id]
}

// usage returns what answers reports of usage.
func (d *Door) usage() func(context.Context, *request) []byte {
	allowed := &allowances{byNode: map[schemas.NodeID]allowance{}}
	return func(ctx context.Context, r *request) []byte {
		encoded, _ := json.Marshal(d.storeUsage(ctx, r, allowed.of(r.node))) // a string and a flag always encode
		return encoded
	}
}

func (d *Door) storeUsage(ctx context.Context, r *request, allowed allowance) schemas.Ack {
	tooMuch := func() schemas.Ack {
		d.dropped.WithLabelValues(dropTooMany).Inc()
		return schemas.Ack{Error: errTooMuchUsage.Error(), Retry: true}
	}
	if !allowed.reports.Allow() {
		return tooMuch()
	}
	usage, err := report.DecodeUsage(r.Data, report.MaxUsageBytes)
	if err != nil {
		d.drop(r.node, r.guest, err)
		return schemas.Ack{Error: err.Error()}
	}
	if err := d.Bus.Room(bus.RoomForUsage); err != nil {
		return schemas.Ack{Error: err.Error(), Retry: true}
	}
	report.DateUsage(&usage, time.Now())
	d.View.Read(func(s *state.State) {
		if attribute(s, r.node, &usage) {
			d.dropped.WithLabelValues(dropForbidden).Inc()
		}
		bytes := usageBytesPerNode
		if node := s.Nodes[r.node]; node != nil {
			bytes += usageBytesPerTask * len(node.Tasks)
		}
		allowed.bytes.SetLimit(rate.Limit(float64(bytes) / s.TimingsOf(r.node.Site).UsageEvery().Seconds()))
	})
	data, _ := json.Marshal(usage) // it came from JSON
	if !allowed.bytes.AllowN(time.Now(), len(data)+storedBytes) {
		return tooMuch()
	}
	if _, err := d.Bus.JS.Publish(ctx, r.node.Subject(schemas.SubjectUsage), data); err != nil {
		return schemas.Ack{Error: err.Error(), Retry: true}
	}
	d.accepted.WithLabelValues("usage").Inc()
	return schemas.Ack{}
}

// attribute names the fleet and each task's owner, and reports whether it took out a task of another node.
// The fold forgets ended tasks, so one that it lacks is left for ingest to look up.
func attribute(s *state.State, node schemas.NodeID, usage *schemas.UsageReport) (foreign bool) {
	var ended map[string]*state.Task
	find := func(id string) *state.Task {
		if task := s.Tasks[id]; task != nil {
			return task
		}
		if ended == nil {
			ended = make(map[string]*state.Task, len(s.Ended))
			for _, task := range s.Ended {
				ended[task.ID] = task
			}
		}
		return ended[id]
	}
	usage.Fleet = s.Fleet.ID
	for i := range usage.Periods {
		period := &usage.Periods[i]
		period.Tasks = slices.DeleteFunc(period.Tasks, func(used schemas.TaskUsage) bool {
			task := find(used.Task)
			others := task != nil && task.Node.ID != node
			foreign = foreign || others
			return others
		})
		for j := range period.Tasks {
			used := &period.Tasks[j]
			if used.Tenant, used.App = "", ""; find(used.Task) != nil {
				app := find(used.Task).App
				used.Tenant, used.App = app.Tenant, app.Name
			}
		}
	}
	return foreign
}
