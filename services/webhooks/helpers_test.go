package webhooks_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const rawKey = "twenty-four bytes or more"

var key = "whsec_" + base64.StdEncoding.EncodeToString([]byte(rawKey))

// attempt is one request, whose signature was right.
type attempt struct {
	schemas.CloudEvent
	header http.Header
	at     time.Time
}

// hook is the Webhook main of a tenant, with its endpoint.
type hook struct {
	t      *testing.T
	centre *servertest.Centre
	tenant string
	server *httptest.Server

	mu sync.Mutex
	// answer, if set, takes the place of accepting.
	answer            http.HandlerFunc
	refused, accepted []attempt
}

func newHook(t *testing.T, centre *servertest.Centre, tenant string) *hook {
	h := &hook{t: t, centre: centre, tenant: tenant}
	h.server = httptest.NewServer(h)
	t.Cleanup(func() { h.server.CloseClientConnections(); _ = h.server.Config.Close() })
	h.secret("key", key)
	return h
}

func (h *hook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	mac := hmac.New(sha256.New, []byte(rawKey))
	_, _ = fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("webhook-id"), r.Header.Get("webhook-timestamp"), body)
	a := attempt{header: r.Header, at: time.Now()}
	sent, _ := strconv.ParseInt(r.Header.Get("webhook-timestamp"), 10, 64)
	signed := slices.Contains(strings.Split(r.Header.Get("webhook-signature"), " "), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	if !signed || a.at.Sub(time.Unix(sent, 0)).Abs() > time.Minute || json.Unmarshal(body, &a.CloudEvent) != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	h.mu.Lock()
	answer := h.answer
	if answer == nil {
		h.accepted = append(h.accepted, a)
	} else {
		h.refused = append(h.refused, a)
	}
	if h.mu.Unlock(); answer != nil {
		answer(w, r)
	}
}

func (h *hook) answerWith(answer http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answer = answer
}

// status takes the names and values of headers in turn.
func status(code int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		http.Error(w, "private words", code)
	}
}

func (h *hook) object(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: skerry/v1, kind: %s, metadata: {name: %s, namespace: %s}, spec: {%s}}\n", kind, name, h.tenant, spec)
}

// secret takes keys and values in turn.
func (h *hook) secret(values ...string) {
	var pairs []string
	for pair := range slices.Chunk(values, 2) {
		pairs = append(pairs, fmt.Sprintf("%q: %q", pair[0], pair[1]))
	}
	h.centre.Put(h.object("Secret", "hook", "stringData: {"+strings.Join(pairs, ", ")+"}"))
}

// manifest takes further fields of the spec.
func (h *hook) manifest(more string) string {
	if !strings.Contains(more, "types") {
		more = "types: [configmap], " + more
	}
	if !strings.Contains(more, "url") {
		more = fmt.Sprintf("url: %q, %s", h.server.URL+"/private-path", more)
	}
	return h.object("Webhook", "main", "secretRef: {name: hook}, "+more)
}

func (h *hook) apply(more string) *hook {
	h.centre.Put(h.manifest(more))
	return h
}

// cause makes an event with each name.
func (h *hook) cause(names ...string) {
	for _, name := range names {
		h.centre.Put(h.object("ConfigMap", name, ""))
	}
}

// gets waits until so many events have been accepted, and takes the names of them all.
func (h *hook) gets(want ...string) []attempt {
	h.t.Helper()
	got := h.attempts(&h.accepted, len(want))
	var names []string
	for _, a := range got {
		names = append(names, a.Data.Name+a.Data.App)
	}
	require.Equal(h.t, want, names)
	return got
}

func (h *hook) attempts(list *[]attempt, least int) []attempt {
	h.t.Helper()
	return await.True(h.t, fmt.Sprint(least, " requests have come"), func() (bool, []attempt) {
		h.mu.Lock()
		defer h.mu.Unlock()
		return len(*list) >= least, slices.Clone(*list)
	})
}

func (h *hook) await(what string, done func(schemas.Webhook) bool) schemas.Webhook {
	h.t.Helper()
	return await.True(h.t, "it "+what, func() (bool, schemas.Webhook) {
		status, err := h.centre.Webhook(h.t.Context(), h.tenant, "main")
		status.Manifest = schemas.Manifest{}
		return err == nil && done(status), status
	})
}

func (h *hook) fails(want string) schemas.Webhook {
	h.t.Helper()
	got := h.await("fails with "+want, func(w schemas.Webhook) bool {
		return w.State == schemas.WebhookFailing && strings.Contains(w.LastError, want)
	})
	require.NotContains(h.t, got.LastError, "private-path")
	require.NotContains(h.t, got.LastError, "private words")
	return got
}

func (h *hook) settles(delivered uint64) schemas.Webhook {
	h.t.Helper()
	return h.await(fmt.Sprint("has delivered ", delivered), func(w schemas.Webhook) bool {
		return w.State == schemas.WebhookActive && w.Delivered == delivered && w.Waiting.IsZero()
	})
}
