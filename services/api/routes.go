package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/skerry-edge/skerry/internal/apidoc"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/spec"
)

const (
	prefix       = "/api/v1"
	maxOpenBytes = 32 << 10
)

func (s *Server) newRoutes(agents http.Handler) *http.ServeMux {
	config := huma.DefaultConfig("Skerry", "1")
	config.CreateHooks, config.DocsPath, config.SchemasPath = nil, "", "" // the page of docs would load from elsewhere
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	apidoc.Prepare(config.Components.Schemas)
	described := http.NewServeMux()
	api := humago.New(described, config)

	as := func(role string) section { return section{s, api, role} }
	viewer, deployer, operator, admin := as(schemas.RoleViewer), as(schemas.RoleDeployer), as(schemas.RoleOperator), as(schemas.RoleAdmin)

	const app = "/tenants/{tenant}/apps/{name}"
	change(deployer, "apply", "POST /apply", "Apply manifests in YAML or JSON, all or none", s.apply)
	route(viewer, "list-apps", "GET /apps", "List apps", s.listApps)
	route(viewer, "get-app", "GET "+app, "Get an app", s.getApp)
	change(deployer, "scale-app", "PUT "+app+"/scale", "Set an app's replicas", s.scale)
	route(viewer, "explain-app", "GET "+app+"/explanation", "Say why an app's tasks are where they are", s.explain)
	route(viewer, "get-rollout", "GET "+app+"/rollout", "Say how far an app's latest change is", s.getRollout)
	route(viewer, "list-revisions", "GET "+app+"/revisions", "List an app's revisions, oldest first", s.listRevisions)
	change(deployer, "pause-app", "POST "+app+"/pause", "Hold an app's updates where they are", s.pause)
	change(deployer, "resume-app", "POST "+app+"/resume", "Let an app's updates go on", s.unpause)
	change(deployer, "restart-app", "POST "+app+"/restart", "Replace an app's tasks, or run a job now", s.restart)
	change(deployer, "undo-app", "POST "+app+"/undo", "Go back to an earlier revision", s.undo)
	route(viewer, "list-volumes", "GET /volumes", "List volumes", s.listVolumes)
	changeShown(deployer, "delete-volume", "DELETE /tenants/{tenant}/volumes/{name}", "Delete a volume, with its data", s.deleteVolume, s.showDeleted)
	for _, kind := range kinds.All() {
		name := strings.ToLower(kind.Name)
		switch {
		case kind.Tenanted:
			change(deployer, "delete-"+name, "DELETE /tenants/{tenant}/"+kind.Plural+"/{name}", "Delete one "+name, s.deleter(kind))
		case kind.Grants:
			change(admin, "delete-"+name, "DELETE /"+kind.Plural+"/{name}", "Delete one "+name, s.fleetDeleter(kind))
		default:
			change(operator, "delete-"+name, "DELETE /"+kind.Plural+"/{name}", "Delete one "+name, s.fleetDeleter(kind))
		}
	}
	route(deployer, "plan", "POST /plan", "Say what an apply, or the loss of a site, would do", s.plan)
	route(viewer, "list-tasks", "GET /tasks", "List tasks", s.listTasks)
	route(viewer, "get-task", "GET /tasks/{id}", "Get a task", s.getTask)
	s.debugRoutes(viewer, deployer, operator)
	s.configRoutes(viewer)
	s.objectRoutes(deployer)
	s.networkRoutes(viewer, operator)
	s.trafficRoutes(viewer, operator)
	s.clusterRoutes(viewer, operator)
	s.propagationRoutes(operator)
	s.gitRoutes(viewer, deployer)
	s.webhookRoutes(viewer)
	s.reportRoutes(viewer, admin)
	s.pastRoutes(viewer, operator)
	s.overviewRoutes(viewer, operator)
	route(operator, "list-nodes", "GET /nodes", "List nodes", s.listNodes)
	route(operator, "list-peers", "GET /peers", "List the BGP sessions of each node", s.listPeers)
	change(operator, "remove-node", "DELETE /nodes/{site}/{host}", "Remove a node that is out of touch, or drained", s.removeNode)
	change(operator, "maintain", "POST /maintenance", "Cordon, drain or uncordon a node or a site", s.maintain)
	change(operator, "rebalance", "POST /rebalance", "Even the spread of tasks", s.rebalance)
	change(operator, "cancel-rebalance", "DELETE /rebalance", "Start no further move of a rebalance", s.cancelRebalance)
	change(operator, "set-window", "PUT /sites/{site}/window", "Say when updates may restart a site's tasks", s.setWindow)
	change(operator, "unset-window", "DELETE /sites/{site}/window", "Let a site be updated at any time", s.unsetWindow)
	change(operator, "set-mirror", "PUT /sites/{site}/mirror", "Set or remove a site's mirror of a registry", s.setMirror)
	change(operator, "label-node", "PATCH /nodes/{site}/{host}/labels", "Change the operator's labels on a node", s.labelNode)
	change(operator, "taint-node", "PATCH /nodes/{site}/{host}/taints", "Change a node's taints", s.taintNode)
	route(operator, "list-sites", "GET /sites", "List sites", s.listSites)
	change(operator, "label-site", "PATCH /sites/{site}/labels", "Change the labels of a site's present and future nodes", s.labelSite)
	change(operator, "hold-site", "PUT /sites/{site}/hold", "Keep a site's tasks where they are, for a time", s.holdSite)
	change(operator, "release-site", "DELETE /sites/{site}/hold", "End a site's hold", s.releaseSite)
	change(operator, "evacuate-site", "POST /sites/{site}/evacuate", "Replace the tasks of a site's silent nodes now", s.evacuateSite)
	change(operator, "time-site", "PUT /sites/{site}/timings", "Give a site its own timeouts", s.timeSite)
	change(operator, "untime-site", "DELETE /sites/{site}/timings", "Give a site the fleet's timeouts", s.untimeSite)
	change(operator, "revoke-node", "POST /nodes/{site}/{host}/revoke", "Shut a node out at once", s.revokeNode)
	route(operator, "get-status", "GET /status", "Say how the fleet and its centre are doing", s.status)
	route(operator, "get-checkup", "GET /checkup", "Say how this server's disk, limits and Postgres stand", s.checkup)
	route(viewer, "list-tenants", "GET /tenants", "List tenants, with their use and quotas", s.listTenants)
	route(viewer, "get-identity", "GET /identity", "Describe the request's own token", s.identity)
	route(operator, "list-tokens", "GET /tokens", "List tokens; to an operator, only those of nodes", s.listTokens)
	change(operator, "revoke-token", "DELETE /tokens/{id}", "Revoke a token, and end what it has under way", s.revokeToken)
	stream(admin, "backup", "GET /backup", "Take a backup, with the centre's keys", "application/gzip", s.backup)
	route(admin, "restore", "POST /restore", "Put a backup in place of the log", s.restore)
	change(admin, "resume", "POST /restore/resume", "Have nodes follow a log that was restored", s.resume)
	route(admin, "archive", "POST /log/archive", "Move the log behind a new snapshot into a file", s.archive)
	route(operator, "list-metriclabels", "GET /metriclabels", "List MetricLabels", s.listMetricLabels)
	stream(viewer, "list-events", "GET /events", "Read CloudEvents, oldest first: one to a line, or as server-sent events", mediaLines, s.events)
	route(operator, "get-policy", "GET /policy", "Get the operator's placement policy", s.getPolicy)
	change(operator, "set-policy", "PUT /policy", "Replace the operator's placement policy", s.setPolicy)
	route(operator, "list-policies", "GET /policy/history", "List the latest revisions of the policy", s.policyHistory)
	change(operator, "rollback-policy", "POST /policy/rollback", "Apply an earlier revision of the policy again", s.rollbackPolicy)
	route(operator, "diff-policy", "POST /policy/diff", "Say which running tasks another policy would refuse", s.diffPolicy)
	route(operator, "list-images", "GET /images", "List what each node holds and is pulling", s.listImages)
	change(operator, "pull-image", "POST /images/pull", "Have nodes pull an image ahead of need", s.pullImage)
	change(operator, "release-image", "POST /images/release", "Stop asking nodes to hold an image", s.releaseImage)
	changeShown(operator, "create-token", "POST /tokens", "Create a token; an operator, only one for nodes", s.createToken, s.showCreated)
	route(viewer, "query", "POST /sql", "Run one read-only SQL statement", s.query)
	route(operator, "rebuild-projection", "POST /projection/rebuild", "Rebuild Postgres from the streams", s.rebuild)

	apidoc.Complete(api.OpenAPI())

	mux := http.NewServeMux()
	mux.Handle(prefix+"/", s.authenticated(schemas.RoleViewer, described))
	mux.Handle("GET /debug/pprof/", s.authenticated(schemas.RoleAdmin, http.HandlerFunc(pprof.Index)))
	mux.Handle("GET /debug/pprof/profile", s.authenticated(schemas.RoleAdmin, http.HandlerFunc(pprof.Profile)))
	mux.Handle("GET /openapi.json", described)
	spec.Register(mux)
	mux.Handle("POST "+schemas.PathJoin, open(s, s.intents.Join))
	mux.Handle("POST "+schemas.PathRenew, open(s, s.intents.Renew))
	mux.Handle("POST "+schemas.PathServers, open(s, s.joinServer))
	mux.Handle("POST "+schemas.PathSignIn, open(s, s.signIn))
	mux.HandleFunc("GET "+schemas.PathSignIn, s.listProviders)
	mux.Handle("GET "+schemas.PathNATS, agents)
	mux.Handle("GET "+schemas.PathRelay+"{id}", &s.relays)
	mux.HandleFunc("GET /{$}", serveDashboard)
	mux.HandleFunc("GET /dashboard/", serveDashboard)
	return mux
}

