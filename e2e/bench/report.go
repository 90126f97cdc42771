package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"
)

// measurement is one round of one row, on either side.
type measurement struct {
	tasks int
	// decided is the time until the last decision was stored, and commanded until the last node had its command.
	decided, commanded time.Duration
	// latencies are sorted, and only of tasks that were placed one at a time.
	latencies []time.Duration
	// resident is the memory of the servers afterwards, and database the part of that which is Postgres or etcd. peak is the most that Skerry's own had.
	resident, database, peak int64
}

func (m measurement) rate() float64 { return float64(m.tasks) / m.decided.Seconds() }

func (m measurement) percentile(p int) float64 {
	return float64(m.latencies[(len(m.latencies)*p-1)/100]) / float64(time.Millisecond)
}

func (m measurement) String() string {
	memory := fmt.Sprintf("%d MiB (database %d, peak without it %d)", m.resident>>20, m.database>>20, m.peak>>20)
	if len(m.latencies) > 0 {
		return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms, most %.1f ms, %s", m.percentile(50), m.percentile(99), m.percentile(100), memory)
	}
	return fmt.Sprintf("%.0f a second, decided in %s, commanded in %s, %s", m.rate(), m.decided.Round(time.Millisecond), m.commanded.Round(time.Millisecond), memory)
}

type result struct {
	workload
	skerry []measurement
	peer   *measurement
}

// spread is the median of a figure over Skerry's rounds, and that with the least and the most as text.
func (r result) spread(format string, figure func(measurement) float64) (float64, string) {
	var all []float64
	for _, m := range r.skerry {
		all = append(all, figure(m))
	}
	slices.Sort(all)
	median := all[len(all)/2]
	if len(all) == 1 {
		return median, fmt.Sprintf(format, median)
	}
	return median, fmt.Sprintf(format+" (%.0f to %.0f)", median, all[0], all[len(all)-1])
}

func report(out io.Writer, results []result) {
	printf := func(format string, args ...any) { _, _ = fmt.Fprintf(out, format, args...) }
	row := func(r result, title, format, ratio, target string, figure func(measurement) float64) {
		median, own := r.spread(format, figure)
		peer, times := "", ""
		if r.peer != nil && ratio != "" {
			peer, times = fmt.Sprintf(format, figure(*r.peer)), fmt.Sprintf(ratio, median/figure(*r.peer))
		}
		printf("| %s | %s | %s | %s | %s |\n", title, peer, own, times, target)
	}
	mebibytes := func(bytes func(measurement) int64) func(measurement) float64 {
		return func(m measurement) float64 { return float64(bytes(m) >> 20) }
	}
	resident := mebibytes(func(m measurement) int64 { return m.resident })
	decided := func(m measurement) float64 { return m.decided.Seconds() }

	printf("| Workload | kube-scheduler | Skerry | Ratio | Target |\n|---|---|---|---|---|\n")
	var first *result
	for _, r := range results {
		switch {
		case r.single:
			row(r, r.title+", median", "%.1f ms", "%.2f", "", func(m measurement) float64 { return m.percentile(50) })
			row(r, "… p99", "%.1f ms", "%.2f", r.target, func(m measurement) float64 { return m.percentile(99) })
		case r.name == "tenfold" && first != nil:
			time, _ := first.spread("%f", decided)
			memory, _ := first.spread("%f", resident)
			m := r.skerry[0]
			printf("| %s | | %.2f s | %.1f times the first row's | about 10 |\n", r.title, decided(m), decided(m)/time)
			printf("| … memory | | %.0f MiB | %.1f times | about 10 |\n", resident(m), resident(m)/memory)
		default:
			row(r, r.title, "%.0f a second", "%.0f times", r.target, measurement.rate)
		}
		if r.name == "apps" {
			first = cmp.Or(first, &r)
			row(r, "… until the nodes have their commands", "%.0f a second", "", "5,000", func(m measurement) float64 { return float64(m.tasks) / m.commanded.Seconds() })
			row(r, "… memory of the centre afterwards", "%.0f MiB", "%.2f", "a quarter", resident)
			row(r, "… of which Postgres or etcd", "%.0f MiB", "%.2f", "", mebibytes(func(m measurement) int64 { return m.database }))
			row(r, "… the server's own at its peak", "%.0f MiB", "", "", mebibytes(func(m measurement) int64 { return m.peak }))
		}
	}
}
