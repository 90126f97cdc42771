package api_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// listener reads server-sent events as a browser does, and keeps its last id from one connection to the next.
type listener struct {
	t             *testing.T
	token, query  string
	lastID        string
	lines         *bufio.Scanner
	hangUp        func()
	heardComments int
}

// connect returns the status, and the body of an error.
func (l *listener) connect(c *servertest.Centre) (int, string) {
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Config.Listen+"/api/v1/events?"+l.query, nil)
	request.Close, request.Header = true, http.Header{"Authorization": {"Bearer " + l.token}, "Accept": {"text/event-stream"}, "Last-Event-Id": {l.lastID}}
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // hangUp does
	require.NoError(l.t, err)
	l.lines, l.hangUp = bufio.NewScanner(response.Body), func() { cancel(); _ = response.Body.Close() }
	if l.t.Cleanup(l.hangUp); response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(body)
	}
	require.Equal(l.t, "text/event-stream", response.Header.Get("Content-Type"))
	return http.StatusOK, ""
}

func (l *listener) listen(c *servertest.Centre) *listener {
	status, body := l.connect(c)
	require.Equal(l.t, http.StatusOK, status, body)
	return l
}

// block returns the data of the next.
func (l *listener) block() (data string) {
	for l.lines.Scan() {
		switch field, value, _ := strings.Cut(l.lines.Text(), ": "); {
		case l.lines.Text() == "":
			return data
		case field == "":
			l.heardComments++
		case field == "id":
			l.lastID = value
		case field == "data":
			data = value
		}
	}
	l.t.Fatalf("the stream has ended: %v", l.lines.Err())
	return ""
}

// hears takes the names of the next events.
func (l *listener) hears(names ...string) (event schemas.CloudEvent) {
	l.t.Helper()
	for _, name := range names {
		data := l.block()
		for ; data == ""; data = l.block() {
		}
		require.NoError(l.t, json.Unmarshal([]byte(data), &event))
		require.Equal(l.t, name, event.Data.Name, data)
	}
	return event
}

func configure(c *servertest.Centre, tenant string, names ...string) {
	for _, name := range names {
		c.Put(fmt.Sprintf("{apiVersion: skerry/v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}}", name, tenant))
	}
}

func TestServerSentEventsResumeWithNoGapOrRepeat(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	c := servertest.Start(t, config)
	token := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "acme"}).Token
	configure(c, "acme", "a", "b", "c")
	configure(c, "rival", "classified")
	l := (&listener{t: t, token: token}).listen(c)
	require.Equal(t, l.hears("a", "b").ID, l.lastID)
	l.hangUp()

	fresh := (&listener{t: t, token: token, query: "after=now&type=app,configmap.applied"}).listen(c)
	fresh.block()
	fresh.hangUp()
	configure(c, "acme", "d")
	fresh.listen(c).hears("d")

	l.listen(c).hears("c", "d")
	configure(c, "rival", "secret")
	passed := c.History(client.EventFilter{Tenant: "rival"})[1].ID
	for l.lastID != passed || l.heardComments == 0 {
		require.Empty(t, l.block(), "keep-alives move it past others' events")
	}
	configure(c, "acme", "e", "f", "g")
	l.hears("e")

	c.Stop()
	c = servertest.Start(t, c.Config)
	configure(c, "acme", "h")
	l.listen(c).hears("f")
	l.hangUp()
	config.DataDir = t.TempDir()
	l.listen(servertest.Start(t, config)).hears("g", "h")
	configure(c, "acme", "i")
	l.hears("i")

	for query, want := range map[string]int{"tenant=rival": 403, "after=x": 422, "after=99999-0": 410, "after=1-0@other": 410} {
		status, body := (&listener{t: t, token: token, query: query}).connect(c)
		require.Equal(t, want, status, body)
	}
	ending := (&listener{t: t, token: token, query: "follow=false&after=0-0"}).listen(c)
	ending.hears(strings.Split("abcdefghi", "")...)
	for ending.lines.Scan() {
		require.NotContains(t, ending.lines.Text(), "data")
	}
	require.NoError(t, ending.lines.Err())
}

func TestAPositionFromBeforeARestoreIsRefused(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	configure(c, "acme", "kept")
	backup, err := c.Backup(t.Context(), true)
	require.NoError(t, err)
	taken, err := io.ReadAll(backup)
	require.NoError(t, err)
	configure(c, "acme", "lost")
	l := (&listener{t: t, token: c.Server.Admin.Token, query: "type=configmap"}).listen(c)
	before := l.hears("kept", "lost")
	_, err = c.Restore(t.Context(), bytes.NewReader(taken))
	require.NoError(t, err)
	await.True(t, "it is restored", func() (bool, bool) {
		for event := range c.Events(t.Context(), client.EventFilter{Type: "fleet.restored"}) {
			return event.ID != "", false
		}
		return false, false
	})
	configure(c, "acme", "x", "y", "z")

	status, body := l.connect(c)
	require.Equal(t, http.StatusGone, status)
	require.Contains(t, body, "after a restore")
	for _, err := range c.Events(t.Context(), client.EventFilter{After: before.Bookmark()}) {
		require.ErrorContains(t, err, "after a restore")
	}
	l.lastID = ""
	l.listen(c).hears("kept", "x")
	l.hangUp()
	l.listen(c).hears("y", "z")
}
