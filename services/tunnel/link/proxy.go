package link

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"
)

// copyBytes is, with a frame's and a chunk's headers, just under two TLS records.
const copyBytes = 32<<10 - 64

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[copyBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, copyBytes)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[copyBytes]byte)(buffer)) }

var (
	copying buffers
	discard = log.New(io.Discard, "", 0)
)

// Pass serves a request by a proxy that has its Rewrite, Transport and ErrorHandler set.
// Once the request's context has ended, it no longer waits for a reader that has stalled.
func Pass(proxy httputil.ReverseProxy, w http.ResponseWriter, r *http.Request) {
	proxy.BufferPool, proxy.ErrorLog = &copying, discard
	defer context.AfterFunc(r.Context(), func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second)) })()
	passing := *r
	passing.Body = &ending{ReadCloser: r.Body}
	proxy.ServeHTTP(cork(w, r), &passing)
}

// ending is a request's body that goes on saying that it has ended. A server closes one as the answer
// begins, and a Transport that only then looks for more would fail, and cut that answer short.
type ending struct {
	io.ReadCloser
	ended bool
}

func (e *ending) Read(data []byte) (int, error) {
	if e.ended {
		return 0, io.EOF
	}
	n, err := e.ReadCloser.Read(data)
	e.ended = errors.Is(err, io.EOF)
	return n, err
}

// Rebase returns a URL under base, with the query of another and its path but for a prefix. Its escapes stay as they are.
func Rebase(base *url.URL, from *url.URL, prefix string) *url.URL {
	return &url.URL{
		Scheme: base.Scheme, Host: base.Host, RawQuery: from.RawQuery,
		Path:    strings.TrimSuffix(base.Path, "/") + strings.TrimPrefix(from.Path, prefix),
		RawPath: strings.TrimSuffix(base.EscapedPath(), "/") + strings.TrimPrefix(from.EscapedPath(), prefix),
	}
}

// passed are the headers of a client's that reach a cluster. All others are dropped, as any might say who is asking.
var passed = map[string]bool{
	"Accept": true, "Accept-Encoding": true, "Accept-Language": true, "Cache-Control": true, "Connection": true, "Content-Encoding": true,
	"Content-Type": true, "If-Match": true, "If-Modified-Since": true, "If-None-Match": true, "If-Range": true, "Kubectl-Command": true,
	"Kubectl-Session": true, "Range": true, "Sec-Websocket-Extensions": true, "Sec-Websocket-Key": true, "Sec-Websocket-Protocol": true,
	"Sec-Websocket-Version": true, "Traceparent": true, "Upgrade": true, "User-Agent": true, "X-Stream-Protocol-Version": true,
}

// Sift removes every header of a request that may not reach a cluster.
func Sift(header http.Header) {
	for name := range header {
		if !passed[name] {
			delete(header, name)
		}
	}
}

// reasons are those of Kubernetes, by which its clients tell errors apart.
var reasons = map[int]string{
	http.StatusBadRequest: "BadRequest", http.StatusUnauthorized: "Unauthorized", http.StatusForbidden: "Forbidden", http.StatusNotFound: "NotFound",
	http.StatusTooManyRequests: "TooManyRequests", http.StatusServiceUnavailable: "ServiceUnavailable",
}

// Refuse answers as a Kubernetes API server would.
func Refuse(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	// Where kubectl is only finding out what there is, it shows a warning but not the message.
	w.Header().Set("Warning", `299 - "skerry: `+strings.Map(quotable, message)+`"`)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(struct { // whoever has gone needs no answer
		Kind       string `json:"kind"`
		APIVersion string `json:"apiVersion"`
		Status     string `json:"status"`
		Message    string `json:"message"`
		Reason     string `json:"reason"`
		Code       int    `json:"code"`
	}{"Status", "v1", "Failure", message, reasons[code], code})
}

func quotable(r rune) rune {
	if r < ' ' || r > '~' || r == '"' || r == '\\' {
		return '\''
	}
	return r
}
