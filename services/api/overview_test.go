package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func overviewOf[T any](t *testing.T, c *servertest.Centre, token, route string) (answer T) {
	t.Helper()
	if status, body := c.Plain(http.MethodGet, "/api/v1/overview"+route, token, ""); status != http.StatusOK || json.Unmarshal([]byte(body), &answer) != nil {
		t.Fatalf("%s gives %d: %s", route, status, body)
	}
	return answer
}

func TestTheOverviewSumsUpAndPages(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	for _, name := range []string{"harbour/a", "harbour/b", "hill/a"} {
		c.Join(name)
	}
	c.Deploy("acme/web", "replicas: 6, resources: {cpu: 4}, env: {PASSWORD: hunter2}")
	c.Deploy("rival/web", "replicas: 9")
	admin, viewer := c.Server.Admin.Token, c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "acme"}).Token

	await.True(t, "the second site is summed up", func() (bool, schemas.FleetOverview) {
		f := overviewOf[schemas.FleetOverview](t, c, admin, "?offset=1&limit=1")
		return f.Tally.Ready == 3 && f.Tally.Tasks == 15 && f.Tally.Reserved.CPUMillis == 24_000 && f.Tally.Used != nil && f.Tally.Used.CPUMillis == 24_000 &&
			f.Sites.Total == 2 && len(f.Sites.Items) == 1 && f.Sites.Items[0].Name == "hill" && f.Sites.Items[0].Tally.Capacity.CPUMillis == 32_000, f
	})
	if nodes := overviewOf[schemas.Slice[schemas.Node]](t, c, admin, "/nodes?q=HARBOUR/&offset=7"); nodes.Total != 2 || nodes.Offset != 0 || len(nodes.Items) != 2 {
		t.Errorf("a page past the end is %+v", nodes)
	}

	t.Run("a tenant sees only its own, and no variable", func(t *testing.T) {
		await.True(t, "its app is summed up", func() (bool, schemas.AppsOverview) {
			apps := overviewOf[schemas.AppsOverview](t, c, viewer, "/apps")
			return apps.All == 1 && apps.Ready == 6, apps
		})
		for _, route := range []string{"/apps", "/apps?q=web", "/tasks", "/tasks?app=web&kept=true", "/tasks?site=hill&node=a", "/events?limit=500", "/events?q=web"} {
			if body := string(overviewOf[json.RawMessage](t, c, viewer, route)); strings.Contains(body, "rival") || strings.Contains(body, "hunter2") || !strings.Contains(body, "acme") {
				t.Errorf("%s gives %s", route, body)
			}
		}
	})

	t.Run("the pages of the timeline are the events, in reverse", func(t *testing.T) {
		for query, filter := range map[string]client.EventFilter{"": {}, "tenant=acme": {Tenant: "acme"}, "type=node&site=hill": {Type: "node", Site: "hill"}} {
			await.True(t, query+" has them all", func() (bool, [][]string) {
				var got, want []string
				for _, event := range slices.Backward(c.History(filter)) {
					want = append(want, event.ID)
				}
				for line, first := (schemas.Timeline{}), true; first || line.Older > 0; first = false {
					line = overviewOf[schemas.Timeline](t, c, admin, fmt.Sprintf("/events?limit=7&before=%d&%s", line.Older, query))
					for _, event := range line.Events {
						got = append(got, event.ID)
					}
				}
				return len(want) > 0 && slices.Equal(got, want), [][]string{got, want}
			})
		}
		newest := overviewOf[schemas.Timeline](t, c, admin, "/events").Newest
		c.Token(schemas.TokenRequest{Role: schemas.RoleOperator})
		await.True(t, "only the new token follows", func() (bool, schemas.Timeline) {
			line := overviewOf[schemas.Timeline](t, c, admin, fmt.Sprint("/events?type=token&after=", newest))
			return len(line.Events) == 1 && line.Older == 0, line
		})
	})
}
