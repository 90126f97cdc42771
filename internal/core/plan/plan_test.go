package plan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

func node(name, site, cpu, spec string) string {
	return fmt.Sprintf("---\n{kind: Node, metadata: {name: %s, labels: {skerry/site: %s, kubernetes.io/hostname: %[1]s}}, spec: {%[4]s}, status: {allocatable: {cpu: %[3]q}}}\n", name, site, cpu, spec)
}

// pod takes the insides of its metadata and of its spec.
func pod(metadata, cpu, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: c, image: x, resources: {requests: {cpu: %q}}}], %s}}\n", metadata, cpu, spec)
}

func app(spec string) string {
	return "{apiVersion: skerry/v1, kind: App, metadata: {name: new}, spec: {image: x, " + spec + "}}"
}

// summary has each app as NAME +STARTS -STOPS !STRANDED ?PENDING.
func summary(planned schemas.Plan) string {
	var parts []string
	for _, app := range planned.Apps {
		parts = append(parts, app.Name)
		for i, tasks := range [][]schemas.PlannedTask{app.Placed, app.Stopped, app.Stranded} {
			for _, task := range tasks {
				parts = append(parts, "+-!"[i:i+1]+task.Node)
			}
		}
		if app.Pending > 0 {
			parts = append(parts, fmt.Sprint("?", app.Pending))
		}
	}
	return strings.Join(parts, " ")
}

func TestAPlanFollowsEverythingToItsEnd(t *testing.T) {
	builtIn := policy.Stored(t.Context(), schemas.Policy{})
	two := node("n1", "a", "2", "") + node("n2", "b", "1", "")
	for name, c := range map[string]struct{ fleet, incoming, without, want string }{
		"replicas count against each other": {node("n1", "a", "2", ""), app("replicas: 3, resources: {cpu: 1}"), "", "new +n1 +n1 ?1"},
		"a victim moves on":                 {two + pod("low", "1", "nodeName: n1"), pod("new", "2", "priority: 5"), "", "new +n1 low +n2 -n1"},
		"a pod that has ended holds nothing": {
			node("n1", "a", "2", "") + strings.Replace(pod("done", "2", "nodeName: n1"), "}}\n", "}, status: {phase: Succeeded}}\n", 1), pod("new", "2", ""), "", "new +n1",
		},
		"a pod that names its node":   {two, pod("new", "2", "nodeName: n2"), "", "new ?1"},
		"the host's network":          {node("n1", "a", "2", "") + "---\n{kind: Pod, metadata: {name: p}, spec: {nodeName: n1, hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]}}", app("ports: [{hostPort: 80}]"), "", "new ?1"},
		"a site's tasks move":         {two + pod("web", "1", "nodeName: n1"), "", "site/a", "web +n2 -n1"},
		"or are stranded":             {two + pod("web", "2", "nodeName: n1"), "", "site/a", "web !n1 ?1"},
		"as a daemon always is":       {two + pod("log, ownerReferences: [{kind: DaemonSet}]", "0", "nodeName: n1"), "", "node/a/n1", "log !n1"},
		"a loss and an apply at once": {two, app("replicas: 2, resources: {cpu: 1}"), "site/a", "new +n2 ?1"},
	} {
		var incoming []byte
		if c.incoming != "" {
			incoming = []byte(c.incoming)
		}
		if got := summary(planOn(t, builtIn, []byte(c.fleet), incoming, strings.Fields(c.without)...)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheNearestMissHasTheFewestAndSmallestObstacles(t *testing.T) {
	builtIn := policy.Stored(t.Context(), schemas.Policy{})
	const taint = "taints: [{key: gpu, effect: NoSchedule}]"
	for want, fleet := range map[string]string{
		"n2: it has 3 free; ask for no more than that, or find it 1 more":                                    node("n1", "a", "1", "") + node("n2", "a", "3", "") + node("n3", "a", "9", taint),
		"n3: add the toleration {key: gpu, operator: Exists}, or run skerry node taint a/n3 gpu:NoSchedule-": node("n1", "a", "3", taint) + node("n3", "a", "9", taint),
	} {
		nearest := planOn(t, builtIn, []byte(fleet), []byte(app("resources: {cpu: 4}"))).Apps[0].Nearest
		if got := nearest.Node + ": " + strings.Join(nearest.Remedies, "; "); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestAMistakeInAFleetOrAPodHasItsLine(t *testing.T) {
	good := node("n1", "a", "2", "")
	for text, want := range map[string]string{
		"":                                 "has no Node",
		good + good:                        `fleet:4: metadata.name: "n1" names two nodes`,
		good + node("n2", "a", "lots", ""): "fleet:4: quantities must match",
		good + "---\nkind: Node\nmetadata:\n  name: n2\n  labels:\n    mem: 80":                    "fleet:7: metadata.labels: cannot be a number; write text, in quotes",
		"{\"items\": [\n{\"kind\": \"Node\",\n\"metadata\": {\"name\": \"n\"},\n\"status\": {}}]}": "fleet:4: status.allocatable: is missing",
		good + "---\n[": "not valid YAML",
	} {
		file := filepath.Join(t.TempDir(), "fleet")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := manifest.ReadFleet(file, time.Time{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q\n got: %v\nwant: %s", text, err, want)
		}
	}
	const head = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers: [{name: c, image: x}]\n"
	for text, want := range map[string]string{
		"  nodeSelectr: {a: b}":                      "pod:6: spec.nodeSelectr: unknown field",
		"  tolerations:\n  - key: a\n    effect: No": `pod:8: spec.tolerations[0].effect: "No" is not an effect`,
		"  priorityClassName: high":                  "pod:6: spec.priorityClassName: names a class",
	} {
		set := manifest.Set{Pods: true}
		set.Read("pod", strings.NewReader(head+text))
		if _, err := set.Manifests(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q\n got: %v\nwant: %s", text, err, want)
		}
	}
}
