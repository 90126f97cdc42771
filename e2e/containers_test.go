package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const busyboxImage = "image: " + testhost.Busybox

// equipped has one of everything. Each step of its life leaves a word in its volume.
const equipped = busyboxImage + `, ports: [{name: http, containerPort: 80}], terminationGracePeriodSeconds: 30,
  command: [sh, -c, "trap 'echo signal >>/data/life; exit' USR1; httpd -p 80 -h /www; sleep 9999 & wait"],
  volumes: [{name: www, emptyDir: {}}, {name: data, local: {}}, {name: key, secret: {secretName: key}}],
  volumeMounts: [{name: www, mountPath: /www}, {name: data, mountPath: /data}],
  readinessProbe: {httpGet: {port: http, path: /index.html}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 2},
  livenessProbe: {exec: {command: [sh, -c, "! rm /tmp/stuck"]}, periodSeconds: 2, timeoutSeconds: 20, failureThreshold: 1},
  lifecycle: {preStop: {exec: {command: [sh, -c, "echo hook >>/data/life"]}}, stopSignal: SIGUSR1},
  initContainers: [{name: fill, ` + busyboxImage + `, command: [sh, -c, "echo init >>/data/life; echo $KEY $(cat /key/value) $SKERRY_REPLICA >/www/index.html"],
    envValueFrom: {KEY: {secretKeyRef: {name: key, key: value}}},
    volumeMounts: [{name: www, mountPath: /www}, {name: data, mountPath: /data}, {name: key, mountPath: /key}]}],
  sidecars: [{name: side, ` + busyboxImage + `, command: [sh, -c, "trap 'echo sidecar >>/data/life; exit' TERM; httpd -p 81; sleep 9999 & wait"],
    startupProbe: {tcpSocket: {port: 81}}, readinessProbe: {exec: {command: [wget, -qO-, "127.0.0.1"]}, timeoutSeconds: 20}, volumeMounts: [{name: data, mountPath: /data}]}]`

func (f *fleet) applyText(text string) {
	f.t.Helper()
	cmd := f.command("apply", "-f", "-")
	cmd.Stdin = strings.NewReader(text)
	testhost.Run(f.t, cmd)
}

// awaitTask waits until one of an app's tasks, of which the ended ones count, is as wanted.
func (f *fleet) awaitTask(app, what string, wanted func(schemas.Task) bool) schemas.Task {
	f.t.Helper()
	tasks := await.True(f.t, "a task of "+app+" "+what, func() (bool, []schemas.Task) {
		tasks, _ := f.api.Tasks(f.t.Context(), client.TaskFilter{App: app, Ended: true})
		return slices.ContainsFunc(tasks, wanted), tasks
	})
	return tasks[slices.IndexFunc(tasks, wanted)]
}

func TestATaskWithProbesPartsAndVolumesLivesThroughRestartsOfItsAgent(t *testing.T) {
	t.Parallel()
	const secret = "correct-horse"
	f, host := startCentre(t, "--postgres", "off"), testhost.NewHost(t)
	a := f.join(host, "a", host.Socket)
	f.applyText("{apiVersion: skerry/v1, kind: Secret, metadata: {name: key}, spec: {stringData: {value: " + secret + "}}}")
	f.apply("once", busyboxImage+`, job: {}, command: [echo, done], sidecars: [{name: side, `+idle+`}]`)
	f.apply("broken", idle+`, initContainers: [{name: first, `+busyboxImage+`, command: [sh, -c, "echo no database; exit 3"]}]`)
	task := f.deploy("web", equipped)[0]
	if page, err := get("http://" + task.Endpoints["http"]); page != secret+" "+secret+" 0" {
		t.Errorf("the page is %q, %v", page, err)
	}
	broken := f.awaitTask("broken", "crashes", func(t schemas.Task) bool {
		return t.State == schemas.TaskCrashing && t.Reason == schemas.ReasonInitFailed
	})
	if output := f.skerry("logs", broken.ID); !strings.Contains(output, "no database") {
		t.Errorf("the output of a task whose init container fails is %q", output)
	}
	f.skerry("delete", "app", "broken")
	job := f.awaitTask("once", "has completed", func(t schemas.Task) bool { return t.State == schemas.TaskCompleted })

	a.Kill()
	stored, err := os.ReadFile(filepath.Join(a.args[slices.Index(a.args, "--data-dir")+1], "tasks.json"))
	if err != nil || strings.Contains(string(stored)+a.Output(), secret) {
		t.Errorf("the agent has stored or logged the secret: %v", err)
	}
	a.start()
	f.deploy("later", idle)
	for _, event := range f.events(schemas.EventTaskUnready) {
		if event.App == "web" {
			t.Errorf("a restart of the agent made it unready: %+v", event)
		}
	}
	await.True(t, "the job's holder has gone", func() (bool, string) {
		holders := host.Docker("ps", "-aq", "--filter", "label=skerry.holder="+job.ID)
		return holders == "", holders
	})
	if output := f.skerry("logs", job.ID); output != "done" || len(host.Containers("skerry.app=once")) > 0 {
		t.Errorf("the job printed %q, and %q still run", output, host.Containers("skerry.app=once"))
	}

	host.Docker("exec", task.RuntimeID, "mv", "/www/index.html", "/www/aside")
	f.awaitTask("web", "is unready", func(t schemas.Task) bool {
		return !t.Ready && t.Reason == schemas.ReasonUnready && strings.Contains(t.Message, "GET /index.html on port 80: status 404")
	})
	host.Docker("exec", task.RuntimeID, "sh", "-c", "mv /www/aside /www/index.html; touch /tmp/stuck")
	f.awaitTasks("web", 1, func(t schemas.Task) bool { return t.Restarts == 1 })

	a.Kill()
	f.skerry("delete", "app", "web")
	f.skerry("delete", "app", "once")
	a.start()
	await.True(t, "just one container, its holder and one volume are left", func() (bool, []string) {
		left := strings.Fields(host.Docker("ps", "-aq") + " " + host.Docker("volume", "ls", "-q"))
		return len(left) == 3, left
	})
	life := host.Docker("run", "--rm", "-v", host.Docker("volume", "ls", "-q")+":/data", testhost.Busybox, "cat", "/data/life")
	if got := strings.Join(strings.Fields(life), " "); got != "init hook signal hook signal sidecar" {
		t.Errorf("its life was: %s", got)
	}
	await.NoError(t, "the volume can be deleted", func() error { return f.command("delete", "volume", "web.data.0").Run() })
	await.True(t, "it has gone", func() (bool, []schemas.Volume) {
		volumes, err := f.api.Volumes(t.Context(), "")
		return err == nil && len(volumes) == 0 && host.Docker("volume", "ls", "-q") == "", volumes
	})
}
