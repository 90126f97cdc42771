package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// retryFor bounds the tries at a centre that asks for them: while it starts, elects a leader, or limits a token.
	retryFor  = 20 * time.Second
	retryWait = 250 * time.Millisecond
	// Of several servers, one that is slow with a request is asked after pingAfter whether it is there at all.
	pingAfter   = time.Second
	pingTimeout = 1500 * time.Millisecond
)

var errNoPing = errors.New("it does not answer")

// open makes a request of the first server that can answer it.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	target, err := r.dated(ctx).target()
	if err != nil {
		return nil, err
	}
	if r, err = r.under(ctx); err != nil {
		return nil, err
	}
	deadline, at := time.Now().Add(retryFor), int(c.working.Load())
	for unreachable := 0; ; {
		response, err := c.try(ctx, c.servers[at], target, r)
		switch {
		case err != nil:
			unreachable++
			err = fmt.Errorf("%w at %s: %w", ErrUnreachable, c.servers[at], err)
		case response.StatusCode == http.StatusOK:
			c.working.Store(int32(at))
			noteReplay(ctx, response)
			return response.Body, nil
		default:
			unreachable, err = 0, ReadProblem(response)
			if _ = response.Body.Close(); response.Header.Get("Retry-After") == "" {
				return nil, err
			}
		}
		limited := response != nil && response.StatusCode == http.StatusTooManyRequests
		refused, _ := errors.AsType[*net.OpError](err)
		unsent := refused != nil && refused.Op == "dial"
		if unreachable == len(c.servers) || time.Now().After(deadline) || r.upload != nil && !unsent || r.once && !limited && !unsent {
			return nil, err
		}
		if !limited {
			at = (at + 1) % len(c.servers)
		}
		if unreachable == 0 && !sleep(ctx, retryWait) || ctx.Err() != nil {
			return nil, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func (c *Client) try(ctx context.Context, server, target string, r request) (*http.Response, error) {
	ctx, end := context.WithCancelCause(ctx)
	body := r.upload
	if body == nil {
		body = bytes.NewReader(r.body)
	}
	call, err := http.NewRequestWithContext(ctx, r.method, server+target, body)
	if err != nil {
		end(nil)
		return nil, err
	}
	call.Header.Set("Authorization", "Bearer "+c.config.Token)
	call.Header.Set("Content-Type", "application/json")
	if r.key != "" {
		call.Header.Set(schemas.HeaderIdempotencyKey, r.key)
	}
	if len(c.servers) > 1 {
		go func() {
			for wait := pingAfter; sleep(ctx, wait); wait = min(2*wait, connectTimeout) {
				if !c.ping(ctx, server, max(wait, pingTimeout)) {
					end(errNoPing)
				}
			}
		}()
	}
	response, err := c.web.Do(call)
	if err != nil {
		end(nil)
		return nil, errors.Unwrap(err)
	}
	response.Body = ending{response.Body, end}
	return response, nil
}

func (c *Client) ping(ctx context.Context, server string, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	call, err := http.NewRequestWithContext(ctx, http.MethodHead, server+"/healthz", nil)
	if err != nil {
		return false
	}
	response, err := c.web.Do(call)
	return err == nil && response.Body.Close() == nil
}

// ending is a body whose request ends with it.
type ending struct {
	io.ReadCloser
	end context.CancelCauseFunc
}

func (e ending) Close() error {
	defer e.end(nil)
	return e.ReadCloser.Close()
}
