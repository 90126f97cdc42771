package api_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAChangeWithAQueryThatIsNotUnderstoodIsNotMade(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Deploy("acme/web", "replicas: 0")
	const web = "/tenants/acme/apps/web"
	ask := func(line string) (status int, detail string) {
		method, path, _ := strings.Cut(line, " ")
		status, body := c.Plain(method, "/api/v1"+path, c.Server.Admin.Token, object("App", "web", "image: other, replicas: 0"))
		var problem schemas.Problem
		if status != http.StatusOK {
			require.NoError(t, json.Unmarshal([]byte(body), &problem))
		}
		return status, problem.Detail
	}
	revision := func() int {
		app, err := c.App(t.Context(), "acme", "web")
		require.NoError(t, err)
		return app.Revision
	}

	for line, want := range map[string]string{
		"POST " + web + "/restart?dryRun=true": `"dryRun" is not known; restart-app takes none`,
		"DELETE " + web + "?dryRun=true":       `"dryRun" is not known; delete-app takes none`,
		"POST /apply?dry-run=true":             `"dry-run" is not known; apply takes tenant, prune, dryRun`,
		"POST /apply?dryRun":                   "dryRun has no value",
		"POST /apply?dryRun=false&dryRun=true": "dryRun is given 2 times",
		"POST /apply?tenant=acme;dryRun=true":  "cannot be read",
	} {
		status, detail := ask(line)
		require.Equal(t, http.StatusBadRequest, status, line)
		require.Contains(t, detail, want)
	}
	for _, line := range []string{"POST /apply?dryRun=true", "GET " + web + "?fresh=1"} {
		status, detail := ask(line)
		require.Equal(t, http.StatusOK, status, detail)
	}
	require.Equal(t, 1, revision())

	status, detail := ask("POST /apply?dryRun=false&tenant=acme")
	require.Equal(t, http.StatusOK, status, detail)
	require.Equal(t, 2, revision())
}
