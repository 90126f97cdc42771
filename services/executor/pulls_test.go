package executor

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
)

// digesting is an engine that gives every image a digest, and cannot reach the registry to look up a tag.
type digesting struct {
	*sim.Runtime
	// digest is that of its one image, web:1.
	digest string
}

func (d *digesting) Images(context.Context) ([]runtimes.Image, error) {
	return []runtimes.Image{{Name: "web:1", ID: d.digest}, {Name: "web@" + d.digest, ID: d.digest}}, nil
}

func (*digesting) Resolve(context.Context, string, *runtimes.Login) (string, error) {
	return "", errors.New("no route")
}

func (*digesting) Tag(context.Context, string, string) error { return nil }

func TestWithoutARegistryOnlyADigestThatTheAgentPulledIsPinned(t *testing.T) {
	built, pulled := "sha256:"+strings.Repeat("b", 64), "sha256:"+strings.Repeat("c", 64)
	engine, dir := &digesting{Runtime: sim.New()}, t.TempDir()
	restart := func() *Agent {
		a, err := New(Config{DataDir: dir, Log: slog.New(slog.DiscardHandler)})
		if err != nil || a.loadGrants() != nil {
			t.Fatal("cannot start an agent", err)
		}
		a.runtime = engine
		return a
	}
	pins := func(want string) {
		t.Helper()
		if got, err := restart().resolve(t.Context(), converge.Lookup{Image: "web:1"}); got != want || err != nil {
			t.Errorf("holding %s, it pins %q, %v", engine.digest, got, err)
		}
	}
	engine.digest = built
	pins("")
	engine.digest = pulled
	if err := restart().fetch(t.Context(), converge.Pull{Image: "web:1"}); err != nil {
		t.Fatal(err)
	}
	pins(pulled)
	engine.digest = built
	pins("")
}
