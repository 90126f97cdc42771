package executor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/distribution/reference"
	"github.com/shirou/gopsutil/v4/disk"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	shelfFile    = "images.json"
	shelfVersion = 1

	// Images go while the disk is fuller than tidyAbovePercent, until it is emptier than tidyBelowPercent.
	tidyAbovePercent = 85
	tidyBelowPercent = 80
	// lastUseStep is how exactly an image's last use is stored, so that an idle node seldom writes.
	lastUseStep = time.Hour
	// maxOwnImages bounds the file where something else removes the images.
	maxOwnImages = 2000
)

// shelf collects the names of the images that the agent has pulled or run. Its zero value is ready for use.
type shelf struct {
	mu    sync.Mutex
	noted map[string]time.Time
}

func (s *shelf) note(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noted == nil {
		s.noted = map[string]time.Time{}
	}
	s.noted[runtimes.ShortName(name)] = time.Now()
}

func (s *shelf) take() (noted map[string]time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	noted, s.noted = s.noted, nil
	return noted
}

// ownImage is one that the agent has pulled or run. It is known by its ID, as a name may move to another's image.
type ownImage struct {
	Names    []string  `json:"names"`
	LastUsed time.Time `json:"lastUsed"`
}

// tidier is the state of tidyImages.
type tidier struct {
	*Agent
	own map[string]ownImage
	// unsaved is set once own differs from its file, and stuck while the disk is full of what must stay.
	unsaved, stuck bool
}

// tidyImages removes unused images while the disk is short of room, until ctx ends.
func (a *Agent) tidyImages(ctx context.Context) {
	if a.config.Simulated {
		return
	}
	path := filepath.Join(a.config.DataDir, shelfFile)
	stored, _, err := atomicfile.Load[map[string]ownImage](path, shelfVersion)
	if err != nil {
		if a.log.Warn("cannot tell which images this node has pulled, so none of those is removed", "error", err); errors.Is(err, atomicfile.ErrNewer) {
			return
		}
	}
	t := &tidier{Agent: a, own: map[string]ownImage{}}
	maps.Copy(t.own, stored)
	for running := true; running; {
		if running = wake.Sleep(ctx, min(a.timings().ListEvery(), surveyEvery)); running {
			t.pass(ctx)
		} else {
			limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			t.remember(limited)
			cancel()
		}
		// On a full disk this fails until there is room again.
		t.unsaved = t.unsaved && atomicfile.Save(path, shelfVersion, t.own) != nil
	}
}

func (t *tidier) pass(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	t.remember(ctx)
	wanted := t.wants()
	for id, image := range t.own {
		if wanted(image.Names) {
			t.unsaved = t.unsaved || !image.LastUsed.Truncate(lastUseStep).Equal(time.Now().Truncate(lastUseStep))
			t.own[id] = ownImage{image.Names, time.Now()}
		}
	}
	if len(t.own) == 0 || t.diskPercent(ctx) <= tidyAbovePercent {
		t.stuck = false
		return
	}
	held, err := t.runtime.Images(ctx)
	if err != nil {
		return // listings fail too, and say so
	}
	for _, id := range t.byLastUse() {
		if t.remove(ctx, id, held) && t.diskPercent(ctx) < tidyBelowPercent {
			return
		}
	}
	if percent := t.diskPercent(ctx); !t.stuck && percent > tidyAbovePercent {
		t.log.Warn("the disk is nearly full, and no unused image of this node's is left to remove", "percent", int(percent))
		t.stuck = true
	}
}

func (t *tidier) byLastUse() []string {
	return slices.SortedFunc(maps.Keys(t.own), func(a, b string) int { return cmp.Or(t.own[a].LastUsed.Compare(t.own[b].LastUsed), cmp.Compare(a, b)) })
}

// remember finds the images behind the names that have been noted.
func (t *tidier) remember(ctx context.Context) {
	noted := t.shelf.take()
	if len(noted) == 0 {
		return
	}
	held, err := t.runtime.Images(ctx)
	if err != nil {
		for name := range noted {
			t.shelf.note(name)
		}
		return
	}
	for _, image := range held {
		if at, ok := noted[image.Name]; ok {
			names := append(slices.Clone(t.own[image.ID].Names), image.Name)
			slices.Sort(names)
			t.own[image.ID], t.unsaved = ownImage{slices.Compact(names), at}, true
		}
	}
	for _, id := range t.byLastUse()[:max(0, len(t.own)-maxOwnImages)] {
		delete(t.own, id)
	}
}

// diskPercent is 0 if the runtime's disk cannot be measured from here, as when the engine is in a virtual machine.
func (t *tidier) diskPercent(ctx context.Context) float64 {
	var info *runtimes.Info
	if t.locked(func() { info = t.site.info }); info == nil || info.DataPath == t.config.DataDir {
		return 0
	}
	usage, err := disk.UsageWithContext(ctx, info.DataPath)
	if err != nil {
		return 0
	}
	return usage.UsedPercent
}

// remove reports whether an image has gone. It stays if it is wanted, or if someone else has given it a name.
func (t *tidier) remove(ctx context.Context, id string, held []runtimes.Image) bool {
	var names []string
	for _, image := range held {
		if image.ID != id {
			continue
		}
		// A pull by tag also gives the image its digest in that repository.
		if repository, _, digested := strings.Cut(image.Name, "@"); !slices.ContainsFunc(t.own[id].Names, func(own string) bool {
			return own == image.Name || digested && strings.HasPrefix(own, repository+":")
		}) {
			return false
		}
		names = append(names, image.Name)
	}
	if t.wants()(names) {
		return false
	}
	// The ID is for an image whose tag has moved on.
	for _, name := range append(names, id) {
		if err := t.runtime.RemoveImage(ctx, name); err != nil {
			if !errors.Is(err, runtimes.ErrImageInUse) && !t.stuck {
				t.log.Warn("cannot remove an unused image", "error", err)
			}
			return false
		}
	}
	if len(names) > 0 {
		t.log.Info("removed an unused image, as the disk is nearly full", "image", names[0])
	}
	delete(t.own, id)
	t.unsaved = true
	t.locked(func() { t.site.imagesStale = true })
	t.look.Send()
	return true
}

// wants returns a test of whether the command in force has a use for any of an image's names. Without a command, all are wanted.
func (t *tidier) wants() func(names []string) bool {
	var command *schemas.Command
	if t.locked(func() { command = t.machine.Command() }); command == nil {
		return func([]string) bool { return true }
	}
	var endings []string
	for _, template := range command.Templates {
		for _, c := range template.Containers() {
			endings = append(endings, endingsOf(c.Image)...)
		}
	}
	for _, pull := range command.Images {
		endings = append(endings, endingsOf(pull.Image)...)
	}
	for _, digest := range command.Digests {
		endings = append(endings, "@"+digest.Digest)
	}
	return func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix("/"+name, ending) })
		})
	}
}

// endingsOf has what the names of an image end in, at its registry or at any mirror, past or present.
func endingsOf(image string) []string {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return nil
	}
	if _, digest, digested := strings.Cut(named.String(), "@"); digested {
		return []string{"@" + digest}
	}
	return []string{"/" + reference.FamiliarString(named), strings.TrimPrefix(named.String(), reference.Domain(named))}
}
