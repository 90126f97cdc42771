package observe_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func TestClustersFallSilentAndAreLostCalmly(t *testing.T) {
	// A step is "SECONDS HEARD", "pause", "leader", "held" or "released". Silent is after 15 s, and lost after 30 s.
	for name, c := range map[string]struct{ clusters, steps, want string }{
		"one goes":                       {"ab", "1 ab, 40 a, 1 ab", "0s a ready, 0s b ready, 16s b silent, 31s b lost, 41s b ready"},
		"one that was never heard":       {"ab", "100 a", "0s a ready"},
		"a short gap":                    {"a", "1 a, 14 -, 1 a, 14 -", "0s a ready"},
		"a new leader waits twice":       {"a", "1 a, leader, 70 -", "0s a ready, 31s a silent, 61s a lost"},
		"and so does one that paused":    {"a", "1 a, 10 -, pause, 70 -", "0s a ready, 41s a silent, 71s a lost"},
		"two of two":                     {"ab", "1 ab, 40 -", "0s a ready, 0s b ready, 16s a silent, 16s b silent, 31s a lost, 31s b lost"},
		"two of three, until one's back": {"abc", "1 abc, 5 ac, 100 a, 40 ab", "0s a ready, 0s b ready, 0s c ready, 16s b silent, 21s c silent, 106s b ready, 136s c lost"},
		"two of three, one by one":       {"abc", "1 abc, 40 ac, 40 a", "0s a ready, 0s b ready, 0s c ready, 16s b silent, 31s b lost, 56s c silent, 71s c lost"},
		"while the nodes are held":       {"a", "1 a, held, 100 -, released, 40 -", "0s a ready, 16s a silent, 131s a lost"},
	} {
		t.Run(name, func(t *testing.T) {
			s, observer := state.New(), &observe.Clusters{}
			for _, cluster := range strings.Split(c.clusters, "") {
				s.Clusters[cluster] = &state.Cluster{Name: cluster, UID: "u", State: schemas.ClusterWaiting}
			}
			var got []string
			var now time.Duration
			look := func(elapsed time.Duration, heard string) {
				sightings := map[string]observe.Sighting{}
				for cluster := range s.Clusters {
					sightings[cluster] = observe.Sighting{UID: "u", Healthy: strings.Contains(heard, cluster)}
				}
				observer.Look(elapsed, s.Timings, sightings)
				for _, a := range s.Assume(state.Clusters, time.Time{}, observer.Conclude(s)...) {
					got = append(got, fmt.Sprintf("%.0fs %s %s", now.Seconds(), a.Event.Cluster, s.Clusters[a.Event.Cluster].State))
				}
			}
			for step := range strings.SplitSeq(c.steps, ", ") {
				switch step {
				case "leader":
					observer = &observe.Clusters{}
				case "pause":
					look(time.Hour, "")
				case "held":
					s.Held = time.Unix(1, 0)
				case "released":
					s.Held = time.Time{}
				default:
					var seconds int
					var heard string
					_, err := fmt.Sscan(step, &seconds, &heard)
					require.NoError(t, err)
					for range time.Duration(seconds) * time.Second / observe.ProbeEvery {
						now += observe.ProbeEvery
						look(observe.ProbeEvery, heard)
					}
				}
			}
			require.Equal(t, c.want, strings.Join(got, ", "))
		})
	}
}
