package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// local runs one of the agent's own commands.
func (a *agent) local(args ...string) string {
	a.fleet.t.Helper()
	dir := a.args[slices.Index(a.args, "--data-dir")+1]
	return testhost.Run(a.fleet.t, a.host.Command(filepath.Join(bin, "skerry-agent"), append(args, "--data-dir", dir)...))
}

func TestAStopTaskIsKilledByItsWatchdogBeforeItIsReplacedAndTheNodeCanBeReadOffline(t *testing.T) {
	f := startCentre(t, append(brisk, "--postgres", "off")...)
	first, second := testhost.NewHost(t), testhost.NewHost(t)
	a := f.join(first, "a", first.Socket)
	// It does not heed SIGTERM.
	solo := f.deploy("solo", `image: `+testhost.Busybox+`, whenDisconnected: stop, terminationGracePeriodSeconds: 1, command: [sleep, "9999"]`)[0]
	kept := f.deploy("kept", `image: `+testhost.Busybox+`, whenDisconnected: keep, `+serving)[0]
	b := f.join(second, "b", second.Socket)
	access := first.Docker("inspect", "--format", "{{with .HostConfig}}{{.Privileged}} {{.NetworkMode}} {{.CapAdd}}{{end}}{{range .Mounts}} {{.Destination}}:{{.RW}}{{end}}", kept.RuntimeID)
	if !sameSet(strings.Fields(access), []string{"false", "container:skerry-" + kept.ID + "__holder", "[]", "/etc/hosts:false", "/etc/hostname:false", "/etc/resolv.conf:false"}) {
		t.Errorf("a task has %s", access)
	}

	first.Cut()
	await.True(t, "the agent says that it is cut off", func() (bool, string) {
		status := a.local("status")
		return strings.Contains(status, "down for") && strings.Contains(status, kept.ID), status
	})
	a.Kill()
	await.True(t, "the successor runs", func() (bool, []string) {
		successors := b.containers()
		if len(successors) > 0 && slices.Contains(a.containers(), solo.RuntimeID) {
			t.Fatal("there are two copies")
		}
		return len(successors) > 0, successors
	})
	if status, output := a.local("status"), a.local("logs", "kept"); !strings.Contains(status, "not running") || !strings.Contains(status, "0s left") || output != "serving" {
		t.Errorf("the status is\n%s\nand the output %q", status, output)
	}

	// It holds a command with the old task, which it must not start again.
	a.start()
	first.Reconnect()
	f.awaitNode("a", isReady)
	f.awaitTasks("kept", 1, nil)
	if strings.Contains(a.Output(), "started a task") || !slices.Equal(a.containers(), []string{kept.RuntimeID}) {
		t.Errorf("it runs %v", a.containers())
	}
	await.True(t, "the site's link is described", func() (bool, []schemas.Site) {
		var sites []schemas.Site
		_ = json.Unmarshal([]byte(f.skerry("get", "sites", "-o", "json")), &sites)
		return sites[0].Reconnects == 1 && sites[0].RoundTripMillis > 0 && sites[0].LastDisconnect.Cause == "the agent was restarted", sites
	})
}

// smallDisk returns a folder, and what fills its disk until it is undone.
func smallDisk(t *testing.T) (dir string, fill func() (undo func())) {
	t.Helper()
	testhost.Need(t)
	disk := t.TempDir()
	testhost.Run(t, exec.Command("mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", disk))
	t.Cleanup(func() { _ = exec.Command("umount", "--lazy", disk).Run() })
	return filepath.Join(disk, "data"), func() func() {
		filler := filepath.Join(disk, "filler")
		if err := os.WriteFile(filler, make([]byte, 100<<20), 0o600); err == nil {
			t.Fatal("the disk is not full")
		}
		return func() { testhost.Run(t, exec.Command("rm", filler)) }
	}
}

func TestAFullDiskRefusesChangesAndRecovers(t *testing.T) {
	dir, fill := smallDisk(t)
	f := &fleet{t: t, dir: dir, listen: testhost.FreeAddress(t, testhost.Switch)}
	f.args = slices.Concat([]string{"server", "--postgres", "off", "--data-dir", f.dir, "--listen", f.listen}, brisk)
	f.start()
	startSimulated(f, "a")
	before := f.deploy("web", "image: x")

	makeRoom := fill()
	refuses := func() {
		t.Helper()
		apply := f.command("apply", "-f", "-")
		apply.Stdin = strings.NewReader(manifest("refused", "image: x"))
		if output, err := apply.CombinedOutput(); err == nil || !bytes.Contains(output, []byte("nothing was changed, as the centre's disk is full")) {
			t.Errorf("an apply gives %v: %s", err, output)
		}
		if status := f.skerry("status"); !strings.Contains(status, "disk is full") || len(f.tasks("")) != 1 {
			t.Errorf("the status is\n%s", status)
		}
	}
	refuses()
	f.skerry("backup", filepath.Join(t.TempDir(), "backup"))
	f.server.Kill()
	f.start()
	refuses()

	makeRoom()
	f.deploy("later", "image: x")
	if tasks := f.tasks(""); len(tasks) != 2 || tasks[1].RuntimeID != before[0].RuntimeID {
		t.Errorf("the tasks are %+v", tasks)
	}
	f.neverSaw(schemas.EventNodeLost)
}

func TestAfterTenTimeoutsWithoutTheCentreOrItsNATSOnlyANodeThatDiedIsReplaced(t *testing.T) {
	for _, down := range []string{"the centre", "NATS"} {
		t.Run(down, func(t *testing.T) {
			testhost.Need(t)
			t.Parallel()
			const lostAfter = 3 * time.Second
			host := testhost.NewMachine(t)
			nats := startMember(t, host, filepath.Join(bin, "nats-server"), "-js", "-sd", t.TempDir())
			f, server := startOne(t, "--postgres", "off", "--nats", "nats://"+host.Address, "--lost-after", lostAfter.String())
			agents := []*member{startSimulated(f, "a"), startSimulated(f, "b"), startSimulated(f, "c")}
			before := slices.DeleteFunc(f.deploy("web", "image: x, replicas: 3"), func(task schemas.Task) bool { return task.Node == "c" })

			heal := map[string]*member{"the centre": server, "NATS": nats}[down].suffer("kill")
			agents[2].Kill()
			back := time.Now().Add(10 * lostAfter)
			await.True(t, "ten timeouts have passed", func() (bool, time.Time) { return time.Now().After(back), back })
			heal()
			after := await.True(t, "the dead node's task is replaced", func() (bool, []schemas.Task) {
				tasks, _ := f.api.Tasks(t.Context(), client.TaskFilter{})
				tasks = slices.DeleteFunc(tasks, func(task schemas.Task) bool { return task.Node == "c" || !task.Ready })
				return len(tasks) == 3, tasks
			})
			lost, kept := f.events(schemas.EventNodeLost), runtimeIDs(after)
			if time.Since(back) < lostAfter || len(lost) != 1 || len(f.events(schemas.EventTaskPlaced)) != 4 || !slices.Contains(kept, before[0].RuntimeID) || !slices.Contains(kept, before[1].RuntimeID) {
				t.Errorf("after %s, these are lost: %+v; the tasks were %+v, and are %+v", time.Since(back), lost, before, after)
			}
		})
	}
}
