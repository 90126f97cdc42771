package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/feed"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	mediaSSE       = "text/event-stream"
	reconnectAfter = time.Second
	// stalledAfter is how long a write may wait for the reader, who can always resume.
	stalledAfter = time.Minute
)

// keepAliveEvery is short of the time after which proxies drop an idle connection.
var keepAliveEvery = 15 * time.Second

func acceptsSSE(accept string) bool { return strings.Contains(strings.ToLower(accept), mediaSSE) }

// forReconnecting keeps 503 from a client that resumes server-sent events, as the standard has it give up for good at any error.
func forReconnecting(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	if r.URL.Path == prefix+"/events" && acceptsSSE(r.Header.Get("Accept")) && r.Header.Get("Last-Event-ID") != "" {
		return retrying{w}
	}
	return w
}

// retrying turns a 503 into a stream that ends at once. The problem, which is one line, becomes a comment.
type retrying struct{ http.ResponseWriter }

func (w retrying) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w retrying) WriteHeader(status int) {
	if status != http.StatusServiceUnavailable {
		w.ResponseWriter.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", mediaSSE)
	w.Header().Set("Cache-Control", "no-store")
	_, _ = fmt.Fprintf(w, "retry: %d\n\n: ", reconnectAfter.Milliseconds()) // whoever hears nothing asks again too
}

// eventStream writes server-sent events.
type eventStream struct {
	// log ends each id with @LOG once the log has been renamed, so that a bare id is always one of the first log.
	log string

	mu sync.Mutex
	w  *flushingWriter // nil once the handler has returned
	// through is how far the reader has come, and told the last id that it was sent.
	through, told schemas.Position
	idle          *time.Timer
}

func openEventStream(w *flushingWriter, fleet state.Fleet, after *schemas.Position) *eventStream {
	s := &eventStream{w: w}
	if len(fleet.Former) > 0 {
		s.log = "@" + fleet.Log
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle = time.AfterFunc(keepAliveEvery, s.keepAlive); after != nil {
		s.through = *after
	}
	s.writeAside(fmt.Sprintf("retry: %d\n", reconnectAfter.Milliseconds()))
	return s
}

func (s *eventStream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle.Stop()
	s.w = nil
}

func (s *eventStream) keepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w != nil {
		s.writeAside(": keep-alive\n")
	}
}

// writeAside sends a block without data. That is no event, but its id moves a reader past the events that it does not want.
func (s *eventStream) writeAside(lines string) {
	if s.through != s.told {
		lines, s.told = lines+"id: "+s.through.String()+s.log+"\n", s.through
	}
	defer s.writing()()
	_, _ = s.w.Write([]byte(lines + "\n")) // a failure ends the request's context
}

func (s *eventStream) writing() (done func()) {
	control := http.NewResponseController(s.w.w)
	_ = control.SetWriteDeadline(time.Now().Add(stalledAfter)) // without one, a stalled reader only stays longer
	return func() {
		_ = control.SetWriteDeadline(time.Time{})
		s.idle.Reset(keepAliveEvery)
	}
}

func (s *eventStream) write(page feed.Page) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.through = page.Through; len(page.Events) == 0 {
		return nil
	}
	defer s.writing()()
	return writeEvents(s.w, page, func(text []byte, e *feed.Event) []byte {
		s.told = e.Position
		return fmt.Appendf(text, "id: %s%s\ndata: %s\n\n", e.Position, s.log, e.JSON)
	})
}

// end tells the reader if its position is gone, as the status has been sent. Its next request gets 410.
func (s *eventStream) end(err error) error {
	if !errors.Is(err, feed.ErrGone) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.writing()()
	problem, _ := json.Marshal(schemas.Problem{Status: http.StatusGone, Title: http.StatusText(http.StatusGone), Detail: withRemedy(err).Error()}) // strings always encode
	_, err = fmt.Fprintf(s.w, "event: gone\ndata: %s\n\n", problem)
	return err
}
