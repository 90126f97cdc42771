//go:build !linux

package nodenet

import "errors"

var errNotLinux = errors.New("tenant networks need Linux")

// Check says why this machine cannot isolate tasks.
func Check() error { return errNotLinux }

// Open fails, as Check does.
func Open(Config) (Network, error) { return nil, errNotLinux }

// Present is never so.
func Present(string) bool { return false }

// Reset has nothing to remove.
func Reset(_, _ string) error { return nil }
