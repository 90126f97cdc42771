package proxy_test

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/testhost/await"
)

// everyPairing runs a test for each protocol of the client with each of the task.
func everyPairing(t *testing.T, test func(t *testing.T, serve func(policy string, tasks ...*task) *gateway)) {
	for _, pairing := range []string{"1 to 1", "1 to 2", "2 to 1", "2 to 2"} {
		t.Run(pairing, func(t *testing.T) {
			t.Parallel()
			test(t, func(policy string, tasks ...*task) *gateway {
				g, backend := start(t), "{app: web}"
				if strings.HasPrefix(pairing, "2") {
					g.useH2C()
				}
				if strings.HasSuffix(pairing, "2") {
					backend = "{app: web, protocol: HTTP2}"
				}
				g.route("acme/web", "{hosts: [web.test], backends: ["+backend+"], "+policy+"}")
				g.tasks("web", tasks...)
				return g
			})
		})
	}
}

// unsized hides a body's length, so that it is sent in chunks.
func unsized(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

func TestBodiesOfEverySizeArriveWhole(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		k := newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.ContentLength >= 0 {
				w.Header().Set("Content-Length", fmt.Sprint(len(body)))
			}
			_, _ = w.Write(body)
		})
		g := serve("", k)
		for _, size := range []int{0, 1, 4096, 64<<10 - 1, 64 << 10, 64<<10 + 1, 1 << 20} {
			text := strings.Repeat("0123456789abcdefg", size/17+1)[:size]
			for _, body := range []io.Reader{strings.NewReader(text), unsized(text)} {
				a := g.send(request("PUT", "http://web.test/", body))
				require.NoError(t, a.err)
				require.Equal(t, sha256.Sum256([]byte(text)), sha256.Sum256([]byte(a.body)), "%d bytes came back as %d", size, len(a.body))
			}
		}
		require.Less(t, k.used.Load(), int64(7), "connections are used again")
	})
}

func TestResponsesWithoutABodyKeepTheirHeaders(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		g := serve("", newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Set-Cookie"], w.Header()["Content-Type"] = []string{"a=1", "b=2"}, nil
			if r.URL.Path == "/same" {
				w.WriteHeader(304)
				return
			}
			w.Header().Set("Content-Length", "6")
			_, _ = io.WriteString(w, "<html>")
		}))
		head := g.send(request("HEAD", "http://web.test/", nil))
		require.Equal(t, "6", head.header.Get("Content-Length"))
		require.Equal(t, 304, g.get("/same").status)
		a := g.get("/")
		require.Equal(t, "<html>", a.body)
		require.Equal(t, []string{"a=1", "b=2"}, a.header["Set-Cookie"])
		require.Empty(t, a.header["Content-Type"], "no type is guessed")
	})
}

func TestTrailersPassBothWays(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		g := serve("", newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "Echo")
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(w, "body")
			w.Header().Set("Echo", r.Trailer.Get("Sum"))
		}))
		r := request("POST", "http://web.test/", unsized("data"))
		r.Trailer = http.Header{"Sum": {"42"}}
		a := g.send(r)
		require.Equal(t, "body", a.body)
		require.Equal(t, http.Header{"Echo": {"42"}}, a.trailer)
	})
}

func TestEachPartOfAStreamArrivesBeforeTheNextIsMade(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		parts := make(chan string)
		g := serve("", newTask(t, "home/a", func(w http.ResponseWriter, _ *http.Request) {
			for part := ""; part != "end"; part = <-parts {
				_, _ = io.WriteString(w, part)
				_ = http.NewResponseController(w).Flush()
			}
		}))
		response, err := g.client.Get("http://web.test/")
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		in := bufio.NewReader(response.Body)
		for _, part := range []string{"one\n", "two\n"} {
			parts <- part
			line, _ := in.ReadString('\n')
			require.Equal(t, part, line)
		}
		parts <- "end"
		_, err = in.ReadByte()
		require.Equal(t, io.EOF, err)
	})
}

