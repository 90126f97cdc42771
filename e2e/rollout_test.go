package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// slowWeb listens only a second after it starts, and answers with its variable VERSION.
const slowWeb = `command: [sh, -c, "trap exit TERM; sleep 1; echo $VERSION >/tmp/index.html; httpd -f -p 80 -h /tmp & wait"],
	ports: [{name: http, containerPort: 80}], readinessProbe: {httpGet: {path: /, port: http}, timeoutSeconds: 5},
	strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}`

// traffic is what a client saw that kept asking every task that the centre called ready.
type traffic struct {
	leastReady, mostTasks int
	answers               map[string]int
	// failed has the requests to tasks that were ready both before and after.
	failed []string
}

// underTraffic sends requests without a pause, for as long as change takes.
func (f *fleet) underTraffic(app string, change func()) traffic {
	ctx, stop := context.WithCancel(f.t.Context())
	seen := traffic{leastReady: 1000, answers: map[string]int{}}
	var asking sync.WaitGroup
	asking.Go(func() {
		for ctx.Err() == nil {
			tasks, err := f.api.Tasks(ctx, client.TaskFilter{App: app})
			if err != nil {
				continue
			}
			seen.mostTasks = max(seen.mostTasks, len(tasks))
			tasks = slices.DeleteFunc(tasks, func(t schemas.Task) bool { return !t.Ready })
			seen.leastReady = min(seen.leastReady, len(tasks))
			for _, task := range tasks {
				if page, err := get("http://" + task.Endpoints["http"]); err == nil {
					seen.answers[page]++
				} else if after, _ := f.api.Task(ctx, task.ID); after.Ready {
					seen.failed = append(seen.failed, fmt.Sprint(task.ID, err))
				}
			}
		}
	})
	func() {
		defer asking.Wait()
		defer stop()
		change()
	}()
	return seen
}

func TestUnderTrafficAnAppIsUpdatedRolledBackAndDrainedWithinItsBudget(t *testing.T) {
	t.Parallel()
	f := startCentre(t, "--postgres", "off", "--offer-every", "500ms")
	hostA, hostB := testhost.NewHost(t), testhost.NewHost(t)
	a := f.join(hostA, "a", hostA.Socket)
	f.join(hostB, "b", hostB.Socket)
	image := testhost.NewRegistry(t) + "/web:"
	for _, tag := range []string{"1", "2"} {
		hostA.Publish(image+tag, map[string][]byte{"version": []byte(tag)})
	}
	web := func(tag string) string {
		return fmt.Sprintf("image: %q, env: {VERSION: v%s}, replicas: 3, %s", image+tag, tag, slowWeb)
	}
	check := func(what string, seen traffic, versions ...string) {
		t.Helper()
		t.Logf("%s: %+v", what, seen)
		if seen.leastReady != 3 || seen.mostTasks != 4 || len(seen.failed) > 0 || len(seen.answers) != len(versions) ||
			slices.ContainsFunc(versions, func(v string) bool { return seen.answers[v] == 0 }) {
			t.Errorf("%s did not keep 3 of at most 4 tasks answering as %v", what, versions)
		}
	}
	f.deploy("web", web("1"))

	var updated []schemas.Task
	check("the update", f.underTraffic("web", func() { updated = f.deploy("web", web("2")) }), "v1", "v2")
	if history := f.skerry("rollout", "history", "web", "-o", "json"); strings.Count(history, "sha256:") != 2 {
		t.Errorf("each revision should have a digest: %s", history)
	}

	check("the bad revision", f.underTraffic("web", func() {
		apply := f.command("apply", "-f", "-", "--wait", "--timeout", "90s")
		apply.Stdin = strings.NewReader(manifest("web", strings.Replace(web("2"), "sleep 1;", "echo no such table; exit 3;", 1)))
		if output, err := apply.CombinedOutput(); err == nil || !strings.Contains(string(output), "no such table") || !strings.Contains(string(output), "code 3") {
			t.Errorf("apply should fail with the task's last lines: %v\n%s", err, output)
		}
		f.awaitTasks("web", 3, nil)
	}), "v2")
	status, err := f.command("rollout", "status", "web").CombinedOutput()
	if err == nil || !strings.Contains(string(status), "no such table") || !sameSet(runtimeIDs(updated), runtimeIDs(f.tasks("web"))) {
		t.Errorf("the same tasks should run, and the failure still be told: %v\n%s", err, status)
	}

	if dry := f.skerry("node", "drain", "a/a", "--dry-run"); !strings.Contains(dry, "web") || len(f.events(schemas.EventNodeCordoned)) > 0 {
		t.Errorf("a dry run should only name the app:\n%s", dry)
	}
	check("the drain", f.underTraffic("web", func() { f.skerry("node", "drain", "a/a", "--timeout", "90s") }), "v2")
	f.awaitTasks("web", 3, func(task schemas.Task) bool { return task.Node == "b" })
	if running := a.host.Docker("ps", "-q"); running != "" {
		t.Errorf("the drained node still runs %s", running)
	}
}

