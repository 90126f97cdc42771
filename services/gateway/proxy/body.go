package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

const (
	// smallBody is the most of a request that is kept for another try, and of a response that is held back until it is whole.
	smallBody = 64 << 10
	// firstRoom is the most that a request gets for its body on the word of its headers. More follows as that is filled.
	firstRoom = 4 << 10
	// linger is how long the rest of a request is read after the response, so that closing does not take the response with it.
	linger = 500 * time.Millisecond
)

var (
	errClientBody = errors.New("read the request's body")
	errTryOver    = errors.New("the try is over")
)

const copyBytes = 32 << 10

// responseBuffer has room for a small body, and for the read that finds its end.
type responseBuffer [smallBody + 1]byte

var (
	buffers     = sync.Pool{New: func() any { return new(responseBuffer) }}
	copyBuffers = sync.Pool{New: func() any { return new([copyBytes]byte) }}
)

// readBody reads a small body at once, so that a slow client holds no connection to a task. Any other is passed on as it comes.
func (x *exchange) readBody() error {
	r := x.r
	x.complete = x.entry.Start
	if r.ContentLength == 0 {
		return nil
	}
	if r.ContentLength < 0 || r.ContentLength > smallBody || len(r.Header["Expect"]) > 0 || len(r.Trailer) > 0 {
		x.body, x.unread = &body{source: r.Body, limit: smallBody}, false
		return nil
	}
	reading := x.to.route.reading
	defer reading.Add(-1)
	if most := int64(x.to.route.Policy.MaxRequests); reading.Add(1) > most && most > 0 {
		return upstream.ErrOverloaded
	}
	// The server lifts the deadline at the body's end.
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(x.to.route.Policy.IdleTimeout))
	for length := int(r.ContentLength); len(x.whole) < length; {
		grown := make([]byte, min(length, max(firstRoom, 4*len(x.whole))))
		n, err := io.ReadFull(r.Body, grown[copy(grown, x.whole):])
		if x.entry.Received += int64(n); err != nil {
			return fmt.Errorf("%w: %w", errClientBody, err)
		}
		x.whole = grown
	}
	x.complete, x.unread = time.Now(), false
	return nil
}

// body is that of a request, which each try reads from its start for as long as all that was read is kept.
type body struct {
	source io.Reader
	// reading is held while source is read, which the reader of an earlier try may still be doing.
	reading sync.Mutex

	mu sync.Mutex
	// turn is the number of the reader that counts.
	turn  int
	kept  []byte
	limit int
	// size is how much source has given, and err how it ended. ended is when it did so well.
	size  int64
	err   error
	ended time.Time
}

// completed is when the client had sent all, or zero.
func (b *body) completed() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ended
}

// failure is nil unless the client's side has broken.
func (b *body) failure() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil || errors.Is(b.err, io.EOF) {
		return nil
	}
	return fmt.Errorf("%w: %w", errClientBody, b.err)
}

// intact reports whether all that was read is kept.
func (b *body) intact() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size == int64(len(b.kept))
}

// rewind reports whether the body can be sent again, and if so puts an end to the last reader.
func (b *body) rewind() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size != int64(len(b.kept)) {
		return false
	}
	b.turn++
	return true
}

// forget is for when there will be no other try.
func (b *body) forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.limit = 0
}

// close returns how much was read, once nobody reads any more: the handler must not return before that.
func (b *body) close(w http.ResponseWriter, http1 bool) int64 {
	b.mu.Lock()
	b.turn++
	b.mu.Unlock()
	control := http.NewResponseController(w)
	if !b.reading.TryLock() {
		if b.completed().IsZero() {
			_ = control.SetReadDeadline(time.Unix(1, 0))
		}
		b.reading.Lock()
	}
	defer b.reading.Unlock()
	if http1 && b.completed().IsZero() {
		_ = control.SetReadDeadline(time.Now().Add(linger))
	}
	return b.size
}

// bodyReader is one try's. It calls moved after each read, with the error if there was one.
type bodyReader struct {
	*body
	own   int
	at    int64
	moved func(error)
}

func (b *body) reader(moved func(error)) *bodyReader {
	b.mu.Lock()
	defer b.mu.Unlock()
	return &bodyReader{body: b, own: b.turn, moved: moved}
}

func (r *bodyReader) Read(p []byte) (n int, err error) {
	defer func() { r.moved(err) }()
	if n, err = r.replay(p); n > 0 || err != nil {
		return n, err
	}
	r.reading.Lock()
	defer r.reading.Unlock()
	if n, err = r.replay(p); n > 0 || err != nil {
		return n, err
	}
	n, err = r.source.Read(p)

	r.mu.Lock()
	defer r.mu.Unlock()
	// What a reader gets after its turn is the next one's, and is kept whatever the limit.
	if r.own != r.turn || r.size == int64(len(r.kept)) && len(r.kept)+n <= r.limit {
		r.kept = append(r.kept, p[:n]...)
	} else if n > 0 {
		r.kept = nil
	}
	r.size, r.at, r.err = r.size+int64(n), r.at+int64(n), err
	if errors.Is(err, io.EOF) {
		r.ended = time.Now()
	}
	return n, err
}

func (r *bodyReader) replay(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.own != r.turn:
		return 0, errTryOver
	case r.at < r.size:
		n := copy(p, r.kept[r.at:])
		r.at += int64(n)
		return n, nil
	}
	return 0, r.err
}
