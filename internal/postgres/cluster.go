package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	superuser = "skerry"
	// vacateTimeout is how long the processes of an earlier server get to end.
	vacateTimeout = time.Minute
	pollEvery     = 10 * time.Millisecond
)

// cluster is the folder that the server's user owns. Postgres' own files are in its subfolder data.
type cluster string

func (c cluster) path(names ...string) string {
	return filepath.Join(append([]string{string(c)}, names...)...)
}

// major is the version that wrote the data, or 0 if there is none yet.
func (c cluster) major() (int, error) {
	if _, err := os.Stat(c.path()); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	text, err := os.ReadFile(c.path("data", "PG_VERSION"))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// create runs initdb beside the folder and then renames, so the folder is whole or absent.
func (c cluster) create(ctx context.Context, in install, password string) error {
	draft := c + ".new"
	if held, err := draft.hold(ctx); err == nil {
		_ = held.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.RemoveAll(draft.path()); err != nil {
		return err
	}
	if err := os.Mkdir(draft.path(), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(draft.path("password"), []byte(password), 0o600); err != nil {
		return err
	}
	held, err := draft.hold(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = held.Close() }()

	// Syncing a thousand files would take longer than all the rest of a first start.
	initdb, err := draft.spawn(held, filepath.Join(in.bin, "initdb"),
		"--pgdata", filepath.Join(draft.childPath(), "data"), "--pwfile", filepath.Join(draft.childPath(), "password"),
		"--username", superuser, "--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync")
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		initdb.stop()
		return ctx.Err()
	case <-initdb.done:
	}
	if initdb.err != nil {
		return initdb.failure()
	}
	if err := os.Remove(draft.path("password")); err != nil {
		return err
	}
	return os.Rename(draft.path(), c.path())
}

// hold opens the folder and locks it. Every process of a server inherits the
// lock, so to get it proves that none is left, whatever became of their IDs.
func (c cluster) hold(ctx context.Context) (*os.File, error) {
	folder, err := os.Open(c.path())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, vacateTimeout,
		fmt.Errorf("an earlier Postgres still uses %s; stop it and try again", c))
	defer cancel()
	for {
		err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return folder, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			if wake.Sleep(ctx, pollEvery) {
				continue
			}
			err = context.Cause(ctx)
		}
		_ = folder.Close()
		return nil, err
	}
}

// owner returns the user to run the server as, or nil for the caller's own.
// Postgres refuses to run as root, so root's folder is handed over first.
func (c cluster) owner() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	var stat syscall.Stat_t
	if err := syscall.Stat(c.path(), &stat); err != nil {
		return nil, fmt.Errorf("find the owner of %s: %w", c, err)
	}
	if stat.Uid != 0 {
		return &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}, nil
	}
	owner, err := unprivileged()
	if err != nil {
		return nil, err
	}
	// The folder itself goes last: its owner says that the handover is complete.
	err = filepath.WalkDir(c.path(), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == c.path() {
			return err
		}
		return os.Lchown(path, int(owner.Uid), int(owner.Gid))
	})
	if err != nil {
		return nil, err
	}
	return owner, os.Chown(c.path(), int(owner.Uid), int(owner.Gid))
}

func unprivileged() (*syscall.Credential, error) {
	for _, name := range []string{"postgres", "nobody"} {
		account, err := user.Lookup(name)
		if err != nil {
			continue
		}
		// On macOS the IDs of nobody are negative.
		uid, uidErr := strconv.ParseInt(account.Uid, 10, 64)
		gid, gidErr := strconv.ParseInt(account.Gid, 10, 64)
		if uidErr == nil && gidErr == nil && uid != 0 {
			return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
		}
	}
	return nil, errors.New("the server cannot run as root, and there is no user postgres or nobody; add one, or run as another user")
}
