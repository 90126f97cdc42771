package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	prefix       = "/api/v1"
	maxJoinBytes = 4 << 10
)

func (s *Server) newRoutes(agents http.Handler) *http.ServeMux {
	config := huma.DefaultConfig("Skerry", "1")
	config.CreateHooks, config.DocsPath, config.SchemasPath = nil, "", "" // the page of docs would load from elsewhere
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	described := http.NewServeMux()
	api := humago.New(described, config)

	const app = "/tenants/{tenant}/apps/{name}"
	route(api, "apply", "POST /apply", "Apply manifests in YAML or JSON, all or none", s.apply)
	route(api, "list-apps", "GET /apps", "List apps", s.listApps)
	route(api, "get-app", "GET "+app, "Get an app", s.getApp)
	route(api, "scale-app", "PUT "+app+"/scale", "Set an app's replicas", s.scale)
	route(api, "explain-app", "GET "+app+"/explanation", "Say why an app's tasks are where they are", s.explain)
	for _, kind := range kinds.All() {
		name := strings.ToLower(kind.Name)
		if kind.Tenanted {
			route(api, "delete-"+name, "DELETE /tenants/{tenant}/"+kind.Plural+"/{name}", "Delete one "+name, s.deleter(kind))
		} else {
			route(api, "delete-"+name, "DELETE /"+kind.Plural+"/{name}", "Delete one "+name, s.fleetDeleter(kind))
		}
	}
	route(api, "plan", "POST /plan", "Say what an apply, or the loss of a site, would do", s.plan)
	route(api, "list-tasks", "GET /tasks", "List tasks", s.listTasks)
	route(api, "get-task", "GET /tasks/{id}", "Get a task", s.getTask)
	stream(api, "get-logs", "GET /tasks/{id}/logs", "Read a task's output", "text/plain; charset=utf-8", s.logs)
	route(api, "list-nodes", "GET /nodes", "List nodes", s.listNodes)
	route(api, "remove-node", "DELETE /nodes/{site}/{host}", "Remove a node that is out of touch", s.removeNode)
	route(api, "label-node", "PATCH /nodes/{site}/{host}/labels", "Change the operator's labels on a node", s.labelNode)
	route(api, "taint-node", "PATCH /nodes/{site}/{host}/taints", "Change a node's taints", s.taintNode)
	route(api, "list-sites", "GET /sites", "List sites", s.listSites)
	route(api, "label-site", "PATCH /sites/{site}/labels", "Change the labels of a site's present and future nodes", s.labelSite)
	route(api, "list-metriclabels", "GET /metriclabels", "List MetricLabels", s.listMetricLabels)
	stream(api, "list-events", "GET /events", "Read events as CloudEvents, one to a line, oldest first", "application/x-ndjson", s.events)
	route(api, "get-policy", "GET /policy", "Get the operator's placement policy", s.getPolicy)
	route(api, "set-policy", "PUT /policy", "Replace the operator's placement policy", s.setPolicy)
	route(api, "list-policies", "GET /policy/history", "List the latest revisions of the policy", s.policyHistory)
	route(api, "rollback-policy", "POST /policy/rollback", "Apply an earlier revision of the policy again", s.rollbackPolicy)
	route(api, "diff-policy", "POST /policy/diff", "Say which running tasks another policy would refuse", s.diffPolicy)
	route(api, "list-images", "GET /images", "List what each node holds and is pulling", s.listImages)
	route(api, "pull-image", "POST /images/pull", "Have nodes pull an image ahead of need", s.pullImage)
	route(api, "release-image", "POST /images/release", "Stop asking nodes to hold an image", s.releaseImage)
	route(api, "create-token", "POST /tokens", "Create a token", s.createToken)
	route(api, "query", "POST /sql", "Run one read-only SQL statement", s.query)
	route(api, "rebuild-projection", "POST /projection/rebuild", "Rebuild Postgres from the streams", s.rebuild)

	mux := http.NewServeMux()
	mux.Handle(prefix+"/", s.authenticated(described))
	mux.Handle("GET /debug/pprof/", s.authenticated(http.HandlerFunc(pprof.Index)))
	mux.Handle("GET /debug/pprof/profile", s.authenticated(http.HandlerFunc(pprof.Profile)))
	mux.Handle("GET /openapi.json", described)
	mux.HandleFunc("POST "+schemas.PathJoin, s.join)
	mux.Handle("GET "+schemas.PathNATS, agents)
	mux.Handle("GET "+schemas.PathRelay+"{id}", &s.relays)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "This is a Skerry centre. Its API is under /api/v1, and described at /openapi.json.")
	})
	return mux
}

