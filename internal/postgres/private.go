package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	settingsVersion = 1
	portAttempts    = 3
	minRestartWait  = 100 * time.Millisecond
	maxRestartWait  = 10 * time.Second
	// patience is how long StartPrivate waits for a server that has data already. After a crash that may take minutes.
	patience = 500 * time.Millisecond
)

// startAfresh is the last resort, as the folder has rows that no stream or backup does.
const startAfresh = "move that folder aside to have the projection built afresh, without the usage and requests to clusters from over 14 days ago"

// settings are what a private server keeps from one start to the next.
type settings struct {
	Port     int    `json:"port"`
	Password string `json:"password"`
}

// Private is a Postgres server that belongs to this process.
type Private struct {
	install  install
	cluster  cluster
	settings settings
	log      *slog.Logger

	stop    context.CancelFunc
	stopped chan struct{}
}

// StartPrivate starts a server on a loopback port, with its data in dir, and
// returns once it accepts connections, or is found to need time to recover. ctx bounds
// only the start: the server runs until Close, and is started again if it dies.
func StartPrivate(ctx context.Context, dir string, log *slog.Logger) (*Private, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("find the folder for Postgres: %w", err)
	}
	p := &Private{cluster: cluster(filepath.Join(dir, "cluster")), log: log, stopped: make(chan struct{})}
	major, err := p.cluster.major()
	if err != nil {
		return nil, fmt.Errorf("read the Postgres data in %s: %w; if it is damaged, %s", dir, err, startAfresh)
	}
	installs := findInstalls(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if p.install, err = chooseInstall(installs, major, dir); err != nil {
		return nil, err
	}
	unlock, err := atomicfile.LockDir(dir)
	if err != nil {
		return nil, err
	}
	server, err := p.firstStart(ctx, filepath.Join(dir, "settings.json"), major != 0)
	if err != nil {
		unlock()
		return nil, fmt.Errorf("start Postgres in %s: %w", dir, err)
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(p.stopped)
		defer unlock()
		p.supervise(ctx, server)
	}()
	return p, nil
}

// URL names the server and holds its superuser's password. It does not change.
func (p *Private) URL() string {
	return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d/postgres?sslmode=disable", superuser, p.settings.Password, p.settings.Port)
}

// Close stops the server and waits for it.
func (p *Private) Close() {
	p.stop()
	<-p.stopped
}

// firstStart returns no process if an earlier one is slow to stop.
func (p *Private) firstStart(ctx context.Context, settingsPath string, exists bool) (*process, error) {
	var found bool
	var err error
	if p.settings, found, err = atomicfile.Load[settings](settingsPath, settingsVersion); err != nil {
		return nil, err
	}
	if !found && exists {
		return nil, errors.New("settings.json, which holds its password, is missing; put it back, or " + startAfresh)
	}
	if !exists {
		p.settings.Password = rand.Text()
		if err := atomicfile.Save(settingsPath, settingsVersion, p.settings); err != nil {
			return nil, err
		}
		if err := p.cluster.create(ctx, p.install, p.settings.Password); err != nil {
			return nil, err
		}
	}
	// A server that its parent's death is still stopping holds the port that is to be kept.
	waiting := ctx
	if exists {
		var cancel func()
		waiting, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	held, err := p.cluster.hold(waiting)
	if err != nil && waiting.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, err
	}
	_ = held.Close()

	// Something else may take a port between the check and the server's start.
	for attempt := 1; ; attempt++ {
		if p.settings.Port, err = freePort(p.settings.Port); err != nil {
			return nil, err
		}
		if err := atomicfile.Save(settingsPath, settingsVersion, p.settings); err != nil {
			return nil, err
		}
		server, err := p.start(ctx, waiting.Done())
		if err == nil || attempt == portAttempts || !strings.Contains(err.Error(), "could not bind") {
			return server, err
		}
	}
}

// freePort returns the preferred port if it is free, or else another.
func freePort(preferred int) (int, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: preferred})
	if err != nil && preferred != 0 {
		return freePort(0)
	}
	if err != nil {
		return 0, fmt.Errorf("find a free port: %w", err)
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// start runs the server and waits until it accepts connections, or until enough is closed.
func (p *Private) start(ctx context.Context, enough <-chan struct{}) (*process, error) {
	held, err := p.cluster.hold(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = held.Close() }()
	// Postgres would take whichever process now has the ID in this file for a rival.
	pidFile := p.cluster.path("data", "postmaster.pid")
	if err := os.Remove(pidFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	server, err := p.cluster.spawn(held, filepath.Join(p.install.bin, "postgres"),
		"-D", filepath.Join(p.cluster.childPath(), "data"), "-p", strconv.Itoa(p.settings.Port),
		"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=", "-c", "jit=off",
		// The system's cache serves as well, and gives way when the machine needs the memory.
		"-c", "shared_buffers=16MB",
		"-c", "logging_collector=off", "-c", "log_min_error_statement=panic", "-c", "log_checkpoints=off")
	if err != nil {
		return nil, err
	}
	for !saysReady(pidFile) {
		select {
		case <-server.done:
			return nil, server.failure()
		case <-ctx.Done():
			server.stop()
			return nil, ctx.Err()
		case <-enough:
			if ctx.Err() == nil {
				return server, nil
			}
		case <-time.After(pollEvery):
		}
	}
	return server, nil
}

// saysReady reads the server's status from its PID file, as pg_ctl does.
func saysReady(pidFile string) bool {
	const statusLine = 7
	text, _ := os.ReadFile(pidFile) // absent until the server has got that far
	lines := strings.Split(string(text), "\n")
	return len(lines) > statusLine && strings.TrimSpace(lines[statusLine]) == "ready"
}

func (p *Private) supervise(ctx context.Context, server *process) {
	wait := minRestartWait
	for {
		started := time.Now()
		if server != nil {
			select {
			case <-ctx.Done():
				server.stop()
				return
			case <-server.done:
			}
			p.log.Warn("the private Postgres stopped; starting it again", "error", server.failure())
		}
		if time.Since(started) > maxRestartWait {
			wait = minRestartWait
		}
		for attempt := 1; ; attempt++ {
			if !wake.Sleep(ctx, wait) {
				return
			}
			wait = min(2*wait, maxRestartWait)
			var err error
			if server, err = p.start(ctx, nil); err == nil {
				break
			}
			if attempt == 1 && ctx.Err() == nil {
				p.log.Error("the private Postgres does not start; still trying", "error", err)
			}
		}
		p.log.Info("the private Postgres is running again")
	}
}
