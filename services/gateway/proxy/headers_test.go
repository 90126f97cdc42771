package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// mirror answers with the request as the task sees it.
func mirror(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprintf(w, "%s %s %s\r\n", r.Method, r.Host, r.RequestURI)
	_ = r.Header.Write(w)
}

func TestATaskLearnsWhoAskedAndNotWhatTheClientClaims(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		g := serve("", newTask(t, "home/a", mirror))
		a := g.send(request("GET", "http://WEB.test:80/a//b/../%7Ec%2fd?q=/../%41", nil, "User-Agent", "", "Kept", "1", "Proxy-Authorization", "x",
			"X-Forwarded-For", "1.2.3.4", "X_Forwarded_For", "1.2.3.4", "X-Forwarded-Port", "1", "X-Real-IP", "1.2.3.4", "Forwarded", "for=1.2.3.4"))
		require.Equal(t, "GET WEB.test:80 /a/~c%2Fd?q=/../%41\r\nKept: 1\r\n"+
			"X-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: WEB.test:80\r\nX-Forwarded-Proto: http\r\n", a.body)
	})
}

func TestHeadersOfOneHopGoNoFurther(t *testing.T) {
	t.Parallel()
	g := web(t, "", newTask(t, "home/a", mirror))
	seen := g.raw("GET / HTTP/1.1\r\nHost: web.test\r\nConnection: close, Secret, Upgrade, X-Forwarded-For\r\nSecret: 1\r\nUpgrade: h2c\r\n" +
		"HTTP2-Settings: AA\r\nKeep-Alive: 5\r\nTE: gzip\r\n\r\n")
	require.True(t, strings.HasSuffix(seen, "GET web.test /\r\nX-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: web.test\r\nX-Forwarded-Proto: http\r\n"), seen)

	g.tasks("web", scripted(t, "home/b", "HTTP/1.1 200 OK\r\nConnection: Secret\r\nSecret: 1\r\nKeep-Alive: 5\r\nDate: today\r\nContent-Length: 0\r\n\r\n"))
	require.Equal(t, http.Header{"Date": {"today"}, "Content-Length": {"0"}}, g.get("/").header)
}

func TestRulesSeeTheCleanPath(t *testing.T) {
	t.Parallel()
	g := start(t)
	g.route("acme/web", "{hosts: [web.test], rules: [{path: {prefix: /public}, backends: [{app: web}]}]}")
	g.tasks("web", newTask(t, "home/a", nil))
	for path, want := range map[string]int{"/public/x": 200, "/x/../public": 200, "/public/../admin": 404, "/public/%2e%2E/admin": 404, "/publicity": 404} {
		require.Equal(t, want, g.get(path).status, path)
	}
}

func TestOneRequestNeverBecomesTwo(t *testing.T) {
	t.Parallel()
	var hidden atomic.Int64
	g := start(t)
	g.route("acme/web", "{hosts: [web.test], rules: [{path: {exact: /}, backends: [{app: web}]}]}")
	g.tasks("web", newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			hidden.Add(1)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, r.URL.RawQuery)
	}))
	const head, second = "POST / HTTP/1.1\r\nHost: web.test\r\nConnection: close", "GET /hidden HTTP/1.1\r\nHost: web.test\r\n\r\n"
	for text, want := range map[string]string{
		head + "\r\nContent-Length: 46\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + second: "200",
		head + ", Content-Length\r\nContent-Length: 40\r\n\r\n" + second:                        "200",
		head + "\r\nContent-Length: 0\r\nContent-Length: 40\r\n\r\n" + second:                   "400",
		head + "\r\nTransfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n" + second:             "501",
		head + "\r\nTransfer-Encoding : chunked\r\n\r\n0\r\n\r\n" + second:                      "400",
		head + "\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n" + second:                          "400",
		head + "\r\nLong: " + strings.Repeat("x", 80<<10) + "\r\n\r\n":                          "431",
		"CONNECT web.test:80 HTTP/1.1\r\nHost: web.test\r\nConnection: close\r\n\r\n":           "400",
	} {
		require.Contains(t, g.raw(text), "HTTP/1.1 "+want, "%.200q", text)
	}
	g.useH2C()
	r := request("GET", "http://web.test/", nil)
	r.URL.RawQuery = "a HTTP/1.1"
	require.Equal(t, "a%20HTTP/1.1", g.send(r).body)
	require.Zero(t, hidden.Load())
}

func TestAnAnswerBeforeTheEndOfTheRequestEndsTheConnection(t *testing.T) {
	t.Parallel()
	g := web(t, "", newTask(t, "home/a", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		w.WriteHeader(413)
	}))
	require.Contains(t, g.raw("POST / HTTP/1.1\r\nHost: web.test\r\nContent-Length: 100000\r\n\r\nsome"), "HTTP/1.1 413")
	require.Contains(t, g.raw("POST / HTTP/1.1\r\nHost: other.test\r\nContent-Length: 100\r\n\r\nsome"), "HTTP/1.1 404")
}

func TestWhatATaskSendsAfterAResponseIsNobodysAnswer(t *testing.T) {
	t.Parallel()
	const mine, stray = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nmine", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
	g := web(t, "", scripted(t, "home/a", mine+stray, mine))
	require.Equal(t, map[string]int{"mine": 3}, g.tally(3))
}
