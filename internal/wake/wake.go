// Package wake tells a loop that there is work, and lets it wait.
package wake

import (
	"context"
	"time"
)

// Signal wakes one loop. Signals sent while it is busy count as one.
type Signal chan struct{}

// New returns a Signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns true when the signal is sent or timeout has passed, and false when ctx ends.
func (s Signal) Wait(ctx context.Context, timeout time.Duration) bool {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-s:
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// Sleep returns true after a delay, and false when ctx ends.
func Sleep(ctx context.Context, delay time.Duration) bool { return Signal(nil).Wait(ctx, delay) }
