package measure_test

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/measure"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// bench is a fleet of a/one, a/twin and b/twin, with one metric that is asked each minute.
type bench struct {
	*state.State
	tracker measure.Tracker
	now     time.Time
}

func newBench(t *testing.T, spec string) *bench {
	t.Helper()
	b := &bench{State: state.New(), now: time.Unix(1000, 0)}
	for name, address := range map[string]string{"a/one": "192.0.2.1", "a/twin": "192.0.2.2", "b/twin": "192.0.2.3"} {
		id, _ := schemas.ParseNodeID(name)
		about := schemas.EventData{Site: id.Site, Node: id.Host, Resource: &schemas.Resource{Lines: []schemas.Line{{Address: address}}}}
		b.Assume(state.Intents, b.now, state.Event{Type: schemas.EventNodeJoined, EventData: about, NodeKey: name}, state.Event{Type: schemas.EventNodeDescribed, EventData: about})
	}
	m, err := kinds.Admit(schemas.Manifest{
		APIVersion: schemas.APIVersion, Kind: schemas.KindMetricLabel, Metadata: schemas.Metadata{Name: "mem"},
		Spec: json.RawMessage(`{"url": "http://prometheus", "query": "q"` + spec + `}`),
	})
	if err != nil {
		t.Fatal(err)
	}
	event, _, _ := b.Put(m)
	b.Assume(state.Intents, b.now, event)
	b.tracker = measure.Tracker{Name: "mem", Generation: b.Seq}
	return b
}

// answer returns how many events it made.
func (b *bench) answer(a measure.Answer) int {
	b.now = b.now.Add(time.Minute)
	return len(b.Assume(state.Labeller, b.now, b.tracker.Conclude(b.State, a, b.now)...))
}

// values has those of the nodes in order, with - for none.
func (b *bench) values(label string) string {
	var values []string
	for _, id := range []schemas.NodeID{{Site: "a", Host: "one"}, {Site: "a", Host: "twin"}, {Site: "b", Host: "twin"}} {
		if value, ok := b.Nodes[id].Labels[label]; ok {
			values = append(values, value)
		} else {
			values = append(values, "-")
		}
	}
	return strings.Join(values, " ")
}

func series(value float64, labels ...string) measure.Series {
	s := measure.Series{Labels: map[string]string{}, Value: value}
	for i := 0; i < len(labels); i += 2 {
		s.Labels[labels[i]] = labels[i+1]
	}
	return s
}

func of(all ...measure.Series) measure.Answer { return measure.Answer{Series: all} }

func TestWhatAnAnswerMeans(t *testing.T) {
	good := series(41.5, "instance", "one:9100")
	for name, c := range map[string]struct {
		spec         string
		answer       measure.Answer
		values, says string
	}{
		"by host":            {"", of(good, series(7, "instance", "stranger:9100")), "42 - -", "ok: the query works"},
		"by address":         {"", of(series(1, "instance", "192.0.2.3:9100")), "- - 1", "ok:"},
		"by site and host":   {"", of(series(1, "node", "twin", "site", "a"), series(2, "node", "b/twin")), "- 1 2", "ok:"},
		"by chosen labels":   {`, "nodeFrom": "h", "siteFrom": "s"`, of(series(1, "h", "twin", "s", "b"), series(1, "h", "one", "s", "b")), "- - 1", "ok:"},
		"in steps":           {`, "step": 5`, of(good), "40 - -", "ok:"},
		"an ambiguous host":  {"", of(good, series(1, "instance", "twin")), "42 - -", `partial: "twin" may be any of 2 nodes`},
		"not a number":       {"", of(good, series(math.NaN(), "node", "a/twin")), "42 - -", "partial: a/twin has the value NaN"},
		"negative, infinite": {"", of(series(-3, "node", "one"), series(math.Inf(1), "node", "a/twin")), "- - -", "failing: a/one has the value -3"},
		"three for one node": {"", of(good, good, good), "- - -", "failing: a/one has more than one series"},
		"a warning":          {"", measure.Answer{Series: []measure.Series{good}, Warnings: []string{"a store is down"}}, "42 - -", "partial: Prometheus warns: a store"},
		"empty is not zero":  {"", of(), "- - -", "failing: the query gives no series"},
		"only strangers":     {"", of(series(7, "instance", "stranger:9100")), "- - -", `failing: no series names a node (one names "stranger")`},
	} {
		b := newBench(t, c.spec)
		b.answer(c.answer)
		if says := string(b.Metrics["mem"].State) + ": " + b.Metrics["mem"].Message; b.values("mem") != c.values || !strings.HasPrefix(says, c.says) {
			t.Errorf("%s: got %q and %q", name, b.values("mem"), says)
		}
	}
}

func TestOnlyNewsIsAnEventAndWhatIsNotConfirmedExpires(t *testing.T) {
	b := newBench(t, "")
	both := of(series(10, "node", "one"), series(20, "node", "a/twin"))
	down := func(port string) measure.Answer { return measure.Answer{Err: errors.New("reset on port " + port)} }
	for i, step := range []struct {
		answer        measure.Answer
		events        int
		values, times string
	}{
		{both, 2, "10 20 -", "1060 1060 -"},
		{of(series(10.3, "node", "one"), series(20, "node", "a/twin")), 0, "10 20 -", "1060 1060 -"},
		{of(series(11, "node", "one")), 1, "11 20 -", "1180 1060 -"},
		{of(series(11, "node", "one")), 1, "11 - -", "1180 - -"},
		{down("1"), 1, "11 - -", "1180 - -"},
		{down("2"), 1, "- - -", "- - -"},
		{down("3"), 0, "- - -", "- - -"},
		{both, 2, "10 20 -", "1480 1480 -"},
	} {
		if events := b.answer(step.answer); events != step.events || b.values("mem") != step.values || b.values("monitor-ts") != step.times {
			t.Fatalf("step %d: %d events, and the labels %q and %q", i, events, b.values("mem"), b.values("monitor-ts"))
		}
	}
	// A new leader cannot tell how old the labels are.
	b.tracker = measure.Tracker{Name: "mem", Generation: b.tracker.Generation}
	if b.answer(down("4")); b.values("mem") != "- - -" {
		t.Errorf("the labels are %q", b.values("mem"))
	}
}
