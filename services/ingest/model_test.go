package ingest_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// model is a meter that adds up what is used second by second. It shares nothing with the SQL.
type model map[string]*meter

type meter struct {
	cpuMillis, memory int64
	// in and out are bytes, by the number of their five minutes.
	in, out map[int64]int64
}

type sent struct {
	node   string
	period schemas.UsagePeriod
}

// invent has three nodes in two sites run through the turn of a month, in periods of any length and with gaps. It returns them shuffled.
func invent(turn time.Time) (days, months model, all []sent) {
	random := rand.New(rand.NewPCG(9, 5))
	days, months = model{}, model{}
	for _, node := range []string{"m/1", "m/2", "n/1"} {
		for at, id := turn.Unix()-26*3600, int64(1); at < turn.Unix()+8*3600; id++ {
			length := []int64{300, 300, 1 + random.Int64N(900), 1 + random.Int64N(5000)}[random.IntN(4)]
			period := schemas.UsagePeriod{ID: id, End: (at + length) * 1000, LengthMillis: length * 1000}
			for i, tenant := range []string{"x", "x", "y"} {
				if random.IntN(5) == 0 {
					continue
				}
				cpu, memory, in, out := random.Int64N(2000), random.Int64N(1<<32), random.Int64N(1e6), random.Int64N(1e6)*random.Int64N(2)
				period.Tasks = append(period.Tasks, schemas.TaskUsage{
					Task: fmt.Sprint("t", i), Tenant: tenant, App: "app", CPUTimeMillis: cpu * length, MemoryBytes: memory, Traffic: &schemas.Bytes{In: in * length, Out: out * length},
				})
				for second := at; second < at+length; second++ {
					date := time.Unix(second, 0).UTC().Format(time.DateOnly)
					for _, m := range []*meter{days.of(date, tenant, node[:1]), months.of(date[:8]+"01", tenant, node[:1])} {
						m.cpuMillis, m.memory = m.cpuMillis+cpu, m.memory+memory
						m.in[second/300] += in
						m.out[second/300] += out
					}
				}
			}
			all, at = append(all, sent{node, period}), at+length+600*int64(random.IntN(8)/7)
		}
	}
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return days, months, all
}

func (m model) of(date, tenant, site string) *meter {
	key := date + "," + tenant + "," + site
	if m[key] == nil {
		m[key] = &meter{in: map[int64]int64{}, out: map[int64]int64{}}
	}
	return m[key]
}

// billed drops the busiest twentieth of the intervals, and takes the next.
func billed(intervals map[int64]int64) (bytes, bits int64) {
	sorted := slices.Sorted(maps.Values(intervals))
	for _, n := range sorted {
		bytes += n
	}
	return bytes, int64(math.Round(float64(sorted[len(sorted)-1-len(sorted)/20]) * 8 / 300))
}

const modelColumns = "tenant, site, (cpu_seconds * 1000)::bigint, trim_scale(memory_byte_seconds), bytes_in, bytes_out, p95_in_bits, p95_out_bits, p95_bits, intervals"

func (m model) rows() (rows []string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		in, inBits := billed(m[key].in)
		out, outBits := billed(m[key].out)
		rows = append(rows, fmt.Sprintf("(%s,%d,%d,%d,%d,%d,%d,%d,%d)", key, m[key].cpuMillis, m[key].memory, in, out, inBits, outBits, max(inBits, outBits), len(m[key].in)))
	}
	return rows
}
