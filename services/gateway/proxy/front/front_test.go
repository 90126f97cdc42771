package front

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The seed is fixed unless -rapid.seed gives another.
func init() { _, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "300") }

// start has a handler behind a front, or behind net/http alone.
func start(t *testing.T, fronted bool, handler http.HandlerFunc) (address string, shutdown func(context.Context) error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	plain := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	var server interface {
		Serve(net.Listener) error
		Shutdown(context.Context) error
		Close() error
	} = plain
	if fronted {
		server = New(plain)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String(), server.Shutdown
}

func dial(t require.TestingT, address, text string) (net.Conn, *bufio.Reader) {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	require.NoError(t, err)
	return conn, bufio.NewReader(conn)
}

// transcript is what a client makes of all the responses on a connection.
func transcript(t require.TestingT, address, requests string) (responses []string) {
	conn, in := dial(t, address, requests+"GET /last HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
	defer func() { _ = conn.Close() }()
	for {
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return responses
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		_, dated := response.Header["Date"]
		delete(response.Header, "Date")
		responses = append(responses, fmt.Sprint(response.StatusCode, response.Header, dated, response.TransferEncoding, response.Trailer, response.Close, err == nil, string(body)))
	}
}

// scripted says what it was asked, in the ways that its path names.
func scripted(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	text := fmt.Sprintf("%s %q %q %q %q %q", r.Method, r.Host, r.URL, r.RequestURI, r.Header, body)
	does := func(what string) bool { return strings.Contains(r.URL.Path, what) }
	w.Header().Set("Content-Type", "text/plain")
	if does("early") {
		w.WriteHeader(http.StatusEarlyHints)
	}
	if does("long") {
		text += strings.Repeat("x", 10_000)
	}
	if does("sized") {
		w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	}
	if does("close") {
		w.Header().Set("Connection", "close")
	}
	if does("none") {
		w.WriteHeader(http.StatusNoContent)
	}
	_, _ = io.WriteString(w, text[:5])
	if does("flush") || does("abort") {
		_ = http.NewResponseController(w).Flush()
		w.Header().Set(http.TrailerPrefix+"Sum", "1")
	}
	if does("abort") {
		panic(http.ErrAbortHandler)
	}
	if !does("short") {
		_, _ = io.WriteString(w, text[5:])
	}
}

func TestAnyRequestsAreAnsweredAsNetHTTPAloneWould(t *testing.T) {
	fronted, _ := start(t, true, scripted)
	alone, _ := start(t, false, scripted)
	ways := rapid.SliceOfN(rapid.SampledFrom([]string{"early", "long", "sized", "sized", "flush", "none", "close", "abort", "short", "%2F", "?a=b", "/"}), 0, 3)
	usual := []string{"Accept: */*", "x-a: 1", "X-A:\t2 ", "Empty:", "Connection: Keep-Alive", "Cookie: é"}
	odd := []string{
		"Host: b", "Content-Length: 0", "content-length: 4", "Transfer-Encoding: chunked", "Transfer-Encoding : chunked", " folded", "a: b\nContent-Length: 4",
		"a: b\rc", "no colon", ": empty", "a: \x00", "Connection: close", "Pragma: no-cache", "Expect: x", "Upgrade: x", "a: b\n",
	}
	rapid.Check(t, func(t *rapid.T) {
		var requests string
		for range rapid.IntRange(1, 4).Draw(t, "requests") {
			line, fields := "GET /"+strings.Join(ways.Draw(t, "ways"), "")+" HTTP/1.1", rapid.SliceOfN(rapid.SampledFrom(usual), 0, 3).Draw(t, "fields")
			fields = append(fields, "Host: a")
			switch rapid.IntRange(0, 9).Draw(t, "oddity") {
			case 8:
				fields = append(fields, rapid.SampledFrom(odd).Draw(t, "field"))
			case 9:
				line = rapid.SampledFrom([]string{"POST / HTTP/1.1", "GET / HTTP/1.0", "GET http://b/ HTTP/1.1", "GET /a b HTTP/1.1", "GET /%zz HTTP/1.1", "GET /\n HTTP/1.1", "get / HTTP/1.1"}).Draw(t, "line")
			}
			requests += line + "\r\n" + strings.Join(fields, "\r\n") + "\r\n\r\n"
		}
		require.Equal(t, transcript(t, alone, requests), transcript(t, fronted, requests))
	})
}

func FuzzWhatIsServedHereIsWhatNetHTTPReads(f *testing.F) {
	f.Add([]byte("GET /a/%2f?b HTTP/1.1\r\nhost: a:80\r\nX: 1\r\nx:  2\t\r\nConnection: keep-alive"))
	f.Fuzz(func(t *testing.T, head []byte) {
		got := parse(t.Context(), head)
		if got == nil {
			return
		}
		in := bufio.NewReader(io.MultiReader(bytes.NewReader(head), strings.NewReader("\r\n\r\nnext")))
		want, err := http.ReadRequest(in)
		require.NoError(t, err)
		require.Equal(t, want.WithContext(t.Context()), got)
		rest, _ := io.ReadAll(in)
		require.Equal(t, "next", string(rest))
	})
}

func TestASlowRequestLearnsThatItsClientHasLeftAndOtherwiseKeepsItsConnection(t *testing.T) {
	left := make(chan struct{})
	address, _ := start(t, true, func(w http.ResponseWriter, r *http.Request) {
		if _, own := w.(*response); !own {
			t.Error("net/http has the request")
		}
		patience := 2 * watchAfter
		if r.URL.Path == "/wait" {
			patience = time.Minute
		}
		select {
		case <-r.Context().Done():
			close(left)
		case <-time.After(patience):
		}
	})
	conn, in := dial(t, address, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	for _, next := range []string{"/", "/wait"} {
		response, err := http.ReadResponse(in, nil)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		_, err = io.WriteString(conn, "GET "+next+" HTTP/1.1\r\nHost: a\r\n\r\n")
		require.NoError(t, err)
	}
	require.NoError(t, conn.Close())
	<-left
}

func TestAShutdownClosesIdleConnectionsAndWaitsForRequests(t *testing.T) {
	arrived, finish := make(chan struct{}), make(chan struct{})
	address, shutdown := start(t, true, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-finish
		}
	})
	_, idle := dial(t, address, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	_, err := idle.Peek(1)
	require.NoError(t, err)
	_, busy := dial(t, address, "GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
	<-arrived
	ended := make(chan error, 1)
	go func() { ended <- shutdown(t.Context()) }()
	_, err = io.ReadAll(idle)
	require.NoError(t, err)
	require.Empty(t, ended)
	close(finish)
	answer, err := io.ReadAll(busy)
	require.NoError(t, err)
	require.Contains(t, string(answer), "Connection: close")
	require.NoError(t, <-ended)
}
