package api

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestASharedAnswerIsMadeOnceAndStandsByItsCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answer shared[int]
		made := 0
		get := func() int {
			got, _ := answer.get(t.Context(), func(context.Context) (int, error) {
				time.Sleep(100 * time.Millisecond)
				made++
				return made, nil
			})
			return got
		}
		get()
		time.Sleep(1900 * time.Millisecond)
		var viewers sync.WaitGroup
		for range 20 {
			viewers.Go(func() { get() })
		}
		if viewers.Wait(); made != 1 {
			t.Errorf("it was made %d times within 20 times its cost", made)
		}
		if time.Sleep(200 * time.Millisecond); get() != 2 {
			t.Error("it was not made again after that")
		}
	})
}
