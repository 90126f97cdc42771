package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

func (w *world) runOf(app string) schemas.Run { return *w.progress(app).Run }

func TestAJobRunsToItsCompletionsAndThenNoMore(t *testing.T) {
	w := fleetOf(t, 2, 2)
	w.apply("batch", "replicas: 2, job: {completions: 5}")
	if seen := w.until("batch", schemas.RolloutComplete); seen.tasks != 2 || w.runOf("batch").Succeeded != 5 {
		t.Fatalf("%+v, %+v", seen, w.runOf("batch"))
	}
	for _, n := range w.nodes {
		n.reboot()
	}
	w.apply("batch", "replicas: 3, job: {completions: 5}")
	kept := 0
	w.settle()
	for _, n := range w.nodes {
		kept += len(n.containers)
	}
	if w.count(schemas.EventTaskPlaced) != 5 || kept != 5 || w.running("batch") != "0 0 0 0" || w.count(schemas.EventZombieFound) > 0 {
		t.Errorf("%d tasks were placed, and %d are kept", w.count(schemas.EventTaskPlaced), kept)
	}
	if w.deploy("batch", "image: y, everyNode: true, job: {}"); w.runOf("batch").Number != 2 || w.runOf("batch").Succeeded != 4 {
		t.Errorf("%+v", w.runOf("batch"))
	}
	w.delete("batch")
	w.settle()
	for _, n := range w.nodes {
		if len(n.containers) > 0 {
			t.Errorf("%s still has %s", n.id, n.containers[0].Task)
		}
	}
}

func TestAJobThatFailsIsTriedAgainUpToItsLimitOrDeadline(t *testing.T) {
	for spec, want := range map[string]string{
		"image: crash, job: {backoffLimit: 2}":            "3 tasks failed; the last, batch-",
		"image: missing, job: {activeDeadlineSeconds: 4}": "within its deadline of 4s",
	} {
		w := fleetOf(t, 1, 2)
		w.apply("batch", spec)
		w.run(30 * second)
		if run := w.runOf("batch"); run.State != schemas.RunFailed || !strings.Contains(run.Message, want) || len(w.state.Tasks) > 0 || w.progress("batch").Converged {
			t.Errorf("%s: %+v", spec, run)
		}
	}
}

func TestAJobOnALostNodeRunsAgainElsewhere(t *testing.T) {
	w := fleetOf(t, 1, 2)
	w.avail(1, schemas.Cordoned)
	w.apply("batch", "job: {backoffLimit: 0}")
	w.run(2)
	w.nodes[0].cut = true
	w.avail(1, "")
	w.until("batch", schemas.RolloutComplete)
	w.nodes[0].cut = false
	if w.settle(); w.runOf("batch").Succeeded != 1 || w.nodes[1].made != 1 {
		t.Errorf("%+v", w.runOf("batch"))
	}
}

func TestAScheduleRunsAJobOnTimeAndMakesUpForOneMissedRunOnly(t *testing.T) {
	w := fleetOf(t, 1, 1)
	w.deploy("cron", `job: {schedule: "* * * * *"}`)
	next := w.runOf("cron").Next
	w.run(185 * second)
	if run := w.runOf("cron"); run.Number != 3 || run.State != schemas.RunSucceeded || run.Started.Sub(next.Add(2*time.Minute)).Abs() > time.Second {
		t.Fatalf("%+v, and the first was due at %s", run, next)
	}
	w.now = w.now.Add(time.Hour)
	if w.run(3 * second); w.runOf("cron").Number != 4 || len(w.nodes[0].containers) != 3 {
		t.Errorf("%+v, with %d containers", w.runOf("cron"), len(w.nodes[0].containers))
	}
	w.apply("cron", `job: {schedule: "* * * * *", startingDeadlineSeconds: 5}`)
	w.now = w.now.Add(time.Hour).Truncate(time.Minute).Add(10 * time.Second)
	if w.run(3 * second); w.runOf("cron").Number != 4 {
		t.Errorf("%+v", w.runOf("cron"))
	}
	w.apply("cron", `job: {schedule: "* * * * *", suspend: true}`)
	if w.run(70 * second); w.runOf("cron").Number != 4 {
		t.Errorf("%+v", w.runOf("cron"))
	}
}

