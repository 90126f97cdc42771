// Package e2e runs the built programs against real Docker engines, NATS and Postgres.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
)

// root is the repository, and bin has the programs under test.
var root, bin string

func TestMain(m *testing.M) {
	root, _ = filepath.Abs("..")
	bin = filepath.Join(root, "bin")
	// This comes first, as the network is out of reach afterwards.
	build := exec.Command("go", "build", "-o", bin+"/", "./cmd/...", "./examples/hello", "./internal/demo", "github.com/nats-io/nats-server/v2")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build the programs: %v\n%s", err, output)
		os.Exit(1)
	}
	// A release is built without go.work, and so perhaps from other versions.
	for _, module := range []string{root, filepath.Join(root, "packaging")} {
		fetch := exec.Command("go", "list", "-deps", "./...")
		fetch.Dir, fetch.Env, fetch.Stderr = module, append(os.Environ(), "GOWORK=off"), os.Stderr
		_ = fetch.Run() // the tests that build from them say what is missing
	}
	testhost.Isolate()
	m.Run()
}
