package webhooks

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/feed"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	firstRetry   = time.Second
	longestRetry = 5 * time.Minute
	// longestAsked bounds a wait that an endpoint asks for.
	longestAsked  = time.Hour
	natsRetry     = time.Second
	idleWait      = time.Minute
	maxErrorBytes = 400
)

// courier delivers the events of one errand, one at a time.
type courier struct {
	Config
	errand
	record   *record
	endpoint *endpoint
	reader   *feed.Reader
}

func (c *courier) run(ctx context.Context) {
	progress, err := c.resume(ctx)
	for warned := false; err != nil; progress, err = c.resume(ctx) {
		if !wake.Sleep(ctx, natsRetry) {
			return
		}
		if !warned {
			c.Log.Warn("a Webhook waits for its position", "webhook", c.hook.ID(), "error", err)
		}
		warned = true
	}
	c.record = keep(ctx, c.Bus, c.hook.Key, progress)
	defer c.record.close()

	query := feed.Query{Log: c.log, After: new(progress.Through), Wants: c.wants, Follow: true}
	if !c.hook.OfFleet() {
		query.Tenant = c.hook.Key.Tenant
	}
	c.reader = c.Feed.Open(query)
	defer c.reader.Close()
	defer func() { c.endpoint.close() }()
	for held := c.hook.Spec.Suspend || progress.Status.State == schemas.WebhookStopped; ctx.Err() == nil; {
		page, err := c.reader.Next(ctx)
		switch {
		case errors.Is(err, feed.ErrGone):
			c.skip(ctx, err)
		case err != nil:
		case len(page.Events) == 0:
			c.pass(ctx, page)
		case held:
			c.record.change(func(p *bus.Progress) { p.Status.Waiting = page.Events[0].Time })
			return
		default:
			if failure := c.deliver(ctx, page); failure != nil && ctx.Err() == nil {
				held = !c.backOff(ctx, failure)
			}
		}
	}
}

// resume returns where to go on. Without a stored position, that is no earlier than the Webhook's start or the latest restore.
func (c *courier) resume(ctx context.Context) (bus.Progress, error) {
	p, err := c.Bus.Progress(ctx, c.hook.Key.Tenant, c.hook.Key.Name, c.hook.Born)
	// The records before a log's renaming are those of the log that it came from.
	if from := (schemas.Position{Record: c.hook.From, Index: -1}); p.Log == "" || p.Log != c.log && p.Through.After(from) {
		p.Through = from
	}
	if p.Generation != c.hook.Generation || p.Log != c.log {
		p.Status.State = schemas.WebhookPending
	}
	p.Log, p.Born, p.Generation = c.log, c.hook.Born, c.hook.Generation
	p.Status.Failures, p.Status.NextTry = 0, time.Time{}
	return p, err
}

func (c *courier) wants(e *feed.Event) bool {
	return e.Type.Among(c.hook.Spec.Types) && (len(c.hook.Spec.Apps) == 0 || slices.Contains(c.hook.Spec.Apps, e.App))
}

// pass moves on over a page with nothing to send. A Secret that will not do is told of now, and not at the first event.
func (c *courier) pass(ctx context.Context, page feed.Page) {
	unfit := c.connect(ctx)
	if ctx.Err() != nil {
		return
	}
	c.record.change(func(p *bus.Progress) {
		if page.Through.After(p.Through) {
			p.Through = page.Through
		}
		switch status := &p.Status; {
		case !page.Last, status.State == schemas.WebhookStopped:
		case unfit == nil:
			status.State, status.Waiting = schemas.WebhookActive, time.Time{}
		case status.State != schemas.WebhookFailing || status.LastError != unfit.Error():
			status.State, status.LastError, status.LastErrorTime = schemas.WebhookFailing, unfit.Error(), time.Now().UTC()
		}
	})
	if page.Last {
		c.reader.Wait(ctx, idleWait)
	}
}

// skip goes on with the oldest event that the feed has.
func (c *courier) skip(ctx context.Context, cause error) {
	if !wake.Sleep(ctx, natsRetry) { // a renaming of the log brings another courier meanwhile
		return
	}
	c.Log.Warn("a Webhook passes over events", "webhook", c.hook.ID(), "cause", cause)
	c.record.change(func(p *bus.Progress) {
		p.Through, p.Status.Skipped = schemas.Position{}, fmt.Sprintf("skipped some at %s, as %v", time.Now().UTC().Format(time.RFC3339), cause)
	})
	c.reader.Seek(nil)
}

func (c *courier) connect(ctx context.Context) (err error) {
	if c.endpoint == nil {
		c.endpoint, err = open(ctx, c.Keys, c.errand)
	}
	return err
}

// deliver stops at the first failure, and has the reader go back to that event, so that no page is held while it waits.
func (c *courier) deliver(ctx context.Context, page feed.Page) error {
	for _, event := range page.Events {
		before := schemas.Position{Record: event.Position.Record, Index: event.Position.Index - 1}
		c.record.change(func(p *bus.Progress) { p.Through, p.Status.Waiting = before, event.Time })
		err := c.connect(ctx)
		if err == nil {
			err = c.endpoint.post(ctx, c.log+"-"+event.Position.String(), event.JSON)
		}
		if err != nil {
			c.reader.Seek(&before)
			return err
		}
		c.record.change(func(p *bus.Progress) {
			status := &p.Status
			p.Through, status.LastEvent, status.Delivered = event.Position, event.Position.String(), status.Delivered+1
			status.State, status.Failures, status.NextTry = schemas.WebhookActive, 0, time.Time{}
		})
	}
	return nil
}

// backOff waits after a failure, and reports whether the endpoint is to be tried again.
func (c *courier) backOff(ctx context.Context, failure error) (again bool) {
	var wait time.Duration
	refusal, _ := errors.AsType[*refusal](failure)
	again = refusal == nil || !refusal.gone
	c.record.change(func(p *bus.Progress) {
		status, now := &p.Status, time.Now().UTC()
		status.State, status.LastError, status.LastErrorTime = schemas.WebhookStopped, report.Text(failure.Error(), maxErrorBytes), now
		if status.Failures, status.NextTry = status.Failures+1, (time.Time{}); again {
			if wait = retryWait(status.Failures); refusal != nil {
				wait = max(wait, min(refusal.retryAfter, longestAsked))
			}
			status.State, status.NextTry = schemas.WebhookFailing, now.Add(wait)
		}
	})
	wake.Sleep(ctx, wait)
	return again
}

// retryWait doubles with each failure. Up to a quarter is taken off by chance, so that Webhooks which failed together part.
func retryWait(failures int) time.Duration {
	wait := min(firstRetry<<min(failures-1, 16), longestRetry)
	return wait - rand.N(wait/4)
}
