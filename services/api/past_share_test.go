package api

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
)

func TestTenantsTogetherGetOneFoldAndAQuarterOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPast(nil)
		as := func(tenant string) context.Context {
			return context.WithValue(t.Context(), callerKey{}, state.Token{Tenant: tenant})
		}
		leave, _ := p.enter(as("a"))
		waiting, cancel := context.WithTimeout(as("b"), time.Second)
		defer cancel()
		if _, err := p.enter(waiting); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a second tenant got %v", err)
		}
		if _, err := p.enter(as("")); err != nil {
			t.Errorf("an operator got %v", err)
		}
		leave()

		// The clock is the bubble's, so these take no time.
		began, worked := time.Now(), time.Duration(0)
		for i := range 100 {
			leave, err := p.enter(as([]string{"a", "b"}[i%2]))
			if err != nil {
				t.Fatal(err)
			}
			<-time.After(10 * time.Second)
			worked += 10 * time.Second
			leave()
		}
		if share := worked.Seconds() / time.Since(began).Seconds(); share < 0.24 || share > 0.27 {
			t.Errorf("they had %.2f of the time", share)
		}
	})
}
