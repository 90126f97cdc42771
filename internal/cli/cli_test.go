package cli_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/skerry-edge/skerry/internal/cli"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"skerry": func() { os.Exit(cli.Main()) }})
}

// Each script has a centre of its own, with the simulated nodes eu-1/a and us-1/b.
func TestScripts(t *testing.T) {
	scripts, _ := filepath.Glob("testdata/*.txtar")
	if len(scripts) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, script := range scripts {
		t.Run(filepath.Base(script), func(t *testing.T) {
			t.Parallel()
			c := servertest.Start(t, servertest.Defaults(t))
			for _, name := range []string{"eu-1/a", "us-1/b"} {
				n := c.NewNode(name)
				// A replay says whether there were samples of usage, and the first could come at any time.
				n.Config.Simulated = filepath.Base(script) == "history.txtar"
				n.Start(t)
				c.AwaitNode(name, schemas.NodeReady)
			}
			testscript.Run(t, testscript.Params{Files: []string{script}, Setup: func(env *testscript.Env) error {
				env.Setenv("SKERRY_CONFIG", filepath.Join(c.Config.DataDir, settings.FileName))
				env.Setenv("CENTRE", c.Server.URL)
				hour := time.Now().UTC().Add(6 * time.Hour).Format("15")
				env.Setenv("CLOSED", hour+":00-"+hour+":30") // an update window
				return nil
			}})
		})
	}
}
