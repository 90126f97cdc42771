package plan_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// recorded is what kube-scheduler 1.34 made of one incoming pod; see testdata/README.md.
type recorded struct {
	Name                    string
	Namespaces, Nodes, Pods []json.RawMessage
	Incoming                json.RawMessage
	Feasible                []string
	Scores                  map[string]map[string]int
}

var scoreNames = map[string]string{
	"NodeAffinity": schemas.ScoreNodeAffinity, "InterPodAffinity": schemas.ScorePodAffinity,
	"PodTopologySpread": schemas.ScoreSpread, "TaintToleration": schemas.ScoreTaints,
}

func planOn(t *testing.T, under *policy.Policy, fleet, incoming []byte, without ...string) schemas.Plan {
	t.Helper()
	file := filepath.Join(t.TempDir(), "fleet")
	if err := os.WriteFile(file, fleet, 0o600); err != nil {
		t.Fatal(err)
	}
	read, err := manifest.ReadFleet(file, time.Unix(2e9, 0))
	if err != nil {
		t.Fatal(err)
	}
	request := schemas.PlanRequest{Explain: true, Without: without}
	if incoming != nil {
		set := manifest.Set{Pods: true}
		set.Read("incoming", bytes.NewReader(incoming))
		if request.Manifests, err = set.Manifests(); err != nil {
			t.Fatal(err)
		}
	}
	planned, err := read.Run(t.Context(), under, request)
	if err != nil {
		t.Fatal(err)
	}
	return planned
}

// withoutStage would match a namespace with no labels. In an incoming pod, kube-scheduler 1.34.3 takes
// such a selector to match every namespace. Skerry does what Kubernetes documents.
const withoutStage = `"namespaceSelector":{"matchExpressions":[{"key":"stage","operator":"DoesNotExist"}]}`

func TestANegativeNamespaceSelectorLeavesOutWhatItNames(t *testing.T) {
	fleet := ""
	for _, tenant := range []string{"staged", "plain"} {
		labels := map[string]string{"staged": "{stage: prod}", "plain": "{}"}[tenant]
		fleet += fmt.Sprintf(`---
{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: %s}}
---
{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {host: %[1]s}}, status: {allocatable: {cpu: "1", memory: 1Gi, pods: "9"}, conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: %[1]s}, spec: {nodeName: %[1]s, containers: [{name: c, image: i}]}}
`, tenant, labels)
	}
	incoming := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "new"}, "spec": {"containers": [{"name": "c", "image": "i"}], "affinity": {"podAntiAffinity":
		{"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": {}, "topologyKey": "host", ` + withoutStage + `}]}}}}`
	planned := planOn(t, policy.Stored(t.Context(), schemas.Policy{}), []byte(fleet), []byte(incoming))
	recorded{Name: t.Name(), Feasible: []string{"staged"}}.compare(t, planned.Apps[0])
}

func TestPlansAgreeWithKubeScheduler(t *testing.T) {
	builtIn := policy.Stored(t.Context(), schemas.Policy{})
	for name, want := range map[string]int{"kube-scheduler.jsonl.gz": 324, "kube-scheduler-more.jsonl.gz": 500} {
		compressed, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		lines, err := gzip.NewReader(bytes.NewReader(compressed))
		if err != nil {
			t.Fatal(err)
		}
		count := 0
		for cases := json.NewDecoder(lines); cases.More(); count++ {
			var c recorded
			if err := cases.Decode(&c); err != nil {
				t.Fatal(err)
			}
			fleet, _ := json.Marshal(map[string][]json.RawMessage{"items": slices.Concat(c.Namespaces, c.Nodes, c.Pods)})
			asRead := bytes.ReplaceAll(c.Incoming, []byte(withoutStage), []byte(`"namespaceSelector":{}`))
			c.compare(t, planOn(t, builtIn, fleet, asRead).Apps[0])
		}
		if count != want {
			t.Errorf("%s has %d cases, want %d", name, count, want)
		}
	}
}

func (c recorded) compare(t *testing.T, app schemas.PlannedApp) {
	t.Helper()
	var feasible []string
	for _, verdict := range app.Candidates {
		if verdict.Feasible {
			feasible = append(feasible, verdict.Node)
		} else if len(verdict.Reasons) == 0 || len(verdict.Remedies) != len(verdict.Reasons) {
			t.Errorf("%s: %s is refused for %q, with the remedies %q", c.Name, verdict.Node, verdict.Reasons, verdict.Remedies)
		}
		for plugin, scores := range c.Scores {
			got, inPlay := verdict.Scores[scoreNames[plugin]]
			if !inPlay && plugin == "TaintToleration" {
				got = 100 // no node has a taint that counts
			}
			if want, scored := scores[verdict.Node]; scored && got != want {
				t.Errorf("%s: %s on %s is %d, want %d", c.Name, plugin, verdict.Node, got, want)
			}
		}
	}
	if !slices.Equal(feasible, c.Feasible) || len(app.Placed) != min(1, len(feasible)) || len(app.Placed) == 1 && !slices.Contains(feasible, app.Placed[0].Node) {
		t.Errorf("%s: %v are feasible, want %v; it is placed on %v", c.Name, feasible, c.Feasible, app.Placed)
	}
}
