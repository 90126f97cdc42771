package ingest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// awaitSameAsAPI waits until an event has been, and the rows say of apps and tasks what the API does.
func (f fleet) awaitSameAsAPI(after schemas.EventType) {
	f.t.Helper()
	f.awaitRows("SELECT count(*) > 0 FROM report.events WHERE type = '"+string(after)+"'", "[[true]]")
	await.True(f.t, "the rows are as the API has it after "+string(after), func() (bool, [2]string) {
		apps, _ := f.Apps(f.t.Context(), "")
		tasks, _ := f.Tasks(f.t.Context(), client.TaskFilter{Ended: true})
		var lines [][]string
		for _, a := range apps {
			lines = append(lines, []string{fmt.Sprintf("%s %s %d %d %d", a.Name, a.Image, a.Revision, a.Desired, a.Ready)})
		}
		for _, t := range tasks {
			lines = append(lines, []string{fmt.Sprintf("%s %d %s %s %t", t.ID, t.Revision, t.Site, t.State, t.Ready)})
		}
		slices.SortFunc(lines, slices.Compare)
		want, _ := json.Marshal(lines)
		got := f.rows(`SELECT line FROM (SELECT concat_ws(' ', app, image, revision, desired, ready) AS line FROM report.apps
			UNION ALL SELECT concat_ws(' ', id, revision, site, state, ready::text) FROM report.tasks) lines ORDER BY line COLLATE "C"`)
		return got == string(want), [2]string{got, string(want)}
	})
}

func TestRowsFollowRolloutsJobsAndDrains(t *testing.T) {
	f := start(t, servertest.Postgres(t))
	for _, name := range []string{"a/1", "b/1"} {
		machine := f.Join(name).Machine
		machine.SetFaults("bad", sim.Faults{Exit: new(1)})
		machine.SetFaults("once", sim.Faults{Exit: new(0)})
	}
	put := func(name, spec string) {
		f.Put("{apiVersion: skerry/v1, kind: App, metadata: {name: " + name + "}, spec: {" + spec + "}}")
	}
	post := func(path, body string) {
		if status, answer := f.Plain(http.MethodPost, "/api/v1/"+path, f.Server.Admin.Token, body); status != http.StatusOK {
			t.Fatalf("%s gave %d %s", path, status, answer)
		}
	}
	f.Deploy("sites", "perSite: 1")
	// The task in the other site stays, and takes the new number.
	f.Deploy("sites", "perSite: 1, overrides: [{sites: [a], env: {A: hunter2}}]")
	f.awaitRows("SELECT revision, count(*) FROM report.tasks WHERE site = 'b' GROUP BY 1", "[[2,1]]")
	f.awaitSameAsAPI(schemas.EventAppRolledOut)

	f.Deploy("web", "replicas: 2, initContainers: [{name: i, image: once, env: {A: hunter2}}]")
	put("web", "image: bad, replicas: 2, progressDeadlineSeconds: 2")
	f.awaitSameAsAPI(schemas.EventAppRolledBack)
	f.awaitRows("SELECT image, manifest -> 'spec' ->> 'image', revision FROM report.apps WHERE app = 'web'", `[["x","x",1]]`)

	put("job", "image: once, job: {}")
	f.awaitSameAsAPI(schemas.EventJobSucceeded)
	f.awaitRows("SELECT state, exit_code, ended_at IS NOT NULL FROM report.tasks WHERE app = 'job'", `[["completed",0,true]]`)

	post("tenants/default/apps/web/pause", "")
	post("tenants/default/apps/web/resume", "")
	post("maintenance", `{"site": "a", "availability": "`+string(schemas.Draining)+`"}`)
	f.awaitRows("SELECT site, count(*) FROM report.tasks WHERE app = 'web' AND ended_at IS NULL AND ready GROUP BY 1", `[["b",2]]`)
	f.awaitSameAsAPI(schemas.EventNodeCordoned)
	f.awaitRows("SELECT action FROM report.audit WHERE object = 'web' ORDER BY time", `[["app.applied"],["app.applied"],["app.paused"],["app.resumed"]]`)
	if strings.Contains(f.dump(), "hunter2") {
		t.Error("a variable's value is in SQL")
	}
}
