package ingest_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

const ingestVariable = "TEST_INGEST_CONFIG"

// TestMain is also ingest as a process of its own, which a test can kill. That ends with its input.
func TestMain(m *testing.M) {
	settings := strings.Fields(os.Getenv(ingestVariable))
	if len(settings) == 0 {
		os.Exit(m.Run())
	}
	samples, _ := time.ParseDuration(settings[2])
	_, err := server.Start(context.Background(), server.Config{
		NATS: settings[0], Postgres: settings[1], SampleHistory: samples, Services: []string{server.Ingest}, Listen: "127.0.0.1:0",
		OfferEvery: time.Second, SilentAfter: time.Minute, LostAfter: time.Minute, Log: slog.Default(),
	})
	if err != nil {
		log.Fatal(err)
	}
	_, _ = os.Stdin.Read(make([]byte, 1))
}

func (f fleet) startIngest(samples time.Duration) (kill func()) {
	command := exec.Command(os.Args[0])
	command.Env, command.Stderr = append(os.Environ(), fmt.Sprint(ingestVariable, "=", f.Config.NATS, " ", f.Config.Postgres, " ", samples)), f.t.Output()
	_, err := command.StdinPipe()
	require.NoError(f.t, err)
	require.NoError(f.t, command.Start())
	kill = sync.OnceFunc(func() { _, _ = command.Process.Kill(), command.Wait() })
	f.t.Cleanup(kill)
	return kill
}

// script writes a past into the streams of a centre that has only its API.
type script struct {
	fleet
	id string
	// start is the midnight from which its times count.
	start       time.Time
	generations map[string]uint64
	tasks       map[string]schemas.EventData
}

func newScript(t *testing.T) *script {
	config := servertest.Defaults(t)
	config.NATS, config.Postgres, config.Services = servertest.NATS(t), servertest.Postgres(t), []string{server.API}
	s := &script{fleet: startWith(t, config), generations: map[string]uint64{}, tasks: map[string]schemas.EventData{}}
	// Its first three days are in one month, and over a week ago.
	if s.start = time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -10); s.start.Day() > 26 {
		s.start = s.start.AddDate(0, 0, -5)
	}
	events, err := s.bus.Stream(t.Context(), schemas.StreamEvents)
	require.NoError(t, err)
	first, err := events.GetMsg(t.Context(), 1)
	require.NoError(t, err)
	var founding state.Record
	require.NoError(t, json.Unmarshal(first.Data, &founding))
	s.id = founding.Events[0].Fleet.ID
	return s
}

func (s *script) time(after string) time.Time {
	d, err := time.ParseDuration(after)
	require.NoError(s.t, err)
	return s.start.Add(d)
}

// at appends one record.
func (s *script) at(after string, events ...state.Event) {
	for i := range events {
		events[i].Actor = cmp.Or(events[i].Actor, string(state.Placement))
		if events[i].Object != nil {
			events[i].Actor = "deployer:t1:ci"
		}
	}
	data, err := json.Marshal(state.Record{Version: state.RecordVersion, ID: rand.Text(), Time: s.time(after), Events: events})
	require.NoError(s.t, err)
	stored, err := s.bus.JS.Publish(s.t.Context(), bus.SubjectEvents+"."+string(state.Placement), data)
	require.NoError(s.t, err)
	for _, e := range events {
		if e.Object != nil {
			s.generations[e.AppKey().String()] = stored.Sequence
		}
	}
}

func aboutNode(kind schemas.EventType, node string) state.Event {
	id, _ := schemas.ParseNodeID(node)
	return state.Event{Type: kind, EventData: schemas.EventData{Site: id.Site, Node: id.Host}}
}

func joins(node string, cpuMillis int64, isps ...string) []state.Event {
	joined, described := aboutNode(schemas.EventNodeJoined, node), aboutNode(schemas.EventNodeDescribed, node)
	joined.NodeKey, described.Resource = node, &schemas.Resource{Runtime: "sim", Capacity: schemas.Resources{CPUMillis: cpuMillis, MemoryBytes: 1 << 30}}
	for _, isp := range isps {
		described.Resource.Lines = append(described.Resource.Lines, schemas.Line{ISP: isp, Address: "192.0.2.1"})
	}
	return []state.Event{joined, described, aboutNode(schemas.EventNodeReady, node)}
}

func zombie(kind schemas.EventType, node, runtimeID, task string) state.Event {
	e := aboutNode(kind, node)
	e.RuntimeID, e.Task = runtimeID, task
	return e
}

func (s *script) apply(app, spec string) state.Event {
	e, _, err := state.New().Put(servertest.Manifests(s.t, app, spec)[0])
	require.NoError(s.t, err)
	return e
}

func (s *script) place(app, task, node, cause, replaces string) state.Event {
	data := aboutNode("", node).EventData
	data.Tenant, data.App, _ = strings.Cut(app, "/")
	data.Task = task
	s.tasks[task] = data
	e := s.decide(schemas.EventTaskPlaced, task, cause)
	e.Placement = &schemas.Placement{Replaces: replaces}
	return e
}

func (s *script) decide(kind schemas.EventType, task, cause string) state.Event {
	e := state.Event{Type: kind, EventData: s.tasks[task]}
	e.Reason, e.Generation = cause, s.generations[e.AppKey().String()]
	return e
}

func (s *script) status(kind schemas.EventType, task string, to schemas.TaskState) state.Event {
	e := state.Event{Type: kind, EventData: s.tasks[task]}
	e.Status = &schemas.TaskStatus{State: to, Ready: kind == schemas.EventTaskReady}
	return e
}

func (s *script) ready(task string) state.Event {
	return s.status(schemas.EventTaskReady, task, schemas.TaskRunning)
}

func (s *script) end(task string) state.Event {
	return s.status(schemas.EventTaskEnded, task, schemas.TaskStopped)
}

// send stores one report of usage, as the door does.
func (s *script) send(node string, periods ...schemas.UsagePeriod) {
	id, _ := schemas.ParseNodeID(node)
	data, err := json.Marshal(schemas.UsageReport{Version: 1, Fleet: s.id, Periods: periods})
	require.NoError(s.t, err)
	_, err = s.bus.JS.Publish(s.t.Context(), id.Subject(schemas.SubjectUsage), data)
	require.NoError(s.t, err)
}

// expect waits for rows, in which D0 is the first day, and so on, and M its month.
func (s *script) expect(sql string, rows ...string) {
	s.t.Helper()
	date := func(days int) string { return s.start.AddDate(0, 0, days).Format(time.DateOnly) }
	dates := strings.NewReplacer("D0", date(0), "D1", date(1), "D2", date(2), "M0", date(1-s.start.Day()))
	s.awaitRows("SELECT string_agg(replace(r::text, '\"', ''), ' ') FROM ("+dates.Replace(sql)+") r", `[["`+dates.Replace(strings.Join(rows, " "))+`"]]`)
}
