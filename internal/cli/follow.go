package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxFollowed bounds an app's tasks at the start. A rollout may add some, up to maxStreams, and any more wait their turn.
	maxFollowed = 100
	maxStreams  = 120
	// lookEvery is how soon a new task is found, and a stream that broke is opened again.
	lookEvery = time.Second
)

// follower prints the output of a task until that ends, or of an app's until it is deleted or its job is done.
type follower struct {
	*logPrinter
	centre  *client.Client
	target  target
	request schemas.LogsRequest
	// seen has the listed tasks that need no stream opened, and open counts the streams, each of which ends in a send on ended.
	seen  map[string]bool
	open  int
	ended chan error
	// shown is set once a stream has been opened, and read once one has ended well.
	shown, read bool
}

func (f *follower) run(ctx context.Context) error {
	first := f.target.withOutput()
	if len(first) > maxFollowed {
		return fmt.Errorf("the app has %d tasks, and -f follows up to %d; name one task", len(first), maxFollowed)
	}
	if f.target.app == nil {
		return f.follow(ctx, first[0].ID, f.request.Tail)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.seen, f.ended = map[string]bool{}, make(chan error, maxStreams)
	f.marked.Store(len(first) > 1)
	f.start(ctx, first, f.request.Tail)
	for _, task := range f.target.tasks {
		f.seen[task.ID] = true
	}
	if len(first) == 0 && !f.finished() {
		f.sayf("waiting for the first task of %s/%s", f.target.app.Tenant, f.target.app.Name)
	}
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	for deleted := false; f.open > 0 || !deleted && !f.finished(); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-f.ended:
			// A refusal ends it all only if no task has had anything else to say, as when -c is misspelt.
			refused := statusOf(err) == http.StatusConflict
			if f.open, f.read = f.open-1, f.read || err == nil; err != nil && statusOf(err) != http.StatusNotFound && (!refused || f.open == 0 && !f.read) {
				return err
			} else if refused {
				f.sayf("%v", err)
			}
		case <-look.C:
			switch next, err := f.target.refreshed(ctx, f.centre); {
			case shutOut(err):
				return err
			case err == nil:
				f.target, deleted = next, false
				f.start(ctx, next.tasks, -1)
			case statusOf(err) == http.StatusNotFound:
				deleted = true
			}
		}
	}
	return nil
}

// finished reports whether the app is a job that will not run again.
func (f *follower) finished() bool {
	run := f.target.app.Run
	return run != nil && run.Next.IsZero() && (run.State == schemas.RunSucceeded || run.State == schemas.RunFailed)
}

func (f *follower) start(ctx context.Context, tasks []schemas.Task, tail int) {
	seen := map[string]bool{}
	for _, task := range tasks {
		if seen[task.ID] = f.seen[task.ID]; seen[task.ID] || f.open == maxStreams {
			continue
		}
		if f.shown {
			f.marked.Store(true)
		}
		seen[task.ID], f.open, f.shown = true, f.open+1, true
		go func() { f.ended <- f.follow(ctx, task.ID, tail) }()
	}
	f.seen = seen
}

// follow goes on from where it was whenever a stream breaks.
func (f *follower) follow(ctx context.Context, task string, tail int) error {
	request := schemas.FollowRequest{Task: task, Container: f.request.Container, Tail: tail}
	lines := &lineWriter{logPrinter: f.logPrinter, task: task}
	for told := "-"; ; {
		err := f.centre.Follow(ctx, &request, lines)
		if status := statusOf(err); err == nil || lines.failure != nil || status/100 == 4 && status != http.StatusTooManyRequests {
			return cmp.Or(lines.flush(), err)
		}
		if told != request.After && ctx.Err() == nil {
			f.sayf("%s: %v; trying again", task, err)
			told = request.After
		}
		if !wake.Sleep(ctx, lookEvery) {
			return ctx.Err()
		}
	}
}
