// Package choose opens a runtime by the name that --runtime gives.
package choose

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/docker"
	"github.com/skerry-edge/skerry/internal/runtimes/process"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
)

// The values of --runtime.
const (
	Auto    = "auto"
	Docker  = "docker"
	Process = process.Name
	Sim     = sim.Name
)

const probeTimeout = 5 * time.Second

// Check refuses a name that is no runtime's.
func Check(name string) error {
	if name != Docker && name != Process && name != Sim {
		return fmt.Errorf("--runtime is %q; use %s, %s or %s", name, Docker, Process, Sim)
	}
	return nil
}

// Resolve turns Auto into Docker if that answers and else into Process, and refuses a Docker that does not answer.
func Resolve(ctx context.Context, name string) (string, error) {
	if name != Auto && name != Docker {
		return name, Check(name)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	engine, err := docker.New("", runtimes.Owner{})
	if err == nil {
		defer func() { _ = engine.Close() }()
		_, err = engine.Info(ctx)
	}
	switch {
	case err == nil:
		return Docker, nil
	case name == Auto:
		return Process, nil
	}
	return "", fmt.Errorf("%w; start Docker, or use --runtime %s", err, Process)
}

// Opener returns what opens a runtime for the agent with the given data folder.
func Opener(name, dataDir string) runtimes.Opener {
	return func(owner runtimes.Owner) (runtimes.Runtime, error) {
		switch name {
		case Docker:
			return docker.New("", owner)
		case Process:
			return process.New(filepath.Join(dataDir, "tasks"))
		}
		return sim.New(), Check(name)
	}
}
