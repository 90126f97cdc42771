// Package accesslog writes a line of JSON for each request, connection or flow, and never holds one up.
package accesslog

import (
	"bytes"
	"context"
	"io"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// maxWaitingBytes bounds the lines that wait for the writer. What is beyond that is dropped.
	maxWaitingBytes = 4 << 20
	maxTextBytes    = 1024
	// gather is how long lines wait for more, so that one write takes many.
	gather = 20 * time.Millisecond
)

// Entry is one line. What is empty is left out of it.
type Entry struct {
	Start                        time.Time
	Route                        string
	Client                       netip.Addr
	Protocol, Method, Host, Path string
	Status                       int
	// Received and Sent count bytes of bodies, from the client and to it.
	Received, Sent int64
	Duration       time.Duration
	Task, Site     string
	Tries          int
	Error          string
}

// Log takes entries from any goroutine.
type Log struct {
	to      io.Writer
	wake    wake.Signal
	dropped atomic.Uint64

	mu      sync.Mutex
	waiting []byte
}

// New returns one that writes while Run runs.
func New(to io.Writer) *Log { return &Log{to: to, wake: wake.New()} }

// Dropped counts the lines that were lost because the writer was too slow, or failed.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Add queues a line.
func (l *Log) Add(e *Entry) {
	line := e.appendTo(make([]byte, 0, 512))
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting)+len(line) > maxWaitingBytes {
		l.dropped.Add(1)
		return
	}
	if len(l.waiting) == 0 {
		l.wake.Send()
	}
	l.waiting = append(l.waiting, line...)
}

// Run writes until ctx ends, and then what is left.
func (l *Log) Run(ctx context.Context) {
	var batch []byte
	for ended := false; !ended; {
		select {
		case <-l.wake:
			time.Sleep(gather)
		case <-ctx.Done():
			ended = true
		}
		l.mu.Lock()
		batch, l.waiting = l.waiting, batch[:0]
		l.mu.Unlock()
		if len(batch) > 0 {
			n, _ := l.to.Write(batch)
			l.dropped.Add(uint64(bytes.Count(batch[max(n, 0):], []byte("\n"))))
		}
	}
}

func (e *Entry) appendTo(b []byte) []byte {
	b = append(e.Start.UTC().AppendFormat(append(b, `{"time":"`...), "2006-01-02T15:04:05.000Z"), '"')
	b = appendText(b, "route", e.Route)
	b = append(e.Client.WithZone("").AppendTo(append(b, `,"client":"`...)), '"')
	b = appendText(appendText(b, "protocol", e.Protocol), "method", e.Method)
	b = appendText(appendText(b, "host", e.Host), "path", e.Path)
	if e.Status != 0 {
		b = strconv.AppendInt(append(b, `,"status":`...), int64(e.Status), 10)
	}
	b = strconv.AppendInt(append(b, `,"bytesIn":`...), e.Received, 10)
	b = strconv.AppendInt(append(b, `,"bytesOut":`...), e.Sent, 10)
	b = strconv.AppendFloat(append(b, `,"durationMs":`...), float64(e.Duration.Microseconds())/1000, 'f', -1, 64)
	b = appendText(appendText(b, "task", e.Task), "site", e.Site)
	b = strconv.AppendInt(append(b, `,"tries":`...), int64(e.Tries), 10)
	return append(appendText(b, "error", e.Error), "}\n"...)
}

func appendText(b []byte, key, text string) []byte {
	if text == "" {
		return b
	}
	const hex = "0123456789abcdef"
	b = append(append(append(b, `,"`...), key...), `":"`...)
	for _, r := range text[:min(len(text), maxTextBytes)] {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r < ' ' || r >= 0x7f && r < 0xa0:
			b = append(b, '\\', 'u', '0', '0', hex[r>>4], hex[r&0xf])
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	return append(b, '"')
}
