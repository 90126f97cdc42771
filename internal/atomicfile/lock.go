package atomicfile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// LockDir makes a data folder if need be, and keeps other processes out of it until unlock.
func LockDir(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder (--data-dir names another): %w", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	// InUse holds it for a moment.
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	locked, err := lock.TryLockContext(ctx, 10*time.Millisecond)
	if err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("lock the data folder %s: %w", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("another process is using the data folder %s; stop it, or give this one its own --data-dir", dir)
	}
	return func() { _ = lock.Unlock() }, nil
}

// InUse reports whether a process has locked a data folder.
func InUse(dir string) bool {
	lock := flock.New(filepath.Join(dir, "lock"), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Unlock() }()
	locked, err := lock.TryRLock()
	return err == nil && !locked
}
