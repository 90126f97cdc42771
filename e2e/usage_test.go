package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

// used is a row of sums, in SQL's words.
type used struct {
	Sent, Received *float64
	CPU, Memory    float64
}

func (f *fleet) awaitUsage(what, from string, wanted func(used) bool) {
	f.t.Helper()
	await.True(f.t, what, func() (bool, string) {
		var rows []used
		text := f.skerry("sql", "-o", "json", "SELECT sum(bytes_out) AS sent, sum(bytes_in) AS received, "+from)
		return json.Unmarshal([]byte(text), &rows) == nil && len(rows) == 1 && wanted(rows[0]), text
	})
}

func TestTheBytesThatATaskMovesAreInSQL(t *testing.T) {
	const size = 4_000_000
	f, host := startCentre(t, append([]string{"--usage-every", "2s"}, brisk[:2]...)...), testhost.NewHost(t)
	a := f.join(host, "a", host.Socket)
	f.apply("plain", idle+", hostNetwork: true")
	web := f.deploy("web", fmt.Sprintf(`image: %s, ports: [{name: http, containerPort: 80}], sidecars: [{name: helper, %s}],
  command: [sh, -c, "trap exit TERM; yes x | tr -d '\\n' | head -c %d >/tmp/index.html; httpd -f -p 80 -h /tmp & wait"],
  readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}`, testhost.Busybox, idle, size))[0]
	url := "http://" + web.Endpoints["http"]
	fetch := func() {
		if page, err := get(url); len(page) != size {
			t.Fatalf("the page has %d bytes, %v", len(page), err)
		}
	}
	of := func(app string) string {
		return "sum(cpu_seconds) AS cpu, max(memory_bytes) AS memory FROM report.task_usage WHERE app = '" + app + "'"
	}
	// Headers add up to 5%.
	about := func(bytes *float64, pages float64) bool {
		return bytes != nil && *bytes >= pages*size && *bytes < 1.06*pages*size
	}

	fetch()
	f.awaitUsage("one page is counted", of("web"), func(u used) bool { return about(u.Sent, 1) && *u.Received < size/10 && u.CPU > 0 && u.Memory > 0 })
	f.awaitUsage("the line has it too", "1 AS cpu FROM report.line_usage", func(u used) bool { return u.Sent != nil && *u.Sent > size })
	f.awaitUsage("a task on the host's network has no traffic", of("plain"), func(u used) bool { return u.Memory > 0 && u.Sent == nil && u.Received == nil })

	// One page goes just before the agent is killed, one while it is down, and one while it is cut off.
	fetch()
	a.Kill()
	fetch()
	host.Cut()
	a.start()
	testhost.Run(t, host.Command("busybox", "wget", "-qO/dev/null", url))
	await.NoError(t, "usage is spooled", func() error { return exec.Command("sh", "-c", `ls "$0"/usage/*.json`, a.args[5]).Run() })
	host.Reconnect()

	// A job's counters are read once it has ended, and those of web as it is removed.
	f.apply("once", `image: `+testhost.Busybox+`, job: {backoffLimit: 0}, command: [wget, -qO/dev/null, "`+url+`"]`)
	f.awaitUsage("the job's page is counted", of("once"), func(u used) bool { return about(u.Received, 1) })
	fetch()
	f.skerry("delete", "app", "web")
	f.awaitUsage("each page is counted once", of("web"), func(u used) bool { return about(u.Sent, 6) })
}
