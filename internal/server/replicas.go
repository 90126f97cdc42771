package server

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	replicasEvery = 50 * time.Millisecond
	// A replica that takes writes is a moment behind again and again. Only after replicaLag does that count.
	replicaLag = time.Second
	// steadyAfter is longer than the heartbeat by which a leader learns that it was deposed.
	steadyAfter = 2 * time.Second
)

// watchReplicas tells the other servers that this one is up, and whether they could now do without a third.
func (l *life) watchReplicas(ctx context.Context) error {
	var steady atomic.Bool
	steady.Store(!l.place.Clustered)
	_, err := l.bus.Conn.Subscribe(bus.SubjectServer+"."+l.place.Self.Name, func(m *nats.Msg) {
		var answer []byte
		if !steady.Load() {
			answer = []byte("catching up")
		}
		_ = m.Respond(answer) // the asker may have gone
	})
	if err != nil || !l.place.Clustered {
		return err
	}
	current := map[string]time.Time{}
	for since, looked := time.Now(), time.Now(); wake.Sleep(ctx, replicasEvery); looked = time.Now() {
		behind := time.Since(looked) > replicaLag || l.embedded.NumRemotes() == 0 || l.embedded.Broken()
		for stream, level := range l.embedded.Replicas() {
			if level {
				current[stream] = time.Now()
			}
			behind = behind || time.Since(current[stream]) > replicaLag
		}
		if behind {
			since = time.Now()
		}
		if steady.Store(time.Since(since) >= steadyAfter); steady.Load() {
			l.replicated.Store(true)
		}
	}
	return ctx.Err()
}
