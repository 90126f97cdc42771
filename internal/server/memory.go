package server

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	trimEvery = time.Second
	// The process is calm while it allocates less than calmBytes in that time.
	calmBytes = 24 << 20
	// What it holds may grow by a tenth, and slackBytes, beyond what it held after the last trim.
	slackBytes = 8 << 20
)

// TrimMemory gives unused memory back to the system whenever the process is calm, until ctx ends.
// Left alone, Go keeps twice what was in use at the height of the last burst. A lower GOGC would
// prevent that too, but would collect in the middle of the next burst.
func TrimMemory(ctx context.Context) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	read := func() (allocated, held uint64) {
		metrics.Read(samples)
		return samples[0].Value.Uint64(), samples[1].Value.Uint64() - samples[2].Value.Uint64()
	}
	before, trimmed := read()
	for again := false; wake.Sleep(ctx, trimEvery); {
		allocated, held := read()
		if calm := allocated-before < calmBytes; calm && (again || held > trimmed+trimmed/10+slackBytes) {
			// Pooled buffers outlive one collection, so what a burst leaves takes two.
			again = !again && held > trimmed+trimmed/2
			debug.FreeOSMemory()
			allocated, trimmed = read()
		}
		before = allocated
	}
}
