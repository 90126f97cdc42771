package converge_test

import (
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/schemas"
)

func probe() *schemas.Probe { return &schemas.Probe{TCPSocket: &schemas.TCPAction{Port: "80"}} }

func TestReadinessComesQuicklyGoesByTheThresholdAndSurvivesTheAgent(t *testing.T) {
	n := start(t, schemas.Template{Setup: &schemas.Setup{Readiness: probe()}})
	n.failing = []string{"main readiness"}
	n.run(time.Second).expect("start main", "running")
	n.run(1500*time.Millisecond).expect("", "running unready")
	n.lists("running: its readiness probe failed: no")
	n.failing = nil
	n.run(300*time.Millisecond).expect("", "running ready")

	n.failing = []string{"main readiness"}
	n.restart()
	n.run(19*time.Second).expect("", "running ready")
	n.run(2*time.Second).expect("", "running unready")
	n.restart()
	n.run(3*time.Second).expect("", "running, running unready")
}

func TestAStartUpProbeHoldsBackTheOthersAndFailsByItsPeriod(t *testing.T) {
	n := start(t, schemas.Template{Setup: &schemas.Setup{Startup: probe(), Liveness: &schemas.Probe{TCPSocket: probe().TCPSocket, PeriodSeconds: 1}}})
	n.failing = []string{"main start-up", "main liveness"}
	n.run(29*time.Second).expect("start main", "running, running unready")
	n.run(5*time.Second).expect("stop main, start main", "running unhealthy, restarting unhealthy, running unhealthy, running unready")
	n.failing = nil
	n.run(time.Second).expect("", "running ready")
}

func TestRepeatedKillsForLivenessAreACrashLoop(t *testing.T) {
	hook := schemas.Lifecycle{PreStop: &schemas.Hook{HTTPGet: &schemas.HTTPAction{Port: "http"}}}
	n := start(t, schemas.Template{Ports: []schemas.Port{{Name: "http", ContainerPort: 8080}}, Setup: &schemas.Setup{Liveness: probe(), Lifecycle: hook}})
	n.failing = []string{"main liveness"}
	n.run(31*time.Second).expect("start main, hook 8080, stop main, start main", "running ready, running unhealthy, restarting unhealthy, running ready unhealthy")
	if n.run(62 * time.Second); !strings.HasPrefix(n.listed(), "crashing: was stopped as its liveness probe failed") {
		t.Errorf("it lists %q", n.listed())
	}
}

func TestAProbeThatTheRuntimeCannotMakeKillsNothing(t *testing.T) {
	n := start(t, schemas.Template{Setup: &schemas.Setup{Liveness: probe()}})
	n.run(beat)
	for range 10 {
		n.now = n.now.Add(time.Minute)
		n.Checked(n.Next(n.now).Checks[0], converge.CheckResult{Failure: "the engine is away", Inconclusive: true}, n.now)
	}
	n.run(time.Second).expect("start main", "running ready")
}

func TestInitContainersRunInOrderAndOnceAcrossRestartsOfTheAgent(t *testing.T) {
	n := start(t, schemas.Template{Init: []schemas.TaskContainer{{Name: "a"}, {Name: "b"}}})
	n.exits["a"] = 0
	n.run(time.Minute).expect("start a, start b", "starting, starting")
	n.restart()
	n.run(time.Minute).expect("", "starting")
	n.lists("starting: running init container b")

	n.set("b", converge.Exited, 2)
	n.exits["b"] = 2
	n.run(600*time.Millisecond).expect("start b, start b", "restarting init-failed, restarting init-failed, crashing init-failed")
	if id, _ := n.OutputOf("t"); id != "b" {
		t.Errorf("the output is that of %s", id)
	}
	n.exits["b"] = 0
	n.run(time.Second).expect("start b, start main", "running ready init-failed")
	n.set("main", converge.Exited, 1)
	n.run(time.Second).expect("start main", "restarting exited, running ready exited")
}

func TestATaskIsUnreadyWhileASidecarIsDownAndStopsMainFirst(t *testing.T) {
	hook := schemas.Lifecycle{PreStop: &schemas.Hook{HTTPGet: &schemas.HTTPAction{Port: "9"}}}
	n := start(t, schemas.Template{Sidecars: []schemas.TaskContainer{{Name: "s", Setup: schemas.Setup{Liveness: probe(), Lifecycle: hook}}}})
	n.run(time.Second).expect("start main, start s", "running, running ready")
	n.restart()
	n.run(time.Second).expect("", "running ready")
	n.set("s", converge.Exited, 1)
	n.run(beat).lists("running: sidecar s: exited with code 1")
	n.run(time.Second).expect("start s", "running unready, running ready")
	n.failing = []string{"s liveness"}
	n.run(31*time.Second).expect("hook 9, stop s, start s", "running unready, running unready, running ready")

	n.order(func(c *schemas.Command) { c.Tasks, c.Templates = nil, nil })
	n.restart()
	n.run(time.Second).expect("stop main, hook 9, stop s, remove", "stopping, stopped")
}

func TestAStartUpProbeThatHasPassedIsMadeAgainOnlyAfterAnExit(t *testing.T) {
	setup := schemas.Setup{Startup: probe(), Readiness: probe()}
	n := start(t, schemas.Template{Setup: &setup, Sidecars: []schemas.TaskContainer{{Name: "s", Setup: setup}}})
	n.failing = []string{"main readiness"}
	n.run(5*time.Second).expect("start main, start s", "running, running unready")
	n.failing = []string{"main readiness", "main start-up", "s start-up"}
	for range 2 {
		n.restart()
		n.restart() // before it has seen its containers
		n.run(time.Minute).expect("", "running, running unready")
	}
	n.set("main", converge.Exited, 1)
	n.run(time.Second).restart()
	n.run(5 * time.Second).lists("running: its start-up probe failed: no")
}