func TestAVolumeOutlastsAnUpdateARestartOfItsAgentAndItsApp(t *testing.T) {
	t.Parallel()
	f := startCentre(t, "--postgres", "off", "--offer-every", "500ms")
	host := testhost.NewHost(t)
	agents := map[string]*agent{"a": f.join(host, "a", host.Socket), "b": f.join(host, "b", host.Socket)}
	deploy := func(version, want string) schemas.Task {
		t.Helper()
		task := f.deploy("db", `image: `+testhost.Busybox+`, env: {V: `+version+`}, ports: [{name: http, containerPort: 80}], readinessProbe: {httpGet: {port: 80}},
			command: [sh, -c, "trap exit TERM; printf $V >>/data/index.html; httpd -f -p 80 -h /data & wait"],
			volumes: [{name: data, local: {}}], volumeMounts: [{name: data, mountPath: /data}]`)[0]
		if page, err := get("http://" + task.Endpoints["http"]); page != want {
			t.Fatalf("the volume holds %q (%v), want %q", page, err, want)
		}
		return task
	}
	home := agents[deploy("a", "a").Node]
	deploy("b", "ab")
	home.Kill()
	home.start()
	deploy("c", "abc")

	if output, err := f.command("delete", "volume", "db.data.0").CombinedOutput(); err == nil || !strings.Contains(string(output), "is mounted by db-") {
		t.Errorf("a volume in use should stay: %v\n%s", err, output)
	}
	f.skerry("delete", "app", "db", "--wait")
	deploy("d", "abcd")
	f.skerry("delete", "app", "db", "--wait")
	f.skerry("delete", "volume", "db.data.0")
	f.awaitEvent(schemas.EventVolumeRemoved, func(e schemas.EventData) bool { return e.Node == home.name })
	if left := host.Docker("volume", "ls", "-q"); left != "" {
		t.Errorf("the engine still has %s", left)
	}
	deploy("e", "e")
}

func TestAppsScaleByTheCPUAndTrafficOfTheirContainers(t *testing.T) {
	t.Parallel()
	f := startCentre(t, "--postgres", "off", "--offer-every", "500ms")
	host := testhost.NewHost(t)
	f.join(host, "a", host.Socket)
	f.apply("busy", `image: `+testhost.Busybox+`, command: [sh, -c, "trap exit TERM; while [ ! -e /tmp/rest ]; do :; done; sleep 9999 & wait"],
		resources: {cpu: 50m}, autoscale: {maxReplicas: 2, targetCPUUtilizationPercentage: 40, scaleDownAfterSeconds: 1}`)
	web := f.deploy("web", `image: `+testhost.Busybox+`, `+serving+`, autoscale: {maxReplicas: 2, targetBandwidth: 5k, scaleDownAfterSeconds: 1}`)
	for _, task := range f.awaitTasks("busy", 2, nil) {
		f.skerry("exec", task.ID, "--", "touch", "/tmp/rest")
	}
	await.True(t, "web grows under requests", func() (bool, []schemas.Task) {
		_, _ = get("http://" + web[0].Endpoints["http"])
		tasks := f.tasks("web")
		return len(tasks) == 2, tasks
	})
	f.awaitTasks("busy", 1, nil)
	f.awaitTasks("web", 1, nil)
}
