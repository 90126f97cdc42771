package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/nodenet"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// Removed is what a Reset has removed, also if it then failed.
type Removed struct {
	// Node is unset if the folder was not that of one that has joined.
	Node                                  schemas.NodeID
	Tasks                                 int
	Network, HolderImage, Watchdog, Files bool
	// Volumes are the lasting ones, which stay.
	Volumes []string
}

// Reset removes all that the agent of a data folder has set up, and refuses while that runs. The
// node's identity goes last, as it marks all the rest, so one that fails can be repeated.
func Reset(ctx context.Context, dataDir string, grace time.Duration, opener Opener) (removed Removed, err error) {
	if _, err := os.Stat(filepath.Join(dataDir, membershipFile)); errors.Is(err, fs.ErrNotExist) {
		return removed, nil
	}
	if atomicfile.InUse(dataDir) {
		return removed, fmt.Errorf("the agent of %s is running; stop it first", dataDir)
	}
	unlock, err := atomicfile.LockDir(dataDir)
	if err != nil {
		return removed, err
	}
	defer unlock()
	if dataDir, err = filepath.Abs(dataDir); err != nil {
		return removed, err
	}
	runtime, self, err := openRuntime(dataDir, opener)
	if err == nil {
		defer func() { _ = runtime.Close() }()
		removed.Node = self.Node
		err = removed.clear(ctx, runtime, networkOwner(self), dataDir, grace)
	}
	if err != nil && !errors.Is(err, errNotJoined) {
		return removed, err
	}
	if err := errors.Join(removeSecrets(dataDir), os.RemoveAll(filepath.Join(dataDir, etcFolder)), os.RemoveAll(filepath.Join(dataDir, spoolDir)), removeFiles(dataDir,
		memoryFile, ledgerFile, leasesFile, linkFile, shelfFile, grantsFile, viewFile, modeFile, watchdogLog, watchdogLock)); err != nil {
		return removed, err
	}
	err = removeFiles(dataDir, membershipFile, "lock")
	removed.Files = err == nil
	// The folder may be one that holds other things too.
	_, _ = os.Remove(filepath.Join(dataDir, "tasks")), os.Remove(dataDir)
	return removed, err
}

func (r *Removed) clear(ctx context.Context, runtime runtimes.Runtime, owner, dataDir string, grace time.Duration) error {
	containers, err := runtime.List(ctx)
	if err != nil {
		return fmt.Errorf("find the tasks of %s: %w", r.Node, err)
	}
	routable, _ := runtime.(runtimes.Routable)
	stored, _, err := atomicfile.Load[storedMode](filepath.Join(dataDir, modeFile), modeVersion)
	present := routable != nil && nodenet.Present(owner)
	wasRouted := routable != nil && (present || stored.InKernel || err != nil)
	if wasRouted && !present {
		// Either the machine has restarted, or the network is out of this process's reach.
		if err = nodenet.Check(); err == nil {
			err = routable.CheckHolders(ctx, dataDir)
		}
		if err != nil {
			return fmt.Errorf("the node had a routed network, so reset needs the place and the rights of its agent: %w", err)
		}
	}

	var removing errgroup.Group
	for _, c := range containers {
		removing.Go(func() error {
			_, err := runtime.Remove(ctx, c.ID, grace)
			if err == nil && c.Held {
				err = routable.Release(ctx, c.Task)
			}
			return err
		})
	}
	if err := removing.Wait(); err != nil {
		return err
	}
	r.Tasks = len(containers)
	if r.Watchdog, err = endWatchdog(ctx, dataDir); err != nil {
		return err
	}
	if wasRouted {
		if err := resetNetwork(owner, dataDir); err != nil {
			return fmt.Errorf("remove the network of %s: %w", r.Node, err)
		}
		r.Network = true
	}
	if routable != nil {
		if r.HolderImage, err = routable.RemoveHolderImage(ctx); err != nil {
			return err
		}
	}
	r.Volumes, err = runtime.Volumes(ctx)
	return err
}

// endWatchdog leaves it no lease to watch, and waits for it to go. It reports whether there was one.
func endWatchdog(ctx context.Context, dataDir string) (bool, error) {
	lock := flock.New(filepath.Join(dataDir, watchdogLock))
	defer func() { _ = lock.Unlock() }()
	if free, err := lock.TryLock(); free || err != nil {
		return false, err
	}
	if err := atomicfile.Save(filepath.Join(dataDir, leasesFile), leasesVersion, storedLeases{Boot: bootID(), Leases: map[string]lease{}}); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*listTimeout)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, watchEvery/10); err != nil {
		return false, fmt.Errorf("the watchdog of %s does not end: %w", dataDir, err)
	}
	return true, nil
}

// removeFiles also removes what a crash has left of their next versions.
func removeFiles(dir string, names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name+".new")), os.RemoveAll(filepath.Join(dir, name)))
	}
	return err
}
