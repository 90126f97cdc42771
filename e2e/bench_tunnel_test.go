package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/testhost"
)

const (
	tunnelRounds, requestsPerRound = 11, 200
	logMiB                         = 128
	listItems, listItemBytes       = 2000, 10_000
	benchWatches                   = 1000
)

// tunnelBench has two ways to one cluster: direct, and through the tunnel.
type tunnelBench struct {
	*bench
	cluster *privateCluster
	agent   *agentPod
	ways    [2]kubeAPI
}

// BenchmarkTunnel is described in docs/benchmarks.md.
func BenchmarkTunnel(t *testing.B) {
	testhost.Need(t)
	b := tunnelBench{bench: &bench{B: t, table: tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}, cluster: startPrivateCluster(t, "north", false)}
	defer func() {
		fmt.Println()
		_ = b.table.Flush()
	}()
	b.fleet = startCentre(t)
	b.agent = b.fleet.attach(b.cluster, "agent")
	user := b.fleet.kubeUser("north", "")
	user.awaitRight("*", "*")
	b.ways = [2]kubeAPI{{url: b.cluster.URL, web: b.cluster.HTTP}, user.kubeAPI}
	for way := range b.ways {
		b.cluster.Kubectl(t, "create", "configmap", fmt.Sprint("way-", way))
	}
	b.latency()
	b.watches()
	b.bulk()
}

// inRounds has each way's figures. The first round only warms up, and each begins with the other way.
func inRounds[Figure any](measure func(way int) Figure) (figures [2][]Figure) {
	for round := range tunnelRounds + 1 {
		for turn := range figures {
			way := (round + turn) % len(figures)
			if figure := measure(way); round > 0 {
				figures[way] = append(figures[way], figure)
			}
		}
	}
	return figures
}

func withRange(format string, values []float64) string {
	return fmt.Sprintf(format+" ("+format+" to "+format+")", middle(values), slices.Min(values), slices.Max(values))
}

func (b tunnelBench) latency() {
	b.row("one request at a time, in ms", "direct", "p99", "tunnel", "p99", "added (least to most)", "added to p99", "target")
	compare := func(title string, request func(kubeAPI) error) {
		rounds := inRounds(func(way int) (times []float64) {
			for range requestsPerRound {
				began := time.Now()
				b.must(request(b.ways[way]))
				times = append(times, 1e3*time.Since(began).Seconds())
			}
			return times
		})
		cells, slow := []string{title}, [2]float64{}
		for way := range rounds {
			all := slices.Sorted(slices.Values(slices.Concat(rounds[way]...)))
			slow[way] = all[len(all)*99/100]
			cells = append(cells, fmt.Sprintf("%.2f", middle(all)), fmt.Sprintf("%.2f", slow[way]))
		}
		// The machine's speed drifts, so the difference is taken within each round.
		var added []float64
		for round := range tunnelRounds {
			added = append(added, middle(rounds[1][round])-middle(rounds[0][round]))
		}
		b.row(append(cells, withRange("%.2f", added), fmt.Sprintf("%.2f", slow[1]-slow[0]), "under 2")...)
	}
	compare("get a ConfigMap", func(api kubeAPI) error {
		_, err := api.drain(b.Context(), http.MethodGet, configMaps+"/way-0", "")
		return err
	})
	compare("patch it", func(api kubeAPI) error { return api.write(b.Context(), "way-0", rand.Text()) })
}

func (b tunnelBench) watches() {
	ctx, cancel := context.WithTimeout(b.Context(), 5*time.Minute)
	defer cancel()
	resident := func() [2]int { return [2]int{residentMiB(b, b.fleet.server), residentMiB(b, b.agent.Process)} }
	before := resident()
	var open [2][benchWatches]kubeWatch
	var opening [2]string
	for way, api := range b.ways {
		var group errgroup.Group
		group.SetLimit(32)
		began := time.Now()
		for i := range benchWatches {
			group.Go(func() (err error) {
				open[way][i], err = api.watch(ctx, fmt.Sprint("way-", way))
				return err
			})
		}
		b.must(group.Wait())
		opening[way] = fmt.Sprint(time.Since(began).Milliseconds())
	}
	toAll := inRounds(func(way int) float64 {
		value, began := rand.Text(), time.Now()
		b.must(b.ways[0].write(ctx, fmt.Sprint("way-", way), value))
		for _, watch := range open[way] {
			if !watch.sees(value) {
				b.Fatal("a watch has ended: ", watch.lines.Err())
			}
		}
		return 1e3 * time.Since(began).Seconds()
	})
	during := resident()
	b.row()
	b.row(fmt.Sprint(benchWatches, " watches at once"), "direct", "tunnel")
	b.row("ms to open them", opening[0], opening[1])
	b.row("ms from a write until all have it", withRange("%.0f", toAll[0]), withRange("%.0f", toAll[1]))
	for i, program := range []string{"centre", "agent"} {
		b.row("MiB resident in the "+program, "", fmt.Sprintf("%d, from %d", during[i], before[i]))
	}
}

// bulk asks for no compression, with which the API server would be all that is measured.
func (b tunnelBench) bulk() {
	b.cluster.SetLog("default", "web", func(_ context.Context, out io.Writer, _ bool) { writeLines(out, logMiB, func() {}) })
	for i := range listItems {
		_, err := b.ways[0].drain(b.Context(), http.MethodPost, configMaps,
			fmt.Sprintf(`{"metadata": {"name": "item-%d"}, "data": {"value": %q}}`, i, strings.Repeat("x", listItemBytes)))
		b.must(err)
	}
	b.row()
	b.row("one stream, in MiB a second", "direct", "tunnel", "share (least to most)", "target")
	compare := func(title, path string, least int64) {
		rates := inRounds(func(way int) float64 {
			began := time.Now()
			size, err := b.ways[way].drain(b.Context(), http.MethodGet, path, "")
			if err != nil || size < least {
				b.Fatalf("%s gave %d bytes, and %v", path, size, err)
			}
			return float64(size) / (1 << 20) / time.Since(began).Seconds()
		})
		var shares []float64
		for round := range tunnelRounds {
			shares = append(shares, rates[1][round]/rates[0][round])
		}
		b.row(title, fmt.Sprintf("%.0f", middle(rates[0])), fmt.Sprintf("%.0f", middle(rates[1])), withRange("%.2f", shares), "0.5")
	}
	compare(fmt.Sprintf("a log of %d MiB", logMiB), "/api/v1/namespaces/default/pods/web/log", logMiB<<20)
	compare(fmt.Sprintf("a list of %d ConfigMaps", listItems), configMaps+"?resourceVersion=0", listItems*listItemBytes)
}
