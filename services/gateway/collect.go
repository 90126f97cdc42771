package gateway

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/skerry-edge/skerry/internal/wake"
)

// garbageBytes may gather between two collections, as far as the bounds of GOGC here allow.
const (
	garbageBytes              = 96 << 20
	leastPercent, mostPercent = 100, 1000
)

// CollectSeldom is for a process that is only a gateway, and runs until ctx ends. Each request leaves garbage and each collection
// marks the whole config, so some more memory buys a good part of the CPU. It does nothing if GOGC is set.
func CollectSeldom(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for last := 0; os.Getenv("GOGC") == "" && wake.Sleep(ctx, time.Second); {
		metrics.Read(live)
		// Steps of a hundred keep it from being set again and again, which stops the world.
		if percent := int(min(max(100*(garbageBytes/max(live[0].Value.Uint64(), 1)), leastPercent), mostPercent)); percent != last {
			debug.SetGCPercent(percent)
			last = percent
		}
	}
}
