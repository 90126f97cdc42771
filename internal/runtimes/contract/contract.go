// Package contract is the suite that every runtime passes, which keeps the simulated one honest about Docker.
package contract

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// Machine is where a runtime runs, with the means to meddle behind its back.
type Machine struct {
	// Image has a shell, and is on the machine.
	Image string
	// Open opens the runtime, as an agent does at each start.
	Open func(*testing.T, runtimes.Owner) runtimes.Runtime
	// Started is called after each start, for a runtime that must be told what Script would print.
	Started func(r runtimes.Runtime, id string)
	// Kill is kill -9, and Vanish is docker rm -f.
	Kill, Vanish func(t *testing.T, r runtimes.Runtime, c runtimes.Container)
	// HoldPort has a stranger take a TCP port, which it returns, until release.
	HoldPort func(*testing.T, runtimes.Runtime) (port int, release func())
}

// Script is what the suite's tasks run. It prints Output, and ends with code 0 when asked to.
const Script = `trap 'exit 0' TERM; echo one; echo two; echo three; sleep 600 & wait`

// Output is what Script prints.
const Output = "one\ntwo\nthree\n"

const killedCode = 137

// Run runs the suite.
func Run(t *testing.T, m Machine) {
	t.Helper()
	for name, test := range map[string]func(*suite){
		"a repeated start makes one container":       (*suite).repeatedStart,
		"a later agent finds the containers":         (*suite).adoption,
		"an exit is hinted at, listed and restarted": (*suite).exit,
		"a container that vanished is made again":    (*suite).vanishing,
		"removing gives the exit code, and repeats":  (*suite).removal,
		"a taken port is named, and tried again":     (*suite).takenPort,
		"output is read whole, by tail and live":     (*suite).logs,
		"other owners are out of reach":              (*suite).owners,
		"a task that is not valid is refused":        (*suite).invalid,
		"a job that was stopped stays, and stays so": (*suite).stoppedJob,
		"nothing is made without its supplies":       (*suite).unsupplied,
		"parts start one by one, and go together":    (*suite).parts,
		"a volume lasts until it is removed":         (*suite).volumes,
	} {
		t.Run(name, func(t *testing.T) {
			s := &suite{Machine: m, t: t, owner: runtimes.Owner{Fleet: rand.Text(), Node: schemas.NodeID{Site: "harbour", Host: "a"}}}
			s.runtime = s.open(s.owner)
			test(s)
		})
	}
}

type suite struct {
	Machine
	t       *testing.T
	owner   runtimes.Owner
	runtime runtimes.Runtime
}

func (s *suite) open(owner runtimes.Owner) runtimes.Runtime {
	r := s.Open(s.t, owner)
	s.t.Cleanup(func() {
		left, _ := r.List(context.Background())
		for _, c := range left {
			_, _ = r.Remove(context.Background(), c.ID, 0)
		}
		_ = r.Close()
	})
	return r
}

func (s *suite) task() runtimes.Task {
	return runtimes.Task{ID: "web-" + strings.ToLower(rand.Text()), Template: schemas.Template{Image: s.Image, Command: []string{"sh", "-c"}, Args: []string{Script}}}
}

// start returns once the task has printed, and so is ready for a signal.
func (s *suite) start(task runtimes.Task) runtimes.Container {
	s.t.Helper()
	id, err := s.runtime.Start(s.t.Context(), task)
	if err != nil {
		s.t.Fatal(err)
	}
	if s.Started != nil {
		s.Started(s.runtime, id)
	}
	await.True(s.t, "the task has printed", func() (bool, string) {
		output := s.output(id, -1)
		return strings.HasSuffix(output, Output), output
	})
	return runtimes.Container{ID: id, Task: task.ID, Phase: runtimes.Running}
}

func (s *suite) output(id string, tail int) string {
	s.t.Helper()
	var output bytes.Buffer
	if err := s.runtime.Logs(s.t.Context(), id, tail, false, &output); err != nil {
		s.t.Fatal(err)
	}
	return output.String()
}

func (s *suite) lists(r runtimes.Runtime, want ...runtimes.Container) {
	s.t.Helper()
	if got, err := r.List(s.t.Context()); err != nil || !same(got, want) {
		s.t.Fatalf("List() = %+v, %v; want %+v", got, err, want)
	}
}

func same(a, b []runtimes.Container) bool {
	return slices.EqualFunc(a, b, func(a, b runtimes.Container) bool { return reflect.DeepEqual(a, b) })
}

// comesToList lists at once when hinted to, and only then, as an agent between its regular listings does.
func (s *suite) comesToList(r runtimes.Runtime, meddle func(), want ...runtimes.Container) {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	var listed atomic.Pointer[[]runtimes.Container]
	watching.Go(func() {
		r.Watch(ctx, func() {
			if list, err := r.List(ctx); err == nil {
				listed.Store(&list)
			}
		})
	})
	await.True(s.t, "Watch has begun", func() (bool, string) { return listed.Load() != nil, "no hint" })
	meddle()
	await.True(s.t, "a hint leads to the change", func() (bool, []runtimes.Container) { return same(*listed.Load(), want), *listed.Load() })
}

