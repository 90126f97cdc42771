package proxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

// task is a server of HTTP/1.1 and h2c.
type task struct {
	routing.Endpoint
	server   *http.Server
	listener net.Listener
	// asked counts its requests, used the connections that have had one, and open those of them that are still there.
	asked, used, open atomic.Int64
}

// newTask takes SITE/NAME. Without a handler it answers with its name and the request's body.
func newTask(t *testing.T, id string, handler http.HandlerFunc) *task {
	return newTaskAt(t, id, freeAddress(t), handler)
}

func newTaskAt(t *testing.T, id, address string, handler http.HandlerFunc) *task {
	t.Helper()
	site, name, _ := strings.Cut(id, "/")
	listener := listen(t, address)
	k := &task{Endpoint: routingtest.At(name, site, listener.Addr().String()), listener: listener}
	if handler == nil {
		handler = func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = io.WriteString(w, name+string(body))
		}
	}
	var active sync.Map
	k.server = &http.Server{
		Protocols: new(http.Protocols),
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { k.asked.Add(1); handler(w, r) }),
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateActive {
				if _, seen := active.LoadOrStore(conn, true); !seen {
					k.used.Add(1)
					k.open.Add(1)
				}
			} else if _, seen := active.Load(conn); seen && state == http.StateClosed {
				k.open.Add(-1)
			}
		},
	}
	k.server.Protocols.SetHTTP1(true)
	k.server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = k.server.Serve(listener) }()
	t.Cleanup(k.kill)
	return k
}

func (k *task) kill() {
	_ = k.listener.Close()
	_ = k.server.Close()
}

// hang is a handler that answers when release is closed.
func hang(release <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case <-release:
			_, _ = io.WriteString(w, "late")
		case <-r.Context().Done():
		}
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func (k *task) awaitAsked(t *testing.T, count int64) {
	t.Helper()
	await.True(t, k.Task+" has its requests", func() (bool, int64) { return k.asked.Load() >= count, k.asked.Load() })
}

// socketTask serves each connection as it likes, and then closes it.
func socketTask(t *testing.T, id string, serve func(*net.TCPConn)) *task {
	site, name, _ := strings.Cut(id, "/")
	listener := listen(t, "127.0.0.1:0")
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				serve(conn.(*net.TCPConn))
			}()
		}
	}()
	return &task{Endpoint: routingtest.At(name, site, listener.Addr().String())}
}

// scripted answers the requests of each connection with those texts, and closes it after the last.
func scripted(t *testing.T, id string, responses ...string) *task {
	return socketTask(t, id, func(conn *net.TCPConn) {
		in := bufio.NewReader(conn)
		for _, response := range responses {
			r, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(conn, response)
		}
	})
}

// deadTask refuses connections.
func deadTask(t *testing.T, id string) *task {
	site, name, _ := strings.Cut(id, "/")
	return &task{Endpoint: routingtest.At(name, site, freeAddress(t))}
}

var lastPort atomic.Int64

// freeAddress never gives the same one twice, nor one that the kernel hands out, so that no other server takes a dead task's place.
func freeAddress(t *testing.T) string {
	lastPort.CompareAndSwap(0, int64(10000+os.Getpid()%20*1000))
	for range 1000 {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", lastPort.Add(1))); err == nil {
			require.NoError(t, listener.Close())
			return listener.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}

// load is clients that keep asking.
type load struct {
	done    atomic.Int64
	slowest atomic.Int64
	over    atomic.Bool
	clients sync.WaitGroup

	mu       sync.Mutex
	failures []answer
}

func startLoad(clients int, ask func() answer) *load {
	l := &load{}
	for range clients {
		l.clients.Go(func() {
			for !l.over.Load() {
				began := time.Now()
				a := ask()
				l.mu.Lock()
				if a.status != 200 || a.err != nil {
					l.failures = append(l.failures, a)
				}
				l.slowest.Store(max(l.slowest.Load(), int64(time.Since(began))))
				l.mu.Unlock()
				l.done.Add(1)
			}
		})
	}
	return l
}

// more waits for so many more answers.
func (l *load) more(t *testing.T, count int64) {
	t.Helper()
	count += l.done.Load()
	await.True(t, "the load goes on", func() (bool, int64) { return l.done.Load() >= count, l.done.Load() })
}

// succeed ends it, and fails the test if any request failed.
func (l *load) succeed(t *testing.T) {
	t.Helper()
	l.over.Store(true)
	l.clients.Wait()
	require.Empty(t, l.failures[:min(len(l.failures), 5)], "%d of %d failed", len(l.failures), l.done.Load())
}
