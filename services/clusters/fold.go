package clusters

import (
	"context"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
)

// fold is the divider's own, so that a slow policy holds up nobody who reads the shared one.
// It is made at its first use, as most fleets have no app on a cluster. One goroutine calls it.
type fold struct {
	view *eventlog.View
	// following ends with the cause for which the view is no longer kept up.
	following context.Context
	stop      func()
}

// read waits until it has a record of the log.
func (f *fold) read(ctx context.Context, log *eventlog.Log, seq uint64, read func(*state.State)) error {
	if f.view == nil {
		f.start(ctx, log)
	}
	if err := f.view.Reach(f.following, seq); err != nil {
		return err
	}
	f.view.Read(read)
	return nil
}

func (f *fold) start(ctx context.Context, log *eventlog.Log) {
	following, end := context.WithCancelCause(ctx)
	view, ended := eventlog.NewView(log), make(chan struct{})
	go func() {
		defer close(ended)
		end(view.Run(following))
	}()
	f.view, f.following = view, following
	f.stop = func() {
		end(nil)
		<-ended
	}
}

func (f *fold) close() {
	if f.view != nil {
		f.stop()
	}
}
