package api

import (
	"context"
	"sync"
	"time"
)

const (
	// A shared answer stands for so many times as long as it took to make, up to longestShared.
	sharedRest    = 20
	longestShared = 10 * time.Second
)

// shared is an answer that all who ask are given for a while. That of a small fleet is so always fresh,
// and that of a large one takes a twentieth of a core, however many look at it.
type shared[T any] struct {
	mu     sync.Mutex
	answer T
	err    error
	until  time.Time
}

// get returns what must not be changed. work must end by itself, and give the same to every caller. The past is not shared.
func (s *shared[T]) get(ctx context.Context, work func(context.Context) (T, error)) (T, error) {
	if asOf(ctx) != nil {
		return work(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if began := time.Now(); began.After(s.until) {
		s.answer, s.err = work(context.WithoutCancel(ctx))
		rest := min(sharedRest*time.Since(began), longestShared)
		if s.err != nil {
			rest = retryWait // long enough for those who have been waiting
		}
		s.until = time.Now().Add(rest)
	}
	return s.answer, s.err
}
