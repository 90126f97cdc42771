package executor

import (
	"context"
	"math"
	"runtime"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/load"
	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/net"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

// measureCapacity fills in what the runtime left to the agent.
func measureCapacity(ctx context.Context, capacity schemas.Resources, dataPath string) schemas.Resources {
	if capacity.CPUMillis == 0 {
		capacity.CPUMillis = int64(runtime.NumCPU()) * 1000
	}
	if capacity.MemoryBytes == 0 {
		if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
			capacity.MemoryBytes = amount(memory.Total)
		}
	}
	if capacity.DiskBytes == 0 {
		if usage, err := disk.UsageWithContext(ctx, dataPath); err == nil {
			capacity.DiskBytes = amount(usage.Total)
		}
	}
	return capacity
}

func amount(n uint64) int64 { return int64(min(n, 1<<55)) }

// readablePath is the runtime's folder if its disk can be measured from here, and else fallback.
func readablePath(path, fallback string) string {
	if _, err := disk.Usage(path); path == "" || err != nil {
		return fallback
	}
	return path
}

// cpuMemory is the time constant of the average of CPU use. Without it a burst would steer placement.
const cpuMemory = 10 * time.Second

// meter measures the machine's load between one offer and the next.
type meter struct {
	at          time.Time
	busy, total float64
	cpu         float64
	counters    map[string]net.IOCountersStat
}

func (m *meter) measure(ctx context.Context, dataPath string, lines []resolvedLine) schemas.Offer {
	var offer schemas.Offer
	now := time.Now()
	if average, err := load.AvgWithContext(ctx); err == nil {
		offer.LoadPercent = percent(average.Load1, float64(runtime.NumCPU()), report.MaxLoadPercent)
	}
	if times, err := cpu.TimesWithContext(ctx, false); err == nil && len(times) > 0 {
		t := times[0]
		busy := t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
		total := busy + t.Idle + t.Iowait
		if m.total == 0 {
			m.cpu = min(float64(offer.LoadPercent), 100)
		} else if total > m.total {
			weight := 1 - math.Exp(-now.Sub(m.at).Seconds()/cpuMemory.Seconds())
			m.cpu += weight * (100*(busy-m.busy)/(total-m.total) - m.cpu)
		}
		offer.CPUPercent, m.busy, m.total = percent(m.cpu, 100, 100), busy, total
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		offer.MemoryPercent = percent(float64(memory.Total)-float64(memory.Available), float64(memory.Total), 100)
	}
	if usage, err := disk.UsageWithContext(ctx, dataPath); err == nil {
		offer.DiskPercent = percent(usage.UsedPercent, 100, 100)
	}

	counters := map[string]net.IOCountersStat{}
	devices, _ := net.IOCountersWithContext(ctx, true)
	for _, device := range devices {
		counters[device.Name] = device
	}
	for _, line := range lines {
		var traffic schemas.Traffic
		if before, ok := m.counters[line.device]; ok {
			after, elapsed := counters[line.device], now.Sub(m.at)
			traffic = schemas.Traffic{InBits: bitRate(before.BytesRecv, after.BytesRecv, elapsed), OutBits: bitRate(before.BytesSent, after.BytesSent, elapsed)}
		}
		offer.Traffic = append(offer.Traffic, traffic)
	}
	m.at, m.counters = now, counters
	return offer
}

func percent(part, whole float64, limit int) int {
	if whole <= 0 {
		return 0
	}
	return int(min(max(part/whole*100+0.5, 0), float64(limit)))
}

// bitRate is in bits a second. A counter that went back was reset.
func bitRate(before, after uint64, elapsed time.Duration) int64 {
	if after < before || elapsed <= 0 {
		return 0
	}
	return amount(uint64(float64(after-before) * 8 / elapsed.Seconds()))
}
