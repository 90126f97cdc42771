package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

var errExited = errors.New("a server has exited")

// stage is the programs of one measurement, and their folder.
type stage struct {
	dir      string
	programs []*program
}

type program struct {
	*exec.Cmd
	exited chan struct{}
}

func newStage() (*stage, error) {
	dir, err := os.MkdirTemp("", "skerry-bench")
	if err != nil {
		return nil, err
	}
	return &stage{dir: dir}, os.Chmod(dir, 0o755) // Postgres does not run as root
}

func (s *stage) path(name string) string { return filepath.Join(s.dir, name) }

// start runs a command, with what it does not send elsewhere going to a log.
func (s *stage) start(name string, command *exec.Cmd) (*program, error) {
	log, err := os.OpenFile(s.path(name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	if command.Stderr = log; command.Stdout == nil {
		command.Stdout = log
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &program{Cmd: command, exited: make(chan struct{})}
	go func() {
		_ = command.Wait()
		close(p.exited)
	}()
	s.programs = append(s.programs, p)
	return p, nil
}

// until is the package's, but gives up once a program has exited.
func (s *stage) until(ctx context.Context, what string, every time.Duration, done func() (bool, error)) error {
	return until(ctx, what, every, func() (bool, error) {
		for _, p := range s.programs {
			select {
			case <-p.exited:
				return false, fmt.Errorf("%w: %s", errExited, p.Path)
			default:
			}
		}
		return done()
	})
}

// end stops the programs, and keeps the folder only to explain a failure.
func (s *stage) end(keep bool, failure *error) {
	const grace = 5 * time.Second
	for i := len(s.programs) - 1; i >= 0; i-- {
		p := s.programs[i]
		_ = p.Process.Signal(syscall.SIGTERM)
		select {
		case <-p.exited:
		case <-time.After(grace):
			_ = p.Process.Kill()
			<-p.exited
		}
	}
	if *failure != nil || keep {
		fmt.Fprintln(os.Stderr, "the logs are in", s.dir)
	} else {
		*failure = os.RemoveAll(s.dir)
	}
}

// settle waits until some programs use less than half of a core, or have had half a minute to.
func (s *stage) settle(ctx context.Context, servers ...*program) error {
	const window, windows = time.Second, 30
	last, tries := -1.0, 0
	return s.until(ctx, "the servers are idle", window, func() (bool, error) {
		used := 0.0
		for _, p := range servers {
			used += p.cpuSeconds()
		}
		idle := last >= 0 && used-last < window.Seconds()/2
		last, tries = used, tries+1
		return idle || tries == windows, nil
	})
}

// family is a process, and then its descendants.
func family(pid int32) []*process.Process {
	members := []*process.Process{{Pid: pid}}
	for i := 0; i < len(members); i++ {
		children, _ := members[i].Children() // there may be none
		members = append(members, children...)
	}
	return members
}

// memory reads one figure of a process from a file under /proc, in bytes.
func memory(pid int, file, field string) int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	found := regexp.MustCompile(`(?m)^` + field + `:\s+(\d+) kB`).FindSubmatch(text)
	if found == nil {
		return 0
	}
	kibibytes, _ := strconv.ParseInt(string(found[1]), 10, 64)
	return kibibytes << 10
}

// cpuSeconds is that of a program and its descendants so far.
func (p *program) cpuSeconds() (used float64) {
	for _, member := range family(int32(p.Process.Pid)) {
		if times, err := member.Times(); err == nil {
			used += times.User + times.System
		}
	}
	return used
}

// database is the memory of a program's descendants. Postgres's share most of theirs, which their resident sizes would each count.
func (p *program) database() (bytes int64) {
	for _, member := range family(int32(p.Process.Pid))[1:] {
		bytes += memory(int(member.Pid), "smaps_rollup", "Pss")
	}
	return bytes
}

// kill is kill -9, after which the stage no longer minds that the program has exited.
func (s *stage) kill(p *program) {
	_ = p.Process.Kill()
	<-p.exited
	s.programs = slices.DeleteFunc(s.programs, func(other *program) bool { return other == p })
}

func (p *program) resident() int64 { return memory(p.Process.Pid, "status", "VmRSS") }

// freeAddresses are on loopback, and all different.
func freeAddresses(count int) ([]string, error) {
	var addresses []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

// sum adds up the series of a Prometheus page whose name and labels match a pattern.
func sum(page []byte, pattern string) float64 {
	total := 0.0
	for _, found := range regexp.MustCompile(`(?m)^`+pattern+` (\S+)$`).FindAllSubmatch(page, -1) {
		value, _ := strconv.ParseFloat(string(found[1]), 64)
		total += value
	}
	return total
}
