package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// At each look, one agent for each core is let in if the process has time, and after busyLooks even if it has not.
	lookEvery = 2 * time.Millisecond
	busyLooks = 4
	// It has time while no more than so many goroutines wait for each core.
	waitingPerCore = 32
	longestQueue   = time.Minute
	lateAfter      = time.Second
)

var errDialAgain = errors.New("too many agents are signing in")

// gate has agents wait before their handshake costs anything. Without it, a fleet that dials at once
// keeps a server so busy that their requests time out, and they dial again.
type gate struct {
	turns chan struct{}
	// late counts those that have waited for lateAfter, and still do.
	late atomic.Int64
}

func newGate() *gate { return &gate{turns: make(chan struct{})} }

func (g *gate) backlogged() bool { return g.late.Load() > 0 }

// run lets agents in once open is closed, until ctx ends.
func (g *gate) run(ctx context.Context, open <-chan struct{}) error {
	select {
	case <-open:
	case <-ctx.Done():
	}
	waiting := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for cores, busy := runtime.GOMAXPROCS(0), 0; wake.Sleep(ctx, lookEvery); busy++ {
		if metrics.Read(waiting); waiting[0].Value.Uint64() > uint64(waitingPerCore*cores) && busy < busyLooks {
			continue
		}
		for range cores {
			select {
			case g.turns <- struct{}{}:
			case <-ctx.Done():
			}
		}
		busy = 0
	}
	return ctx.Err()
}

// admit is a tls.Config's GetConfigForClient.
func (g *gate) admit(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	for _, protocol := range hello.SupportedProtos {
		var millis uint32
		if _, err := fmt.Sscanf(protocol, schemas.ProtocolWait+"%d", &millis); err != nil {
			continue
		}
		ctx, cancel := context.WithTimeout(hello.Context(), min(time.Duration(millis)*time.Millisecond, longestQueue))
		defer cancel()
		for late := time.After(lateAfter); ; {
			select {
			case <-g.turns:
				return nil, hello.Conn.SetDeadline(time.Now().Add(headerTimeout))
			case <-ctx.Done():
				return nil, errDialAgain
			case <-late:
				g.late.Add(1)
				defer g.late.Add(-1)
			}
		}
	}
	return nil, nil
}