func TestATaskCanRefuseABodyBeforeItIsSent(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		g := serve("", newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/refuse" {
				w.WriteHeader(413)
				return
			}
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		}))
		g.client.Transport.(*http.Transport).ExpectContinueTimeout = patience
		require.Equal(t, "data", g.send(request("POST", "http://web.test/", strings.NewReader("data"), "Expect", "100-continue")).body)

		var continued atomic.Bool
		r := request("POST", "http://web.test/refuse", strings.NewReader("data"), "Expect", "100-continue")
		a := g.send(r.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { continued.Store(true) }})))
		require.Equal(t, 413, a.status)
		// The server of HTTP/2 keeps Expect to itself.
		require.False(t, continued.Load() && g.logged(2)[1].Protocol == "HTTP/1.1")
	})
}

func TestEarlyHintsArePassedOn(t *testing.T) {
	t.Parallel()
	g := web(t, "", scripted(t, "home/a", "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"))
	var hint string
	a := g.send(request("GET", "http://web.test/", nil).WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(_ int, header textproto.MIMEHeader) error { hint = header.Get("Link"); return nil },
	})))
	require.Equal(t, []string{"</a.css>", "ok", ""}, []string{hint, a.body, a.header.Get("Link")})
}

func TestALongResponseThatBreaksOffIsNotTakenForWhole(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		g := serve("", newTask(t, "home/a", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(make([]byte, 200<<10))
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}))
		a := g.get("/")
		require.Equal(t, 200, a.status)
		require.Error(t, a.err)
	})
}

func TestAnUploadThatBreaksOffIsNotTakenForWhole(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		read := make(chan error, 1)
		k := newTask(t, "home/a", func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.Copy(io.Discard, r.Body)
			read <- err
		})
		g := serve("", k)
		out, in := io.Pipe()
		done := later(func() answer {
			return g.send(request("POST", "http://web.test/", io.MultiReader(unsized("some"), out, iotest.ErrReader(io.ErrClosedPipe))))
		})
		k.awaitAsked(t, 1)
		require.NoError(t, in.Close())
		require.Error(t, (<-done).err)
		require.Error(t, <-read)
	})
}

func TestATaskIsToldWhenTheClientGoes(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		var told atomic.Bool
		k := newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) { hang(nil)(w, r); told.Store(true) })
		g := serve("", k)
		ctx, cancel := context.WithCancel(t.Context())
		done := later(func() answer { return g.send(request("GET", "http://web.test/", nil).WithContext(ctx)) })
		k.awaitAsked(t, 1)
		cancel()
		<-done
		await.True(t, "the task is told", func() (bool, bool) { return told.Load(), false })
		line := g.logged(1)[0]
		require.Equal(t, []int{499, 1}, []int{line.Status, line.Tries})
	})
}

func TestErrorPagesSayWhatIsWrongAndNoMore(t *testing.T) {
	t.Parallel()
	g := web(t, "")
	page := func(a answer) string { return fmt.Sprint(a.status, " ", a.body) }
	require.Equal(t, "404 no route matches this host and path\n", page(g.send(request("GET", "http://other.test/", nil))))
	require.Equal(t, "503 the app has no ready task\n", page(g.get("/")))
	g.tasks("web", deadTask(t, "home/a"))
	require.Equal(t, "502 the app cannot be reached\n", page(g.get("/")))
	g.tasks("web", scripted(t, "home/b", "HTTP/1.1 200 OK\r\nSecret: 1\r\nContent-Length: x\r\n\r\n"))
	a := g.get("/")
	require.Equal(t, "502 the app's answer broke off, or was not HTTP\n", page(a))
	require.Empty(t, a.header["Secret"])
}

func TestTheGatewaysOwnRequestsPassEveryRouteAndTheLog(t *testing.T) {
	t.Parallel()
	g := start(t)
	g.route("acme/web", `{hosts: ["*"], backends: [{app: web}]}`)
	require.Equal(t, 204, g.send(request("GET", "http://skerry.invalid/", nil)).status)
	require.Equal(t, 503, g.get("/").status)
	require.Equal(t, "web.test", g.logged(1)[0].Host)
}

func TestStoppingLetsRequestsFinish(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	k := newTask(t, "home/a", hang(release))
	g := web(t, "", k)
	done := later(func() answer { return g.post("x") })
	k.awaitAsked(t, 1)
	go g.stop()
	await.True(t, "it takes no more", func() (bool, answer) {
		a := g.send(request("GET", "http://other.test/", nil))
		return a.err != nil, a
	})
	close(release)
	require.Equal(t, "late", (<-done).body)
}
