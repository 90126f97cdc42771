package docker

import (
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/docker/docker/api/types/container"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// exits remembers how containers ended, so that a listing need not inspect each of them again. Its zero value is ready for use.
type exits struct {
	mu    sync.Mutex
	known map[string]runtimes.Part
	// era counts the calls of forget. An inspection that began before one may be out of date.
	era uint64
}

// get answers only if the listing shows the same code, as someone else may have run the container again unnoticed.
func (e *exits) get(summary container.Summary) (c runtimes.Part, era uint64, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	c, ok = e.known[summary.ID]
	return c, e.era, ok && strings.HasPrefix(summary.Status, fmt.Sprintf("Exited (%d)", c.ExitCode))
}

// put takes the era that get gave before the inspection.
func (e *exits) put(c runtimes.Part, era uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.known == nil {
		e.known = map[string]runtimes.Part{}
	}
	if c.Phase == runtimes.Exited && era == e.era {
		e.known[c.ID] = c
	}
}

// forget follows each start and each exit of a container.
func (e *exits) forget(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.era++
	delete(e.known, id)
}

// keepOnly drops all but those that a listing shows as exited.
func (e *exits) keepOnly(summaries []container.Summary) {
	exited := map[string]bool{}
	for _, summary := range summaries {
		exited[summary.ID] = summary.State == container.StateExited
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.known, func(id string, _ runtimes.Part) bool { return !exited[id] })
}
