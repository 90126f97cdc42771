// Package relay carries byte streams between the centre and nodes that only dial out.
//
// The centre makes an ID that nobody can guess and tells the node. The node
// dials back with it, and sends a verdict before the stream's own bytes: an
// empty line, or a line that says why it cannot serve.
package relay

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/coder/websocket"
)

// Hub is the centre's end. Its zero value is ready for use.
type Hub struct {
	mu      sync.Mutex
	waiting map[string]chan net.Conn
}

// RefusedError is a node's reason for not serving a stream.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// Stream is an open relay, as the centre reads it.
type Stream struct {
	io.Reader
	io.WriteCloser
}

// Open calls ask with a new ID, which ask must pass on to a node, and waits
// until ctx ends for that node to dial in. The stream outlives ctx.
func (h *Hub) Open(ctx context.Context, ask func(id string) error) (*Stream, error) {
	id, arrived := rand.Text(), make(chan net.Conn, 1)
	h.mu.Lock()
	if h.waiting == nil {
		h.waiting = map[string]chan net.Conn{}
	}
	h.waiting[id] = arrived
	h.mu.Unlock()

	err := ask(id)
	if err == nil {
		select {
		case conn := <-arrived:
			return readVerdict(ctx, conn)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if h.claim(id) == nil { // the node is dialling in at this moment
		go func() {
			if conn := <-arrived; conn != nil {
				_ = conn.Close()
			}
		}()
	}
	return nil, err
}

func readVerdict(ctx context.Context, conn net.Conn) (*Stream, error) {
	if conn == nil {
		return nil, errors.New("the node's connection failed")
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	reader := bufio.NewReader(conn)
	verdict, err := reader.ReadSlice('\n')
	if err == nil && len(verdict) > 1 {
		err = RefusedError(strings.TrimSpace(string(verdict)))
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &Stream{Reader: reader, WriteCloser: conn}, nil
}

func (h *Hub) claim(id string) chan net.Conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	arrived := h.waiting[id]
	delete(h.waiting, id)
	return arrived
}

// ServeHTTP takes a node's call, on a route with the wildcard {id}. An ID works once.
func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived := h.claim(r.PathValue("id"))
	if arrived == nil {
		http.Error(w, "nobody is waiting for this stream", http.StatusNotFound)
		return
	}
	conn, _ := Accept(w, r) // Accept has answered the request if it failed
	arrived <- conn
}

// Accept turns a request into a connection by WebSocket. It lasts until it is closed.
func Accept(w http.ResponseWriter, r *http.Request) (net.Conn, error) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil, err
	}
	return newConn(socket), nil
}

// Dial opens a connection by WebSocket. It outlives ctx.
func Dial(ctx context.Context, client *http.Client, url string) (net.Conn, error) {
	socket, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // Dial closes it
	if err != nil {
		return nil, err
	}
	return newConn(socket), nil
}

// Answer sends a node's verdict: nil, and the stream's bytes follow.
func Answer(conn io.Writer, refusal error) error {
	verdict := ""
	if refusal != nil {
		verdict = strings.Join(strings.Fields(refusal.Error()), " ")
	}
	_, err := fmt.Fprintf(conn, "%.1000s\n", verdict)
	return err
}

// conn closes without waiting for the other end, whose link may be the reason for closing.
type conn struct {
	net.Conn
	socket *websocket.Conn
}

func newConn(socket *websocket.Conn) net.Conn {
	return conn{websocket.NetConn(context.Background(), socket, websocket.MessageBinary), socket}
}

func (c conn) Close() error {
	go func() {
		// Closing the Conn first would abort a Read that is under way, and with it the goodbye.
		_ = c.socket.Close(websocket.StatusNormalClosure, "")
		_ = c.Conn.Close()
	}()
	return nil
}