// loaded shares a load among the tasks of each site, for a time.
func (w *world) loaded(ticks int, bySite map[string]schemas.Use) {
	for range ticks {
		inSite := map[string]int64{}
		for _, n := range w.nodes {
			inSite[n.id.Site] += int64(len(n.runningOf("web")))
		}
		for _, n := range w.nodes {
			tasks, all := int64(len(n.runningOf("web"))), bySite[n.id.Site]
			if n.offer.Apps = nil; tasks > 0 {
				n.offer.Apps = map[string]schemas.Use{"default/web": {Tasks: int(tasks), CPUMillis: all.CPUMillis * tasks / inSite[n.id.Site], Bits: all.Bits * tasks / inSite[n.id.Site]}}
			}
		}
		w.todo.Fleet = true
		w.run(1)
	}
}

func TestAnAppGrowsWithItsLoadAtOnceAndShrinksAfterAWhile(t *testing.T) {
	w := fleetOf(t, 1, 2)
	const spec = "resources: {cpu: 200m}, autoscale: {minReplicas: 2, maxReplicas: 8, targetCPUUtilizationPercentage: 50, scaleDownAfterSeconds: 20}"
	w.deploy("web", spec)
	for _, step := range []struct {
		seconds   int
		cpuMillis int64
		want      int
	}{{5, 210, 2}, {5, 600, 6}, {5, 5000, 8}, {15, 100, 8}, {10, 400, 4}, {25, 0, 2}} {
		w.loaded(step.seconds*second, map[string]schemas.Use{"s0": {CPUMillis: step.cpuMillis}})
		if w.apply("web", spec); w.progress("web").Ready != step.want || w.progress("web").Revision != 1 {
			t.Fatalf("%+v: %+v", step, w.progress("web"))
		}
	}
}

func TestEachSiteScalesByItsOwnTrafficAndNotWhileItIsUnheard(t *testing.T) {
	w := fleetOf(t, 3, 1)
	w.deploy("web", "perSite: 1, autoscale: {maxReplicas: 5, targetBandwidth: 10M, scaleDownAfterSeconds: 0}")
	w.loaded(5*second, map[string]schemas.Use{"s0": {Bits: 30e6}, "s1": {Bits: 20e6}})
	w.nodes[0].stale = true
	if w.loaded(5*second, nil); w.running("web") != "3 1 1" || w.count(schemas.EventAppScaled) != 3 {
		t.Errorf("it runs as %s, after %d changes", w.running("web"), w.count(schemas.EventAppScaled))
	}
}

func TestASuspendedJobNeitherRunsNorMissesItsDeadline(t *testing.T) {
	w := fleetOf(t, 1, 1)
	w.apply("cron", "job: {suspend: true}")
	w.apply("cron", `job: {suspend: true, schedule: "@daily"}`)
	w.apply("batch", "job: {activeDeadlineSeconds: 20}")
	w.run(3)
	w.apply("batch", "job: {activeDeadlineSeconds: 20, suspend: true}")
	w.run(60 * second)
	if w.deploy("batch", "job: {activeDeadlineSeconds: 20}"); w.runOf("batch").State != schemas.RunSucceeded || w.runOf("cron").Number != 0 {
		t.Errorf("%+v and %+v", w.runOf("batch"), w.runOf("cron"))
	}
}

func TestARunWaitsForTheTasksOfTheOneBeforeToEnd(t *testing.T) {
	w := fleetOf(t, 1, 1)
	w.nodes[0].slow = true
	w.apply("batch", "job: {}")
	w.run(3)
	w.apply("batch", "args: [again], job: {}")
	if seen := w.until("batch", schemas.RolloutComplete); seen.tasks != 1 || w.runOf("batch").Number != 2 {
		t.Errorf("%+v, %+v", seen, w.runOf("batch"))
	}
}
