package converge

import (
	"fmt"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// StableAfter is how long a container must run for its earlier exits to be forgotten.
	StableAfter = 10 * time.Second
	// healthyAfter is the same for one that is then stopped by a probe, which takes a while to fail.
	healthyAfter = 10 * time.Minute
	// crashingAfter exits in a row make a crash loop.
	crashingAfter = 3
	firstDelay    = 250 * time.Millisecond
	maxDelay      = time.Minute
)

// backOff is the wait after a number of failures in a row.
func backOff(failures int) time.Duration {
	return min(firstDelay<<min(max(failures-1, 0), 10), maxDelay)
}

// unit is a container that is kept running: a task's main one, or a sidecar.
type unit struct {
	// name is empty for the main one.
	name      string
	container string
	// running is set from the time that the container is known to run until it is known not to.
	running   bool
	startedAt time.Time
	settled   bool
	// exits counts those since it was last stable.
	exits   int
	retryAt time.Time

	// probes are as the template has them, and probers their course since the last start.
	probes  []probe
	probers []*prober
	// startedUp is set once its start-up probe has passed, also under an earlier agent.
	startedUp bool
	// unhealthy is why it is to be stopped, and down why a sidecar is not up.
	unhealthy, down string
}

func (u *unit) crashing() bool { return u.exits >= crashingAfter }

// settlesAt is when it counts as up if it is still seen to run.
func (u *unit) settlesAt(settle time.Duration) time.Time {
	if u.crashing() {
		settle = StableAfter
	}
	return u.startedAt.Add(settle)
}

// begin notes a start or, if adopted, that an earlier agent made one. Its probes pass for now if wasReady.
func (u *unit) begin(settle time.Duration, adopted, wasReady bool, now time.Time) {
	u.running, u.startedAt, u.unhealthy, u.probers = true, now, "", nil
	u.settled = adopted || !u.settlesAt(settle).After(now)
	u.startedUp = adopted && (u.startedUp || wasReady)
	for _, p := range u.probes {
		u.probers = append(u.probers, p.begin(adopted && wasReady || p.kind == Startup && u.startedUp, now))
	}
}

// end notes an exit, sets the time of the next start, and says what happened.
func (u *unit) end(exit Exit, now time.Time) (reason, message string) {
	reason, message = exit.explain()
	stable := StableAfter
	if u.unhealthy != "" {
		reason, message, stable = schemas.ReasonUnhealthy, "was stopped as "+u.unhealthy, healthyAfter
	}
	if now.Sub(u.startedAt) >= stable {
		u.exits = 0
	}
	u.fail(now)
	return reason, message
}

// fail has the first failure tried again at once, and later ones with back-off.
func (u *unit) fail(now time.Time) {
	u.running, u.settled, u.startedUp, u.unhealthy, u.retryAt = false, false, false, "", now
	if u.exits > 0 {
		u.retryAt = now.Add(backOff(u.exits))
	}
	u.exits++
}

// Exit is how a container ended.
type Exit struct {
	Code        int
	OutOfMemory bool
}

func (e Exit) explain() (reason, message string) {
	if e.OutOfMemory && e.Code != 0 {
		return schemas.ReasonOutOfMemory, fmt.Sprintf("was killed at its memory limit, with code %d", e.Code)
	}
	return schemas.ReasonExited, fmt.Sprintf("exited with code %d", e.Code)
}
