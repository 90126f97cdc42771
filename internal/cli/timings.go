package cli

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/skerry-edge/skerry/schemas"
)

// timings are the flags that say how soon a quiet node is given up, for a fleet or a site.
type timings struct{ offerEvery, silentAfter, lostAfter time.Duration }

func (t *timings) addFlags(flags *pflag.FlagSet) {
	usual := schemas.DefaultTimings()
	flags.DurationVar(&t.offerEvery, "offer-every", usual.OfferEvery(), "how often nodes send their load, which is their heartbeat")
	flags.DurationVar(&t.silentAfter, "silent-after", usual.SilentAfter(), "the time without an offer after which a node gets no new tasks")
	flags.DurationVar(&t.lostAfter, "lost-after", usual.LostAfter(), "the time without an offer after which a node's tasks are replaced")
}

// fit moves those that were not given, as far as is needed to keep them in step with those that were.
func (t *timings) fit(given func(flag string) bool) {
	if !given("silent-after") {
		if t.silentAfter = max(t.silentAfter, 3*t.offerEvery); given("lost-after") {
			t.silentAfter = min(t.silentAfter, t.lostAfter/2)
		}
	}
	if !given("offer-every") {
		t.offerEvery = min(t.offerEvery, t.silentAfter/3)
	}
	if !given("lost-after") {
		t.lostAfter = max(t.lostAfter, 2*t.silentAfter)
	}
}
