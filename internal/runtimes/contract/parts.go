package contract

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// able reports whether the runtime has what a task needs. One that does not must refuse it.
func (s *suite) able(task runtimes.Task) bool {
	s.t.Helper()
	info, err := s.runtime.Info(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	if !slices.ContainsFunc(task.Template.Needs(), func(f schemas.Feature) bool { return slices.Contains(info.Lacks, f) }) {
		return true
	}
	if _, err := s.runtime.Start(s.t.Context(), task); err == nil {
		s.t.Error("it started a task that needs what it lacks")
	}
	return false
}

func (s *suite) stoppedJob() {
	task := s.task()
	task.Template.Job = true
	c := s.start(task)
	for range 2 {
		if code, err := s.runtime.Stop(s.t.Context(), c.ID, time.Minute); err != nil || code == nil || *code != 0 {
			s.t.Fatalf("Stop() = %v, %v; want the code 0", code, err)
		}
		if id, err := s.open(s.owner).Start(s.t.Context(), task); id != c.ID || err != nil {
			s.t.Fatalf("Start() = %q, %v; want %q", id, err, c.ID)
		}
	}
	s.lists(s.runtime, runtimes.Container{ID: c.ID, Task: c.Task, Phase: runtimes.Exited})
	if got := s.output(c.ID, -1); got != Output {
		s.t.Errorf("the output is %q", got)
	}
}

func (s *suite) unsupplied() {
	task, lacking := s.task(), errors.New("no secret")
	task.Supply = func(context.Context) (runtimes.Supplies, error) { return runtimes.Supplies{}, lacking }
	if _, err := s.runtime.Start(s.t.Context(), task); !errors.Is(err, lacking) {
		s.t.Errorf("Start() = %v", err)
	}
	s.lists(s.runtime)
}

// awaitPhases waits until the one task has its main container and some parts in the given phases.
func (s *suite) awaitPhases(main runtimes.Phase, parts map[string]runtimes.Phase) runtimes.Container {
	s.t.Helper()
	return await.True(s.t, "the containers are as wanted", func() (bool, []runtimes.Container) {
		list, _ := s.runtime.List(s.t.Context())
		ok := len(list) == 1 && list[0].Phase == main
		for name, phase := range parts {
			ok = ok && slices.ContainsFunc(list[0].Parts, func(p runtimes.Part) bool { return p.Name == name && p.Phase == phase })
		}
		return ok, list
	})[0]
}

func (s *suite) parts() {
	task := s.task()
	task.Template.Init = []schemas.TaskContainer{{Name: "first", Image: s.Image, Command: []string{"true"}}}
	task.Template.Sidecars = []schemas.TaskContainer{{Name: "side", Image: s.Image, Command: []string{"sh", "-c", Script}}}
	if !s.able(task) {
		return
	}
	start := func(part string) string {
		s.t.Helper()
		task.Part = part
		id, err := s.runtime.Start(s.t.Context(), task)
		if err != nil {
			s.t.Fatal(err)
		}
		return id
	}
	id := start("first")
	start("side")
	c := s.awaitPhases(runtimes.Created, map[string]runtimes.Phase{"first": runtimes.Exited, "side": runtimes.Created})
	for _, part := range c.Parts {
		if got, err := s.runtime.Part(s.t.Context(), id, part.Name); c.ID != id || got != part.ID || err != nil {
			s.t.Errorf("Part(%s) = %q, %v; the list has %+v", part.Name, got, err, c)
		}
	}
	if _, err := s.runtime.Part(s.t.Context(), id, "other"); !errors.Is(err, runtimes.ErrNoContainer) {
		s.t.Errorf("Part(other) = %v", err)
	}
	start("")
	start("side")
	s.Kill(s.t, s.runtime, s.awaitPhases(runtimes.Running, map[string]runtimes.Phase{"side": runtimes.Running}))
	s.awaitPhases(runtimes.Exited, map[string]runtimes.Phase{"side": runtimes.Running})
	start("")
	s.awaitPhases(runtimes.Running, map[string]runtimes.Phase{"side": runtimes.Exited})
	start("side")

	s.Vanish(s.t, s.runtime, c)
	task.Part, task.Made = "", true
	if _, err := s.runtime.Start(s.t.Context(), task); !errors.Is(err, runtimes.ErrNoContainer) {
		s.t.Errorf("beside the parts of one that has vanished, Start() = %v", err)
	}
	left := s.awaitPhases(runtimes.Removing, map[string]runtimes.Phase{"side": runtimes.Running})
	if _, err := s.runtime.Remove(s.t.Context(), left.ID, time.Second); err != nil || !left.Active() {
		s.t.Fatal(left, err)
	}
	s.lists(s.runtime)
}

func (s *suite) volumes() {
	task, id := s.task(), schemas.VolumeID{Tenant: "acme", Name: "db.data.3"}
	task.Slot, task.Template.Tenant, task.Template.App = 3, "acme", "db"
	task.Template.Volumes = []schemas.TaskVolume{{Name: "data", Kind: schemas.VolumeReplica}, {Name: "scratch", Kind: schemas.VolumeEmpty}}
	task.Template.Setup = &schemas.Setup{Mounts: []schemas.VolumeMount{{Name: "data", MountPath: "/data"}, {Name: "scratch", MountPath: "/scratch"}}}
	if !s.able(task) {
		return
	}
	holds := func(want int) {
		s.t.Helper()
		if names, err := s.runtime.Volumes(s.t.Context()); err != nil || len(names) != want {
			s.t.Fatalf("Volumes() = %q, %v; want %d", names, err, want)
		}
	}
	c := s.start(task)
	if err := s.runtime.RemoveVolume(s.t.Context(), id); err == nil {
		s.t.Error("a volume in use was removed")
	}
	_, err := s.runtime.Remove(s.t.Context(), c.ID, 0)
	neighbour := s.open(runtimes.Owner{Fleet: s.owner.Fleet, Node: schemas.NodeID{Site: "hill", Host: "a"}})
	err = errors.Join(err, neighbour.RemoveVolume(s.t.Context(), id), s.runtime.RemoveVolume(s.t.Context(), schemas.VolumeID{Tenant: "other", Name: id.Name}))
	holds(1)
	if err := errors.Join(err, s.runtime.RemoveVolume(s.t.Context(), id), s.runtime.RemoveVolume(s.t.Context(), id)); err != nil {
		s.t.Fatal(err)
	}
	holds(0)
}
