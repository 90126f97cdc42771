package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/runtimes/choose"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	patience   = time.Minute
	pollEvery  = 50 * time.Millisecond
	helloImage = "skerry-hello:demo"
)

// fleet is a skerry dev with three nodes, and a fourth in a process of its own.
type fleet struct {
	bin, dir   string
	docker     bool
	dev, agent *child
	centre     *client.Client
}

func (f *fleet) settingsPath() string { return filepath.Join(f.dir, settings.FileName) }

func (f *fleet) runtime() string {
	if f.docker {
		return choose.Docker
	}
	return choose.Process
}

// command runs one of the built programs, apart from any Skerry settings that the user has.
func (f *fleet) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(f.bin, program), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "SKERRY_") })
	cmd.Env = append(cmd.Env, "SKERRY_CONFIG="+f.settingsPath(), "PATH="+f.bin+":"+os.Getenv("PATH"))
	return cmd
}

// show runs skerry as the user would.
func (f *fleet) show(ctx context.Context, args ...string) error {
	words := slices.Clone(args)
	for i, word := range words {
		if strings.Contains(word, " ") {
			words[i] = strconv.Quote(word)
		}
	}
	fmt.Println("$ skerry", strings.Join(words, " "))
	cmd := f.command(ctx, "skerry", args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stdout
	return cmd.Run()
}

func (f *fleet) start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if f.dir, err = os.MkdirTemp("", "skerry-demo"); err != nil {
		return err
	}
	f.bin = filepath.Dir(self)
	if err := f.buildImage(ctx); err != nil {
		fmt.Printf("Tasks will be plain processes, as Docker cannot be used (%v).\n", err)
	} else {
		f.docker = true
		fmt.Println("Tasks will be Docker containers.")
	}
	f.dev, err = f.spawn(ctx, "skerry", "dev", "--data-dir", f.dir, "--listen", "127.0.0.1:0", "--runtime", f.runtime(),
		"--nodes", "3", "--offer-every", "500ms", "--silent-after", "2s", "--lost-after", "4s")
	if err != nil {
		return err
	}
	if err := f.awaitNodes(ctx, f.dev, 3); err != nil {
		return err
	}
	return f.startAgent(ctx)
}

// buildImage packs hello, built for the engine's machine, into an image with nothing else.
func (f *fleet) buildImage(ctx context.Context) error {
	if _, err := choose.Resolve(ctx, choose.Docker); err != nil {
		return errors.New("no engine answers")
	}
	script := `arch=$(docker version --format '{{.Server.Arch}}')
		CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -o "$0/bin/hello" ./examples/hello
		tar -C "$0" -c bin | docker import - "$1"`
	if output, err := exec.CommandContext(ctx, "sh", "-ec", script, filepath.Join(f.dir, "image"), helloImage).CombinedOutput(); err != nil {
		return fmt.Errorf("building the image failed: %s", strings.TrimSpace(string(output)))
	}
	return nil
}

// startAgent keeps the fourth node's data where skerry dev clean finds it.
func (f *fleet) startAgent(ctx context.Context) (err error) {
	f.agent, err = f.spawn(ctx, "skerry-agent", "--join-file", filepath.Join(f.dir, "join-token"), "--site", "site-2", "--host", doomed,
		"--data-dir", filepath.Join(f.dir, "nodes", doomed), "--runtime", f.runtime(), "--listen", "off")
	if err != nil {
		return err
	}
	return f.awaitNodes(ctx, f.agent, 4)
}

func (f *fleet) awaitNodes(ctx context.Context, from *child, n int) error {
	err := until(ctx, patience, "the nodes are ready", func() bool {
		if f.centre == nil {
			if config, err := settings.Read(f.settingsPath()); err == nil {
				f.centre, _ = client.New(config) // the centre wrote it, and if it is wrong the wait runs out
			}
			return from.ended()
		}
		nodes, _ := f.centre.Nodes(ctx, "")
		return from.ended() || len(slices.DeleteFunc(nodes, func(n schemas.Node) bool { return n.State != schemas.NodeReady })) == n
	})
	if err == nil && from.ended() {
		err = errors.New("it stopped")
	}
	if err != nil {
		output, _ := os.ReadFile(from.log)
		return fmt.Errorf("%s: %w\n%s", filepath.Base(from.cmd.Path), err, output)
	}
	return nil
}

func (f *fleet) cleanUp() error {
	if f.dir == "" {
		return nil
	}
	heading("Cleaning up")
	ctx := context.Background()
	f.agent.end(syscall.SIGTERM)
	f.dev.end(syscall.SIGTERM)
	if f.centre != nil {
		if err := f.show(ctx, "dev", "clean", "--data-dir", f.dir); err != nil {
			return err
		}
	}
	if f.docker {
		_ = exec.CommandContext(ctx, "docker", "rmi", helloImage).Run() // another demo may be using it
	}
	return os.RemoveAll(f.dir)
}

// child is a program in the background.
type child struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

func (f *fleet) spawn(ctx context.Context, program string, args ...string) (*child, error) {
	c := &child{cmd: f.command(context.WithoutCancel(ctx), program, args...), log: filepath.Join(f.dir, program+".log"), done: make(chan struct{})}
	log, err := os.Create(c.log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	c.cmd.Stdout, c.cmd.Stderr = log, log
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = c.cmd.Wait() // its log says why
		close(c.done)
	}()
	return c, nil
}

func (c *child) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *child) end(signal syscall.Signal) {
	if c != nil {
		_ = c.cmd.Process.Signal(signal) // Ctrl-C may have reached it first
		<-c.done
	}
}

func until(ctx context.Context, limit time.Duration, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !done() {
		if !wake.Sleep(ctx, pollEvery) {
			return fmt.Errorf("gave up waiting until %s", what)
		}
	}
	return nil
}
