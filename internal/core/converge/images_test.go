package converge_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/schemas"
)

var own, fleets = "sha256:" + strings.Repeat("a", 64), "sha256:" + strings.Repeat("b", 64)

func pinning(t *testing.T, template schemas.Template) *node {
	t.Helper()
	n := start(t, template)
	n.use, n.images, n.found = converge.ByDigest, []string{}, own
	n.UseImages(n.use)
	return n
}

func give(c *schemas.Command) {
	c.Digests = []schemas.Digest{{Template: "h", Image: "web", Digest: fleets}}
}

func TestANodeReportsItsDigestAndRunsTheFleets(t *testing.T) {
	n := pinning(t, schemas.Template{})
	n.run(2*time.Second).expect("look up web", "")
	if got := n.Digests(); !slices.Equal(got, []schemas.Digest{{Template: "h", Image: "web", Digest: own}}) {
		t.Errorf("it reports %+v", got)
	}
	n.order(give)
	if n.run(time.Second).expect("pull web@"+fleets+", start main", "pulling, running ready"); n.Digests() != nil {
		t.Errorf("it still reports %+v", n.Digests())
	}
}

func TestANodeGoesOnWithItsOwnDigestAndThenRestartsForNone(t *testing.T) {
	n := pinning(t, schemas.Template{})
	n.run(4*time.Second).expect("look up web, pull web@"+own+", start main", "pulling, running ready")
	n.set("main", converge.Exited, 255)
	n.restart()
	n.run(beat).expect("start main", "restarting exited, running ready exited")
	n.order(give)
	n.run(time.Second).expect("", "")
}

func TestALocalImageRunsAtOnce(t *testing.T) {
	n := pinning(t, schemas.Template{})
	n.images, n.found = []string{"web"}, ""
	if n.run(2*beat).expect("look up web, start main", "running ready"); n.Digests() != nil {
		t.Errorf("it reports %+v", n.Digests())
	}
}

func TestAPullAheadIsAnsweredOnceAllImagesAreThereAndRetriedIfItFails(t *testing.T) {
	n := pinning(t, schemas.Template{Sidecars: []schemas.TaskContainer{{Name: "s", Image: "side@" + own}}})
	n.order(func(c *schemas.Command) { c.Tasks, c.Ahead = nil, []string{"h"} })
	n.run(time.Second).expect("look up web", "stopped")
	if n.Ahead() != nil {
		t.Errorf("it answers %+v before it has a digest", n.Ahead())
	}
	n.order(give)
	pulls := "pull side@" + own + ", pull web@" + fleets
	for _, n.pullError = range []string{"denied", ""} {
		if n.run(time.Second).expect(pulls, ""); !slices.Equal(n.Ahead(), []schemas.Pulled{{Template: "h", Error: n.pullError}}) {
			t.Errorf("it answers %+v", n.Ahead())
		}
	}
	n.run(time.Minute).expect("", "")

	n.use = converge.NoImages
	if n.restart(); !slices.Equal(n.Ahead(), []schemas.Pulled{{Template: "h"}}) {
		t.Errorf("without images it answers %+v", n.Ahead())
	}
}
