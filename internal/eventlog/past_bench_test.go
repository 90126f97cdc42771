package eventlog

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/bus/bustest"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	benchEvents, benchNodes, benchTasks = 1_000_000, 1000, 10_000
	// Each record replaces so many tasks, with five events for each, and is a second after the last.
	benchReplaced = 10
)

// churned is the log of a fleet whose tasks are replaced over and over, and the number of its last record.
func churned(b *testing.B) (*Log, int) {
	log, fold, events := New(bustest.New(b)), state.New(), 0
	write := func(batch []state.Event) {
		seq := int(fold.Seq) + 1
		store(b, log.bus, state.Intents, state.Record{ID: fmt.Sprint(seq), Time: second(seq), Events: batch})
		if applied := fold.Assume(state.Intents, second(seq), batch...); len(applied) != len(batch) {
			b.Fatalf("only %d of %d events took effect", len(applied), len(batch))
		}
		events += len(batch)
	}
	node := func(i int) schemas.EventData {
		return schemas.EventData{Site: fmt.Sprint("site-", i%benchNodes/10), Node: fmt.Sprint("host-", i%10)}
	}
	for i := range benchNodes {
		described := node(i)
		described.Resource = &schemas.Resource{Runtime: "sim", Lines: []schemas.Line{{ISP: "isp", Address: "192.0.2.1"}}}
		write([]state.Event{{Type: schemas.EventNodeJoined, NodeKey: fmt.Sprint(i), EventData: node(i)}, {Type: schemas.EventNodeDescribed, EventData: described}})
	}
	m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindApp, Metadata: schemas.Metadata{Namespace: "acme", Name: "web"}, Spec: json.RawMessage(`{"image": "x"}`)})
	if err != nil {
		b.Fatal(err)
	}
	applied, _, _ := fold.Put(m)
	write([]state.Event{applied})
	generation := fold.Apps[applied.AppKey()].Generation
	about := func(i int, kind schemas.EventType, status schemas.TaskState) state.Event {
		e := state.Event{Type: kind, EventData: node(i), Generation: generation}
		e.Actor, e.Tenant, e.App, e.Task, e.Reason, e.Message = "placement", "acme", "web", fmt.Sprintf("web-%010d", i), schemas.CauseScale, "replica 0 of revision 1"
		if status != "" {
			e.Status = &schemas.TaskStatus{State: status, Ready: kind == schemas.EventTaskReady, RuntimeID: fmt.Sprintf("%064x", i)}
		}
		return e
	}
	for i := 0; events < benchEvents; {
		var batch []state.Event
		for range benchReplaced {
			placed := about(i, schemas.EventTaskPlaced, "")
			placed.Placement = &schemas.Placement{Slot: i % benchTasks, Why: schemas.Why{Nodes: benchNodes, Scores: map[string]int{"load": 90, "bandwidth": 100}, Policy: "bc138efd6cd8"}}
			batch = append(batch, placed, about(i, schemas.EventTaskStarted, schemas.TaskRunning), about(i, schemas.EventTaskReady, schemas.TaskRunning))
			if old := i - benchTasks; old >= 0 {
				batch = append(batch, about(old, schemas.EventTaskStopping, ""), about(old, schemas.EventTaskEnded, schemas.TaskStopped))
			}
			i++
		}
		write(batch)
	}
	return log, int(fold.Seq)
}

// BenchmarkPast finds a time in a million events, and folds the log up to it. The baseline is a first read, which has nothing to start from.
func BenchmarkPast(b *testing.B) {
	log, end := churned(b)
	var p *Past
	read := func(b *testing.B, at time.Time) {
		span, err := p.Span(b.Context())
		var seq uint64
		if err == nil {
			seq, err = span.At(b.Context(), at)
		}
		if err == nil {
			err = p.Read(b.Context(), seq, func(*state.State) {})
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	each := func(name string, times int, at func(i int) int) {
		b.Run(name, func(b *testing.B) {
			for i := range times {
				read(b, second(at(i)))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(times), "ms/read")
			b.ReportMetric(float64(p.waypoints.bytes)/(1<<20), "MiB-waypoints")
		})
	}
	p = NewPast(log)
	each("first", 1, func(int) int { return end })
	each("again", 100, func(int) int { return end })
	each("anywhere", 20, func(int) int { return rand.IntN(end) })
	read(b, second(end/2))
	each("forward-1000-events", 100, func(i int) int { return end/2 + 20*(i+1) })
	each("back-1000-events", 20, func(i int) int { return end/2 - 20*(i+1) })

	snapshotted := NewView(log)
	if err := p.Read(b.Context(), uint64(end-400), func(s *state.State) { snapshotted.state = s.Snapshot().State() }); err != nil {
		b.Fatal(err)
	}
	if _, err := snapshotted.Snapshot(b.Context()); err != nil {
		b.Fatal(err)
	}
	p = NewPast(log)
	each("first-20000-after-a-snapshot", 1, func(int) int { return end })
}
