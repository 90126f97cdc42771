package front

import (
	"bufio"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// heldBytes is the most of a body of unknown length that waits for its end, so that it can be given a length.
const heldBytes = 2 << 10

// response is a connection's http.ResponseWriter. It guesses no Content-Type, and has trailers only by http.TrailerPrefix.
type response struct {
	*conn
	out    *bufio.Writer
	header http.Header

	// status is 0 until the head has been begun. That is left open while held is all of the body.
	status int
	open   bool
	held   []byte
	// left is what is still to come of a body with a length, and else -1.
	left     int64
	bodiless bool
	closing  bool
}

func (w *response) reset() {
	clear(w.header)
	w.status, w.open, w.held, w.left, w.bodiless, w.closing = 0, false, w.held[:0], -1, false, false
}

func (w *response) Header() http.Header { return w.header }

// put leaves a failure for the next flush to find.
func (w *response) put(texts ...string) {
	for _, text := range texts {
		_, _ = w.out.WriteString(text)
	}
}

func (w *response) putField(name string, values ...string) {
	for _, value := range values {
		if httpguts.ValidHeaderFieldName(name) && strings.IndexByte(value, '\n') < 0 && strings.IndexByte(value, '\r') < 0 {
			w.put(name, ": ", value, "\r\n")
		}
	}
}

func (w *response) WriteHeader(status int) {
	if w.status != 0 {
		return
	}
	w.put("HTTP/1.1 ")
	_, _ = w.out.Write(strconv.AppendInt(w.out.AvailableBuffer(), int64(status), 10))
	w.put(" ", http.StatusText(status), "\r\n")
	for name, values := range w.header {
		if name != "Content-Length" && name != "Transfer-Encoding" && name != "Connection" {
			w.putField(name, values...)
		}
	}
	if status < http.StatusOK {
		w.put("\r\n")
		_ = w.out.Flush()
		return
	}
	w.status, w.bodiless = status, status == http.StatusNoContent || status == http.StatusNotModified
	if _, dated := w.header["Date"]; !dated {
		w.putField("Date", time.Now().UTC().Format(http.TimeFormat))
	}
	if w.closing = w.server.stopping.Load() || httpguts.HeaderValuesContainsToken(w.header["Connection"], "close"); w.closing {
		w.putField("Connection", "close")
	}
	if stated := w.header["Content-Length"]; len(stated) == 1 && !w.bodiless {
		if length, err := strconv.ParseUint(stated[0], 10, 63); err == nil {
			w.left = int64(length)
			w.putField("Content-Length", stated[0])
		}
	}
	if w.open = w.left < 0 && !w.bodiless; !w.open {
		w.put("\r\n")
	}
}

func (w *response) Write(data []byte) (int, error) {
	switch w.WriteHeader(http.StatusOK); {
	case len(data) == 0:
		return 0, nil
	case w.bodiless:
		return 0, http.ErrBodyNotAllowed
	case w.left >= 0 && int64(len(data)) > w.left:
		w.closing = true
		return 0, http.ErrContentLength
	case w.left >= 0:
		w.left -= int64(len(data))
		return w.out.Write(data)
	case w.open && len(w.held)+len(data) <= heldBytes:
		w.held = append(w.held, data...)
		return len(data), nil
	}
	w.beginChunks()
	return w.chunk(data)
}

func (w *response) beginChunks() {
	if !w.open {
		return
	}
	w.open = false
	if w.put("Transfer-Encoding: chunked\r\n\r\n"); len(w.held) > 0 {
		_, _ = w.chunk(w.held)
	}
}

func (w *response) chunk(data []byte) (int, error) {
	w.put(strconv.FormatInt(int64(len(data)), 16), "\r\n")
	n, err := w.out.Write(data)
	w.put("\r\n")
	return n, err
}

// FlushError is what http.ResponseController calls.
func (w *response) FlushError() error {
	w.WriteHeader(http.StatusOK)
	w.beginChunks()
	return w.out.Flush()
}

// SetWriteDeadline lasts until the response has been sent.
func (w *response) SetWriteDeadline(deadline time.Time) error {
	return w.socket.SetWriteDeadline(deadline)
}

// finish reports whether the response was whole, and the connection may carry another.
func (w *response) finish() bool {
	switch w.WriteHeader(http.StatusOK); {
	case w.open:
		w.put("Content-Length: ", strconv.Itoa(len(w.held)), "\r\n\r\n")
		_, _ = w.out.Write(w.held)
	case w.left < 0 && !w.bodiless:
		w.put("0\r\n")
		for key, values := range w.header {
			if name, trailer := strings.CutPrefix(key, http.TrailerPrefix); trailer && httpguts.ValidTrailerHeader(name) {
				w.putField(name, values...)
			}
		}
		w.put("\r\n")
	}
	return w.out.Flush() == nil && w.socket.SetWriteDeadline(time.Time{}) == nil && w.left <= 0 && !w.closing
}
