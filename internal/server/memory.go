package server

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	trimEvery = time.Second
	// The process is calm while it uses less than calmShare of its cores, and allocates less
	// in that time than calmBytes or, if that is more, a fiftieth of what it holds.
	calmShare = 0.35
	calmBytes = 24 << 20
	// What it holds may grow by a tenth, and slackBytes, beyond what it held after the last trim.
	slackBytes = 8 << 20
	// A collection delays the decisions that it meets, so while the log grows there is at most one trim in this time.
	growingEvery = time.Minute
)

// TrimMemory gives unused memory back to the system whenever the process is calm, until the server stops.
// Left alone, Go keeps twice what was in use at the height of the last burst. A lower GOGC would
// prevent that too, but would collect in the middle of the next burst.
func (s *Server) TrimMemory() {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	read := func() (allocated, held uint64) {
		metrics.Read(samples)
		return samples[0].Value.Uint64(), samples[1].Value.Uint64() - samples[2].Value.Uint64()
	}
	before, trimmed := read()
	var record uint64
	trimmedAt := time.Now()
	for again, used := false, cpuTime(); wake.Sleep(s.running, trimEvery); used = cpuTime() {
		allocated, held := read()
		// A trim that met a burst kept what the burst was using, which a later collection has freed.
		trimmed = min(trimmed, held-samples[3].Value.Uint64())
		calm := allocated-before < max(calmBytes, held/50) && float64(cpuTime()-used) < calmShare*float64(trimEvery)*float64(runtime.GOMAXPROCS(0))
		s.life.Load().view.Read(func(now *state.State) {
			calm, record = calm && (now.Seq == record || time.Since(trimmedAt) > growingEvery), now.Seq
		})
		if calm && (again || held > trimmed+trimmed/10+slackBytes) {
			// Pooled buffers outlive one collection, so what a burst leaves takes two.
			again = !again && held > trimmed+trimmed/2
			debug.FreeOSMemory()
			allocated, trimmed = read()
			trimmedAt = time.Now()
		}
		before = allocated
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