func operation(id, pattern, summary string) huma.Operation {
	method, path, _ := strings.Cut(pattern, " ")
	return huma.Operation{OperationID: id, Method: method, Path: prefix + path, Summary: summary, MaxBodyBytes: manifest.MaxBytes + 1, BodyReadTimeout: -1}
}

// body is a request or response that is all JSON.
type body[T any] struct{ Body T }

// route registers a handler whose result is the JSON body.
func route[In, Out any](api huma.API, id, pattern, summary string, handle func(context.Context, *In) (Out, error)) {
	huma.Register(api, operation(id, pattern, summary), func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, problem(err)
		}
		return &body[Out]{out}, nil
	})
}

// sender writes a body for as long as it likes. Each write reaches the client at once.
type sender func(ctx context.Context, w *flushingWriter) error

// stream registers a handler that checks a request and returns what sends its body.
func stream[In any](api huma.API, id, pattern, summary, contentType string, open func(context.Context, *In) (sender, error)) {
	op := operation(id, pattern, summary)
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{contentType: {}}}}
	huma.Register(api, op, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		send, err := open(ctx, in)
		if err != nil {
			return nil, problem(err)
		}
		return &huma.StreamResponse{Body: func(call huma.Context) {
			_, w := humago.Unwrap(call)
			w.Header().Set("Content-Type", contentType)
			out := &flushingWriter{w}
			_, _ = out.Write(nil)
			if send(ctx, out) != nil {
				panic(http.ErrAbortHandler) // so that the client does not take the body for whole
			}
		}}, nil
	})
}

type flushingWriter struct{ w http.ResponseWriter }

func (f *flushingWriter) Write(data []byte) (int, error) {
	n, err := f.w.Write(data)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}

type actorKey struct{}

func actor(ctx context.Context) string {
	name, _ := ctx.Value(actorKey{}).(string)
	return name
}

func (s *Server) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if whole, err := identity.ParseToken(secret); err == nil {
			secret = whole.Secret
		}
		var token state.Token
		s.view.Read(func(st *state.State) { token = st.Tokens[identity.Hash(secret)] })
		switch {
		case !strings.EqualFold(scheme, "Bearer") || token.Role == "":
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeProblem(w, http.StatusUnauthorized, "unauthorized: the token is missing or not one of this fleet's; check $SKERRY_TOKEN, or run skerry login")
		case token.Role != schemas.RoleAdmin:
			writeProblem(w, http.StatusForbidden, "forbidden: this token only lets a node join; use an admin token")
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), actorKey{}, token.Actor())))
		}
	})
}

func (s *Server) join(w http.ResponseWriter, r *http.Request) {
	var request schemas.JoinRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxJoinBytes)).Decode(&request); err != nil {
		writeProblem(w, http.StatusBadRequest, "this is not a request to join: "+err.Error())
		return
	}
	joined, err := s.intents.Join(r.Context(), request)
	if err != nil {
		writeProblem(w, problem(err).GetStatus(), err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(joined) // an agent that hears nothing asks again
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(schemas.Problem{Status: status, Title: http.StatusText(status), Detail: detail})
}
