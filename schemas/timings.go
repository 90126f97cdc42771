package schemas

import (
	"cmp"
	"fmt"
	"time"
)

// Timings are the intervals and timeouts of the fleet or of one site, which the centre sets.
type Timings struct {
	OfferEveryMillis  int64 `json:"offerEveryMillis"`
	ListEveryMillis   int64 `json:"listEveryMillis" required:"false"`
	SilentAfterMillis int64 `json:"silentAfterMillis"`
	LostAfterMillis   int64 `json:"lostAfterMillis"`
	// UsageEveryMillis is 0 for DefaultUsageEvery. It is always the fleet's.
	UsageEveryMillis int64 `json:"usageEveryMillis,omitempty"`
}

// DefaultUsageEvery is the length of a period of usage.
const DefaultUsageEvery = 5 * time.Minute

// offersPerUsage bounds that, so that a fleet with short timings shows its usage soon.
const offersPerUsage = 60

// DefaultTimings hold until the centre says otherwise.
func DefaultTimings() Timings {
	return Timings{OfferEveryMillis: 5000, ListEveryMillis: 5000, SilentAfterMillis: 15000, LostAfterMillis: 30000}
}

// NewTimings has agents list their containers as often as they offer, but no less often than by default.
func NewTimings(offerEvery, silentAfter, lostAfter time.Duration) Timings {
	return Timings{
		OfferEveryMillis: offerEvery.Milliseconds(), ListEveryMillis: min(offerEvery.Milliseconds(), DefaultTimings().ListEveryMillis),
		SilentAfterMillis: silentAfter.Milliseconds(), LostAfterMillis: lostAfter.Milliseconds(),
	}
}

// Check says why the timings cannot work.
func (t Timings) Check() error {
	const least, most = 50 * time.Millisecond, 30 * 24 * time.Hour
	switch {
	case t.OfferEveryMillis < least.Milliseconds():
		return fmt.Errorf("--offer-every is %s; use at least %s", t.OfferEvery(), least)
	case t.SilentAfterMillis <= t.OfferEveryMillis:
		return fmt.Errorf("--silent-after (%s) must be longer than --offer-every (%s); three times as long allows for a lost offer", t.SilentAfter(), t.OfferEvery())
	case t.LostAfterMillis < t.SilentAfterMillis:
		return fmt.Errorf("--lost-after (%s) must be at least --silent-after (%s)", t.LostAfter(), t.SilentAfter())
	case t.LostAfterMillis > most.Milliseconds():
		return fmt.Errorf("--lost-after is over %s; for tasks that must never move, use whenDisconnected: keep", most)
	case t.UsageEveryMillis != 0 && (t.UsageEveryMillis < time.Second.Milliseconds() || t.UsageEveryMillis > time.Hour.Milliseconds()):
		return fmt.Errorf("--usage-every is %s; use from 1s to 1h", millis(t.UsageEveryMillis))
	}
	return nil
}

func (t Timings) String() string {
	text := fmt.Sprintf("offers every %s, silent after %s, lost after %s", t.OfferEvery(), t.SilentAfter(), t.LostAfter())
	if t.UsageEveryMillis != 0 {
		text += ", usage every " + t.UsageEvery().String()
	}
	return text
}

// OfferEvery is the interval between a node's offers.
func (t Timings) OfferEvery() time.Duration { return millis(t.OfferEveryMillis) }

// ListEvery is the interval at which an agent lists its containers unprompted.
func (t Timings) ListEvery() time.Duration { return millis(t.ListEveryMillis) }

// SilentAfter is the time without an offer after which a node gets no new tasks.
func (t Timings) SilentAfter() time.Duration { return millis(t.SilentAfterMillis) }

// LostAfter is the time without an offer after which a node's tasks are replaced.
func (t Timings) LostAfter() time.Duration { return millis(t.LostAfterMillis) }

// UsageEvery is the length of the periods for which a node totals what is used.
func (t Timings) UsageEvery() time.Duration {
	return min(cmp.Or(millis(t.UsageEveryMillis), DefaultUsageEvery), offersPerUsage*t.OfferEvery())
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
