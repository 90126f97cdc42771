package cli_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/process"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
)

// These scripts need tasks that really exit and print, and have the one node eu-1/a, which runs processes.
func TestScriptsWithProcesses(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata/process", Setup: func(env *testscript.Env) error {
		t := env.T().(testing.TB)
		c := servertest.Start(t, servertest.Defaults(t))
		node := c.NewNode("eu-1/a")
		machine, err := process.New(t.TempDir())
		require.NoError(t, err)
		t.Cleanup(func() { // processes outlive their agent
			left, _ := machine.List(context.Background())
			for _, one := range left {
				_, _ = machine.Remove(context.Background(), one.ID, 0)
			}
		})
		node.Config.Runtime, node.Config.OpenRuntime = "process", func(runtimes.Owner) (runtimes.Runtime, error) { return machine, nil }
		node.Start(t)
		c.AwaitNode("eu-1/a", schemas.NodeReady)
		env.Setenv("SKERRY_CONFIG", filepath.Join(c.Config.DataDir, settings.FileName))
		return nil
	}})
}
