package tunnel

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// auditGap lets the requests of a busy server share a sync.
	auditGap, auditRetry = 50 * time.Millisecond, 250 * time.Millisecond
	auditBatchBytes      = 512 << 10
	// New requests are refused once the audit is so far behind, or has failed for outOfTouch.
	maxUnstored = 100_000
	// Every trimEvery, a stream of over maxAuditBytes loses its oldest quarter. A limit of its own would reserve that much of the disk.
	trimEvery, maxAuditBytes = 10 * time.Second, 2 << 30
	// auditFarewell is how long a server that stops goes on storing.
	auditFarewell = 2 * time.Second
)

// auditor stores requests beside their being served, so that none waits for a disk. A crash loses those of the last auditGap.
type auditor struct {
	Config
	work wake.Signal

	mu       sync.Mutex
	unstored []schemas.ClusterRequest
	// failing is since when storing has failed, for the reason in err.
	failing time.Time
	err     error
}

func newAuditor(config Config) *auditor { return &auditor{Config: config, work: wake.New()} }

func (a *auditor) add(request schemas.ClusterRequest) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// Past this, there can only be refusals and the ends of what is under way.
	if len(a.unstored) < 2*maxUnstored {
		a.unstored = append(a.unstored, request)
	}
	a.work.Send()
}

// trouble says why no further request may be served.
func (a *auditor) trouble() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.err != nil && time.Since(a.failing) > outOfTouch:
		return fmt.Errorf("this server cannot store its audit trail, so it serves no request: %w", a.err)
	case len(a.unstored) >= maxUnstored:
		return fmt.Errorf("this server's audit trail is %d requests behind; try again in a moment", len(a.unstored))
	}
	return nil
}

// run stores until ctx ends, and then what the requests that it cuts short have to add.
func (a *auditor) run(ctx context.Context, gone func() bool) error {
	for trimmed := time.Now(); a.work.Wait(ctx, time.Hour); {
		if a.store(ctx) {
			if time.Since(trimmed) >= trimEvery && a.trim(ctx, maxAuditBytes) == nil {
				trimmed = time.Now()
			}
			wake.Sleep(ctx, auditGap)
		} else if wake.Sleep(ctx, auditRetry) {
			a.work.Send()
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditFarewell)
	defer cancel()
	for !gone() && wake.Sleep(last, time.Millisecond) {
	}
	a.store(last)
	return ctx.Err()
}

// store reports whether all that there was is on disk. A batch whose answer is lost is stored twice, and counts once.
func (a *auditor) store(ctx context.Context) bool {
	a.mu.Lock()
	waiting := a.unstored
	a.mu.Unlock()
	for len(waiting) > 0 {
		count, err := a.publish(ctx, waiting)
		a.mu.Lock()
		if err != nil && a.err == nil && ctx.Err() == nil {
			a.failing = time.Now()
			a.Log.Warn("cannot store the audit trail of the tunnel; keeping it in memory", "error", err)
		}
		if a.err = err; err == nil {
			a.unstored = a.unstored[count:]
		}
		a.mu.Unlock()
		if waiting = waiting[count:]; err != nil {
			return false
		}
	}
	return true
}

// publish stores as many as fit one message.
func (a *auditor) publish(ctx context.Context, requests []schemas.ClusterRequest) (count int, _ error) {
	if err := a.Bus.Room(bus.RoomForUsage); err != nil {
		return 0, err
	}
	batch := schemas.AuditBatch{Version: schemas.AuditVersion, Requests: requests[:min(len(requests), 1000)]}
	data, _ := json.Marshal(batch) // it is made of text, numbers and times
	for len(data) > auditBatchBytes {
		batch.Requests = batch.Requests[:len(batch.Requests)/2]
		data, _ = json.Marshal(batch)
	}
	ctx, cancel := a.Bus.Attempt(ctx)
	defer cancel()
	_, err := a.Bus.JS.Publish(ctx, bus.SubjectAudit, data)
	return len(batch.Requests), err
}

func (a *auditor) trim(ctx context.Context, most uint64) error {
	stream, err := a.Bus.Stream(ctx, schemas.StreamAudit)
	if err != nil || stream.CachedInfo().State.Bytes <= most {
		return err
	}
	held := stream.CachedInfo().State
	return a.Bus.Purge(ctx, schemas.StreamAudit, "", held.FirstSeq+held.Msgs/4)
}
