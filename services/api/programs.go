package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/programs"
	"github.com/skerry-edge/skerry/schemas"
)

// envelopeBytes is room for an intent's key and parameters, beside the largest body.
const envelopeBytes = 16 << 10

// withPrograms adds the route on which programs speak NATS, until ctx ends.
func (s *Server) withPrograms(ctx context.Context, routes *http.ServeMux) *http.ServeMux {
	routes.Handle("GET "+schemas.PathPrograms, programs.New(ctx, programs.Config{
		Bus: s.config.Bus, Admit: s.admitProgram, Submit: s.submit, MaxIntentBytes: manifest.MaxBytes + envelopeBytes,
	}))
	return routes
}

// rooted lets a NATS client that cannot be given a path dial the root.
func rooted(r *http.Request) *http.Request {
	if r.URL.Path == "/" && strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		r = r.Clone(r.Context())
		r.URL.Path = schemas.PathPrograms
	}
	return r
}

func bearing(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

// admitProgram counts a connection as one of its token's requests under way.
func (s *Server) admitProgram(ctx context.Context, secret string, end *context.CancelFunc) (state.Token, func(), error) {
	token, leave, err := s.admit((&http.Request{Header: bearing(secret)}).WithContext(ctx), end)
	if errors.Is(err, errTooMany) || errors.Is(err, intent.ErrNoLog) {
		return token, nil, programs.ErrLater
	} else if err != nil {
		return token, nil, err
	}
	if err := forbid(token, schemas.RoleViewer, ""); err != nil {
		leave()
		return token, nil, err
	}
	return token, leave, nil
}

// submit makes an intent into the HTTP request that it stands for, and serves that as any other.
func (s *Server) submit(ctx context.Context, token, tenant, operation string, in schemas.Intent) schemas.IntentReply {
	w := &recorder{header: http.Header{}, status: http.StatusOK}
	if op := s.changes[operation]; op == nil {
		writeProblem(w, http.StatusNotFound, fmt.Sprintf("%.80q is not an intent; use one of: %s", operation, strings.Join(slices.Sorted(maps.Keys(s.changes)), ", ")))
	} else if r, err := requestFor(ctx, op, tenant, in); err != nil {
		writeProblem(w, http.StatusBadRequest, err.Error())
	} else {
		maps.Copy(r.Header, bearing(token))
		s.serveSafely(w, r)
	}
	reply := schemas.IntentReply{Status: w.status, Replayed: w.header.Get(schemas.HeaderReplayed) == "true"}
	for _, warning := range w.header.Values("Warning") {
		text, _ := strconv.Unquote(strings.TrimPrefix(warning, "299 - ")) // apply quoted it
		reply.Warnings = append(reply.Warnings, text)
	}
	if w.status == http.StatusOK {
		reply.Body = w.body.Bytes()
	} else {
		reply.Problem, _ = errors.AsType[*schemas.Problem](client.ReadProblem(&http.Response{StatusCode: w.status, Status: strconv.Itoa(w.status), Body: io.NopCloser(&w.body)}))
	}
	return reply
}

// serveSafely keeps a handler's panic to its request, as net/http does.
func (s *Server) serveSafely(w *recorder, r *http.Request) {
	defer func() {
		if cause := recover(); cause != nil {
			s.config.Log.Error("an intent failed", "path", r.URL.Path, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			w.body.Reset()
			writeProblem(w, http.StatusInternalServerError, "the server failed; its log says why")
		}
	}()
	s.ServeHTTP(w, r)
}

func requestFor(ctx context.Context, op *huma.Operation, tenant string, in schemas.Intent) (*http.Request, error) {
	path, query, names := op.Path, url.Values{}, []string{}
	for _, param := range op.Parameters {
		value := in.Params[param.Name]
		switch param.In {
		case "path":
			if param.Name == "tenant" {
				value = cmp.Or(value, tenant)
			}
			if strings.Trim(value, "./") == "" {
				return nil, fmt.Errorf("params.%s: is required for %s; give a name", param.Name, op.OperationID)
			}
			path = strings.Replace(path, "{"+param.Name+"}", url.PathEscape(value), 1)
		case "query":
			if value != "" {
				query.Set(param.Name, value)
			}
		default:
			continue
		}
		names = append(names, param.Name)
	}
	for name := range in.Params {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("params.%.80s: is not known; %s takes %s", name, op.OperationID, cmp.Or(strings.Join(names, ", "), "none"))
		}
	}
	body := []byte(in.Body)
	if text := ""; json.Unmarshal(body, &text) == nil {
		body = []byte(text)
	}
	r, err := http.NewRequestWithContext(ctx, op.Method, path+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if r.Header.Set("Content-Type", "application/json"); in.Key != "" {
		r.Header.Set(schemas.HeaderIdempotencyKey, in.Key)
	}
	return r, nil
}

// recorder keeps a response.
type recorder struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (r *recorder) Header() http.Header            { return r.header }
func (r *recorder) WriteHeader(status int)         { r.status = status }
func (r *recorder) Write(data []byte) (int, error) { return r.body.Write(data) }
