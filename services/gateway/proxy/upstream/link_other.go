//go:build !linux

package upstream

import "time"

func (l *link) ignored() (since time.Duration, known bool) { return 0, false }

func (l *link) unacknowledged() int { return 0 }