// section is the routes that take one role, or a higher.
type section struct {
	*Server
	api   huma.API
	least string
}

func (in section) operation(id, pattern, summary string) huma.Operation {
	method, path, _ := strings.Cut(pattern, " ")
	op := in.dated(huma.Operation{
		OperationID: id, Method: method, Path: prefix + path, Summary: summary, Description: "It takes the role " + in.least + ", or a higher.",
		MaxBodyBytes: manifest.MaxBytes + 1, BodyReadTimeout: -1, Middlewares: huma.Middlewares{allow(in.least)},
	})
	if method != http.MethodGet {
		op.Middlewares = append(op.Middlewares, strictQuery)
	}
	return op
}

// body is a request or response that is all JSON.
type body[T any] struct{ Body T }

// route registers a handler whose result is the JSON body.
func route[In, Out any](s section, id, pattern, summary string, handle func(context.Context, *In) (Out, error)) {
	huma.Register(s.api, s.operation(id, pattern, summary), func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, s.problem(err)
		}
		return &body[Out]{out}, nil
	})
}

// sender writes a body for as long as it likes. Each write reaches the client at once.
type sender func(ctx context.Context, w *flushingWriter) error

// stream registers a handler that checks a request and returns what sends its body.
func stream[In any](s section, id, pattern, summary, contentType string, open func(context.Context, *In) (sender, error)) {
	op := s.operation(id, pattern, summary)
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{contentType: {}}}}
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		send, err := open(ctx, in)
		if err != nil {
			return nil, s.problem(err)
		}
		return &huma.StreamResponse{Body: func(call huma.Context) {
			_, w := humago.Unwrap(call)
			w.Header().Set("Content-Type", cmp.Or(w.Header().Get("Content-Type"), contentType))
			out := &flushingWriter{w}
			_, _ = out.Write(nil)
			if err := send(ctx, out); err != nil {
				if ctx.Err() == nil {
					s.config.Log.Warn("a response was cut short", "route", id, "error", err)
				}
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

// open serves a route whose request carries its own proof.
func open[In, Out any](s *Server, handle func(context.Context, In) (Out, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request In
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxOpenBytes)).Decode(&request); err != nil {
			writeProblem(w, http.StatusBadRequest, "this is not a request for "+r.URL.Path+": "+err.Error())
			return
		}
		answer, err := handle(r.Context(), request)
		if err != nil {
			s.writeError(w, err)
			return
		}
		writeJSON(w, answer)
	})
}

func writeJSON[T any](w http.ResponseWriter, answer T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // whoever hears nothing asks again
}

func (s *Server) writeError(w http.ResponseWriter, err error) {
	if withHeaders, ok := errors.AsType[huma.HeadersError](s.problem(err)); ok {
		maps.Copy(w.Header(), withHeaders.GetHeaders())
	}
	writeProblem(w, statusOf(err), err.Error())
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(schemas.Problem{Status: status, Title: http.StatusText(status), Detail: detail})
}
