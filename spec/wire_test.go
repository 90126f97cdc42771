package spec_test

import (
	"bufio"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

// message is one that passed over NATS. The subject of a reply is that of its request.
type message struct {
	subject string
	reply   bool
	data    []byte
}

// tap stands before a centre, with its keys, and notes the NATS messages that pass either way.
type tap struct {
	mu       sync.Mutex
	messages []message
	// asked has the subject of each request, by its reply subject.
	asked map[string]string
}

// startTapped returns a centre whose tokens lead to the tap.
func startTapped(t *testing.T) (*servertest.Centre, *tap) {
	front, config := httptest.NewUnstartedServer(nil), servertest.Defaults(t)
	config.Advertise, config.UsageEvery, config.RequestsPerSecond = []string{front.Listener.Addr().String()}, config.OfferEvery*10, 100_000
	centre := servertest.Start(t, config)
	authority, err := identity.OpenAuthority(config.DataDir)
	require.NoError(t, err)
	certificate, err := authority.ServerCertificate([]string{"127.0.0.1"})
	require.NoError(t, err)

	wire, mux := &tap{asked: map[string]string{}}, http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: centre.Config.Listen}))
	for _, path := range []string{schemas.PathNATS, schemas.PathPrograms} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { wire.relay(w, r, "ws://"+centre.Config.Listen+path) })
	}
	front.Config.Handler, front.TLS = mux, &tls.Config{Certificates: []tls.Certificate{certificate}}
	front.StartTLS()
	t.Cleanup(front.Close)
	return centre, wire
}

func (w *tap) relay(response http.ResponseWriter, r *http.Request, to string) {
	inner, _, err := websocket.Dial(r.Context(), to, nil) //nolint:bodyclose // Dial closes it
	if err != nil {
		return
	}
	defer func() { _ = inner.CloseNow() }()
	outer, err := websocket.Accept(response, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = outer.CloseNow() }()
	centre, caller := websocket.NetConn(r.Context(), inner, websocket.MessageBinary), websocket.NetConn(r.Context(), outer, websocket.MessageBinary)
	ended := make(chan struct{}, 2)
	go func() { w.pass(centre, caller); ended <- struct{}{} }()
	go func() { w.pass(caller, centre); ended <- struct{}{} }()
	<-ended
}

// pass notes each message before it passes it on, so that a request is known before its reply.
func (w *tap) pass(to io.Writer, from io.Reader) {
	for in := bufio.NewReader(from); ; {
		line, err := in.ReadBytes('\n')
		if words := strings.Fields(string(line)); err == nil && slices.Contains([]string{"PUB", "HPUB", "MSG", "HMSG"}, words[0]) {
			size, _ := strconv.Atoi(words[len(words)-1])
			data, headers := make([]byte, size+len("\r\n")), 0
			_, err = io.ReadFull(in, data)
			if words = words[:len(words)-1]; words[0][0] == 'H' {
				headers, _ = strconv.Atoi(words[len(words)-1])
				words = words[:len(words)-1]
			}
			w.note(words, data[headers:size])
			line = append(line, data...)
		}
		if _, failed := to.Write(line); err != nil || failed != nil {
			return
		}
	}
}

func (w *tap) note(words []string, data []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := message{subject: words[1], data: data}
	if request, known := w.asked[m.subject]; known {
		m.subject, m.reply = request, true
	} else if strings.HasSuffix(words[0], "PUB") && len(words) == 3 {
		w.asked[words[2]] = m.subject
	}
	if strings.HasPrefix(m.subject, "skerry.") { // the rest is JetStream's own
		w.messages = append(w.messages, m)
	}
}

func (w *tap) seen() []message {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.messages)
}
