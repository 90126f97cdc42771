// Package await lets a test wait for a condition.
package await

import (
	"testing"
	"time"
)

const (
	// patience is far more than any condition needs, so that a busy machine fails no test.
	patience  = 90 * time.Second
	firstPoll = time.Millisecond
	lastPoll  = 50 * time.Millisecond
)

// True waits until check returns true. seen describes what it found, for the message if it never does.
func True[Seen any](t testing.TB, what string, check func() (ok bool, seen Seen)) Seen {
	t.Helper()
	for deadline, poll := time.Now().Add(patience), firstPoll; ; poll = min(2*poll, lastPoll) {
		ok, seen := check()
		if ok {
			return seen
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s; last saw: %+v", what, seen)
		}
		time.Sleep(poll)
	}
}

// NoError waits until try returns nil.
func NoError(t testing.TB, what string, try func() error) {
	t.Helper()
	_ = True(t, what, func() (bool, error) {
		err := try()
		return err == nil, err
	})
}
