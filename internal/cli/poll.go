package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// A wait asks every pollEvery at first, and less often as it goes on.
	pollEvery        = 50 * time.Millisecond
	slowestPollEvery = time.Second
)

var errTimedOut = errors.New("timed out")

// waiter follows a change until it has settled, telling what is new on the way. A timeout of 0 is none.
type waiter struct {
	*cli
	centre  *client.Client
	timeout time.Duration
	said    string
}

func checkTimeout(timeout time.Duration) error {
	if timeout < 0 {
		return fmt.Errorf("--timeout is %s; give a time such as 5m", timeout)
	}
	return nil
}

// poll repeats a round until it is done, fails or meets errTimedOut. It outlasts a restart of the centre.
func (w *waiter) poll(ctx context.Context, round func(context.Context) (done bool, err error)) error {
	limited := ctx
	if w.timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, w.timeout)
		defer cancel()
	}
	var outage error
	for first := time.Now(); ; {
		started := time.Now()
		switch done, err := round(limited); {
		case done && err == nil:
			return nil
		case limited.Err() != nil:
		case err != nil && !passing(err):
			return err
		default:
			if err != nil && outage == nil {
				w.sayf("%v; still waiting", err)
			}
			outage = err
		}
		// A large fleet is asked less often.
		if !wake.Sleep(limited, max(pollEvery, min(time.Since(first)/100, slowestPollEvery), 2*time.Since(started))) {
			break
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err := fmt.Errorf("%w after %s; the change is stored, and Skerry keeps trying", errTimedOut, w.timeout)
	if outage != nil {
		return fmt.Errorf("%w\n  %s", err, outage.Error())
	}
	return err
}

// passing reports whether an error may be that of a centre that is restarting.
func passing(err error) bool {
	return errors.Is(err, client.ErrUnreachable) || statusOf(err) >= http.StatusInternalServerError
}

// sayNew says a line, unless it was the last one too.
func (w *waiter) sayNew(line string) {
	if line != w.said {
		w.sayf("%s", printable(line))
	}
	w.said = line
}
