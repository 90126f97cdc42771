package docker

import (
	"context"
	"slices"
	"strings"
)

// Engine is what bears on whether a Docker engine will do for a node.
type Engine struct {
	Version, RootDir string
	// Apart is set for Docker Desktop and rootless Docker, which have namespaces of their own.
	Apart bool
	// Limits is set if it can limit a container's memory and CPU.
	Limits bool
}

// Engine asks the engine about itself.
func (r *Runtime) Engine(ctx context.Context) (Engine, error) {
	info, err := r.engine.Info(ctx)
	return Engine{
		Version: info.ServerVersion, RootDir: info.DockerRootDir, Limits: info.MemoryLimit && info.CPUCfsQuota,
		Apart: strings.Contains(info.OperatingSystem, "Docker Desktop") || slices.Contains(info.SecurityOptions, "name=rootless"),
	}, err
}