func (s *suite) repeatedStart() {
	s.lists(s.runtime)
	task := s.task()
	c := s.start(task)
	if again, err := s.runtime.Start(s.t.Context(), task); again != c.ID || err != nil {
		s.t.Fatalf("the second Start() = %q, %v; want %q", again, err, c.ID)
	}
	s.lists(s.runtime, c)
	if info, err := s.runtime.Info(s.t.Context()); err != nil || schemas.CheckName(info.Name) != nil {
		s.t.Fatalf("Info() = %+v, %v", info, err)
	}
}

func (s *suite) adoption() {
	task := s.task()
	c := s.start(task)
	later := s.open(s.owner)
	s.lists(later, c)
	if id, err := later.Start(s.t.Context(), task); id != c.ID || err != nil {
		s.t.Fatalf("a later agent's Start() = %q, %v; want %q", id, err, c.ID)
	}
	s.comesToList(later, func() { s.Kill(s.t, later, c) }, runtimes.Container{ID: c.ID, Task: c.Task, Phase: runtimes.Exited, ExitCode: killedCode})
}

func (s *suite) exit() {
	task := s.task()
	c := s.start(task)
	s.comesToList(s.runtime, func() { s.Kill(s.t, s.runtime, c) }, runtimes.Container{ID: c.ID, Task: c.Task, Phase: runtimes.Exited, ExitCode: killedCode})
	if got := s.output(c.ID, -1); got != Output {
		s.t.Errorf("after the exit the output is %q", got)
	}
	s.lists(s.runtime, s.start(task))
}

func (s *suite) vanishing() {
	task := s.task()
	c := s.start(task)
	s.comesToList(s.runtime, func() { s.Vanish(s.t, s.runtime, c) })
	again := s.start(task)
	if s.lists(s.runtime, again); again.ID == c.ID {
		s.t.Errorf("the new container has the old one's ID %s", c.ID)
	}
}

func (s *suite) removal() {
	c := s.start(s.task())
	if code, err := s.runtime.Remove(s.t.Context(), c.ID, time.Minute); err != nil || code == nil || *code != 0 {
		s.t.Fatalf("Remove() = %v, %v; want the code 0", code, err)
	}
	s.lists(s.runtime)
	if code, err := s.runtime.Remove(s.t.Context(), c.ID, time.Minute); err != nil || code != nil {
		s.t.Fatalf("the second Remove() = %v, %v", code, err)
	}
	if err := s.runtime.Logs(s.t.Context(), c.ID, -1, false, &bytes.Buffer{}); !errors.Is(err, runtimes.ErrNoContainer) {
		s.t.Fatalf("Logs() of a removed container = %v", err)
	}
}

func (s *suite) takenPort() {
	port, release := s.HoldPort(s.t, s.runtime)
	task := s.task()
	task.Template.Ports, task.HostPorts = []schemas.Port{{Name: "http", ContainerPort: 80, Protocol: schemas.TCP}}, []int{port}
	_, err := s.runtime.Start(s.t.Context(), task)
	if taken, ok := errors.AsType[*runtimes.PortTakenError](err); !ok || taken.Port != (schemas.TakenPort{Port: port, Protocol: schemas.TCP}) {
		s.t.Fatalf("Start() = %v; want port %d to be taken", err, port)
	}
	release()
	s.lists(s.runtime, s.start(task))
}

func (s *suite) logs() {
	c := s.start(s.task())
	for tail, want := range map[int]string{-1: Output, 0: "", 2: "two\nthree\n", 3: Output, 10: Output} {
		if got := s.output(c.ID, tail); got != want {
			s.t.Errorf("with tail %d the output is %q, want %q", tail, got, want)
		}
	}
	live, ended := make(chunks, len(Output)), make(chan error)
	go func() { ended <- s.runtime.Logs(s.t.Context(), c.ID, 1, true, live) }()
	if got := <-live; got != "three\n" {
		s.t.Errorf("following gave %q", got)
	}
	s.Kill(s.t, s.runtime, c)
	if err := <-ended; err != nil {
		s.t.Errorf("following ended with %v", err)
	}
}

type chunks chan string

func (c chunks) Write(data []byte) (int, error) {
	c <- string(data)
	return len(data), nil
}

func (s *suite) owners() {
	c := s.start(s.task())
	for _, owner := range []runtimes.Owner{
		{Fleet: "another", Node: s.owner.Node},
		{Fleet: s.owner.Fleet, Node: schemas.NodeID{Site: "harbour", Host: "b"}},
		{Fleet: s.owner.Fleet, Node: schemas.NodeID{Site: "hill", Host: "a"}},
	} {
		other := s.open(owner)
		s.lists(other)
		if _, err := other.Remove(s.t.Context(), c.ID, 0); err != nil {
			s.t.Fatal(err)
		}
		if err := other.Logs(s.t.Context(), c.ID, -1, false, &bytes.Buffer{}); !errors.Is(err, runtimes.ErrNoContainer) {
			s.t.Fatalf("%v read another's output: %v", owner, err)
		}
	}
	s.lists(s.runtime, c)
}

func (s *suite) invalid() {
	task := s.task()
	task.ID = "../outside"
	if _, err := s.runtime.Start(s.t.Context(), task); err == nil {
		s.t.Fatal("it was started")
	}
	s.lists(s.runtime)
}
