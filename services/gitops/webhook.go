package gitops

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxHookBytes is what GitHub sends at most. A body is only hashed, and never kept.
	maxHookBytes = 25 << 20
	hookTimeout  = 10 * time.Second
	// Each source has two such allowances at each server: for the requests that it accepts, and for those that it refuses.
	hooksPerSecond = 2
	hookBurst      = 20
)

// Register adds the route of webhooks.
func (s *Service) Register(mux *http.ServeMux) {
	mux.HandleFunc("POST "+schemas.PathGitHook+"{tenant}/{name}", func(w http.ResponseWriter, r *http.Request) {
		status, detail := s.hook(w, r)
		if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		if status == http.StatusAccepted {
			w.WriteHeader(status)
			return
		}
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(schemas.Problem{Status: status, Title: http.StatusText(status), Detail: detail})
	})
}

// hook only has the leader poll. Nothing that the request says is believed, so one that is replayed does no harm.
func (s *Service) hook(w http.ResponseWriter, r *http.Request) (status int, detail string) {
	const (
		unproved = "the request is not signed with the key " + schemas.GitKeyWebhook + " of that GitSource's Secret, or there is no such source or key"
		tooMany  = "this GitSource gets too many webhooks; it is still polled at its interval"
	)
	if !s.serving.Load() {
		return http.StatusServiceUnavailable, "the server is starting; try again in a moment"
	}
	id := state.SourceID(r.PathValue("tenant"), r.PathValue("name"))
	var secret state.ObjectKey
	var sealed schemas.Sealed
	s.View.Read(func(st *state.State) {
		if source := st.Git.Sources[id]; source != nil {
			secret, sealed = source.Secret(), secretOf(st, source)
		}
	})
	if sealed.Version == "" {
		return http.StatusUnauthorized, unproved
	}
	values, err := s.Keys.Open(r.Context(), secret.Tenant, secret.Name, sealed)
	if err != nil {
		return http.StatusServiceUnavailable, "the source's Secret cannot be opened; see skerry get gitsources"
	}
	key := bytes.TrimRight(values[schemas.GitKeyWebhook], "\r\n")
	if len(key) == 0 {
		return http.StatusUnauthorized, unproved
	}
	// A stranger who has used up the refusals cannot keep out a webhook of the usual size.
	limits, most := s.hooks.of(id), int64(maxHookBytes)
	if limits.refused.Tokens() < 1 {
		most = 256 << 10
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(hookTimeout))
	switch proved := proves(r.Header, http.MaxBytesReader(w, r.Body, most), key); {
	case !proved && limits.refused.Allow():
		return http.StatusUnauthorized, unproved
	case !proved || !limits.accepted.Allow():
		return http.StatusTooManyRequests, tooMany
	}
	poll, _ := json.Marshal(bus.GitPoll{Source: id}) // strings and numbers always encode
	if s.Bus.Conn.Publish(bus.SubjectGitPoll, poll) != nil {
		return http.StatusServiceUnavailable, "the log is out of reach; try again in a moment"
	}
	return http.StatusAccepted, ""
}

// signatureHeaders have an HMAC of the body: GitHub's, Gitea's and Forgejo's, and Bitbucket's.
var signatureHeaders = []string{"X-Hub-Signature-256", "X-Gitea-Signature", "X-Hub-Signature"}

func proves(header http.Header, body io.Reader, key []byte) bool {
	if token := header.Get("X-Gitlab-Token"); token != "" {
		given, wanted := sha256.Sum256([]byte(token)), sha256.Sum256(key)
		return hmac.Equal(given[:], wanted[:])
	}
	for _, name := range signatureHeaders {
		if signature, err := hex.DecodeString(strings.TrimPrefix(header.Get(name), "sha256=")); err == nil && len(signature) == sha256.Size {
			mac := hmac.New(sha256.New, key)
			_, err := io.Copy(mac, body)
			return err == nil && hmac.Equal(signature, mac.Sum(nil))
		}
	}
	return false
}

// hookLimits has only sources that exist, and have had a webhook lately.
type hookLimits struct {
	mu       sync.Mutex
	bySource map[string]hookLimit
}

type hookLimit struct{ accepted, refused *rate.Limiter }

func (h *hookLimits) of(id string) hookLimit {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.bySource == nil {
		h.bySource = map[string]hookLimit{}
	}
	if _, known := h.bySource[id]; !known {
		maps.DeleteFunc(h.bySource, func(_ string, l hookLimit) bool { return min(l.accepted.Tokens(), l.refused.Tokens()) >= hookBurst })
		h.bySource[id] = hookLimit{rate.NewLimiter(hooksPerSecond, hookBurst), rate.NewLimiter(hooksPerSecond, hookBurst)}
	}
	return h.bySource[id]
}
