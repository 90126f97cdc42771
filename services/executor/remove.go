package executor

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/runtimes"
)

// RemoveTasks stops and removes all that the agent of a data folder, which must
// not be running, has left running. It returns how many containers there were.
func RemoveTasks(ctx context.Context, dataDir string, grace time.Duration, opener func(runtime, dataDir string) runtimes.Opener) (int, error) {
	self, _, err := atomicfile.Load[membership](filepath.Join(dataDir, membershipFile), membershipVersion)
	if err != nil || self.Fleet == "" {
		return 0, err
	}
	runtime, err := opener(self.Runtime, dataDir)(runtimes.Owner{Fleet: self.Fleet, Node: self.Node})
	if err != nil {
		return 0, err
	}
	defer func() { _ = runtime.Close() }()
	containers, err := runtime.List(ctx)
	if err != nil {
		return 0, fmt.Errorf("find the tasks of %s: %w", self.Node, err)
	}
	var removing errgroup.Group
	for _, c := range containers {
		removing.Go(func() error {
			_, err := runtime.Remove(ctx, c.ID, grace)
			return err
		})
	}
	return len(containers), removing.Wait()
}
