package executor_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

// faltering grants one pull, with a login, and lists no images from then until the next is tried.
type faltering struct {
	*sim.Runtime
	pulls atomic.Int32
}

func (f *faltering) Pull(ctx context.Context, image string, login *runtimes.Login, progress func(int64, int64)) error {
	if f.pulls.Add(1) > 1 || login == nil {
		return errors.New("denied")
	}
	return f.Runtime.Pull(ctx, image, login, progress)
}

func (f *faltering) Images(ctx context.Context) ([]runtimes.Image, error) {
	if f.pulls.Load() == 1 {
		return nil, errors.New("busy")
	}
	return f.Runtime.Images(ctx)
}

func TestAPrivateImageStaysSoIfTheListingAfterItsPullFails(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.NewNode("a/1")
	n.Config.OpenRuntime = func(runtimes.Owner) (runtimes.Runtime, error) { return &faltering{Runtime: n.Machine}, nil }
	n.Start(t)
	c.Put(fmt.Sprintf("{apiVersion: skerry/v1, kind: Secret, metadata: {name: login}, spec: {type: %s, stringData: {%s: %q}}}",
		schemas.SecretRegistry, schemas.KeyRegistry, `{"auths": {"docker.io": {"username": "me", "password": "sesame"}}}`))
	c.Deploy("web", "imagePullSecrets: [{name: login}]")
	put(t, c, "other/guest", "replicas: 1")
	awaitStatus(t, c, "guest", schemas.TaskBlocked, "denied")
}

// stalling starts nothing. It sends what its agent had stored when it was asked, and waits for that to stop.
type stalling struct {
	*sim.Runtime
	stored func() string
	asked  chan string
}

func (s stalling) Start(ctx context.Context, _ runtimes.Task) (string, error) {
	s.asked <- s.stored()
	<-ctx.Done()
	return "", ctx.Err()
}

func TestThatAJobBeginsIsStoredFirstAndTakenBackIfItDoesNot(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.NewNode("a/1")
	engine, plain := stalling{Runtime: n.Machine, asked: make(chan string, 1), stored: func() string {
		data, _ := os.ReadFile(filepath.Join(n.Config.DataDir, "tasks.json"))
		return string(data)
	}}, n.Config.OpenRuntime
	n.Config.OpenRuntime = func(runtimes.Owner) (runtimes.Runtime, error) { return engine, nil }
	put(t, c, "once", "job: {backoffLimit: 0}")
	// The second agent has no new command to store.
	for range 2 {
		n.Start(t)
		if stored := <-engine.asked; !strings.Contains(stored, `"begun":true`) {
			t.Errorf("it had stored %s", stored)
		}
		if n.Stop(); strings.Contains(engine.stored(), "begun") {
			t.Fatalf("it has left %s", engine.stored())
		}
	}
	n.Config.OpenRuntime = plain
	n.Start(t)
	awaitStatus(t, c, "once", schemas.TaskRunning, "")
}
