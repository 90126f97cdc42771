package apidoc

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	componentPrefix = "#/components/schemas/"
	mediaJSON       = "application/json"
	mediaProblem    = "application/problem+json"
)

const about = "Skerry schedules containers at edge sites. A route takes a token as a bearer, unless it says otherwise. " +
	"Every error is an RFC 9457 problem. Answers may gain fields. /asyncapi.json describes the events, and what passes over NATS."

// problems are the errors of every route with a token.
var problems = map[string]string{
	"401": "The token is missing, unknown, revoked or expired",
	"403": "The token lacks the role, or is for another tenant",
	"429": "The token has made too many requests; see Retry-After",
	"503": "The log, or something else that the centre needs, is out of reach; ask again",
}

// Complete adds what huma cannot tell from the handlers, once all routes are registered.
func Complete(doc *huma.OpenAPI) {
	doc.Info.Description = about
	registry := doc.Components.Schemas
	problem := map[string]*huma.MediaType{mediaProblem: {Schema: schemaOf[huma.ErrorModel](registry)}}
	// huma checks requests by these very schemas, so those that a request can hold stay strict.
	strict := map[string]bool{}
	for _, item := range doc.Paths {
		for _, op := range []*huma.Operation{item.Get, item.Post, item.Put, item.Patch, item.Delete} {
			if op == nil {
				continue
			}
			if op.RequestBody != nil {
				for _, media := range op.RequestBody.Content {
					reach(registry, media.Schema, strict)
				}
			}
			op.Tags = []string{tagOf(op.Path)}
			op.Responses["default"] = &huma.Response{Description: "Any other error; its detail says what to do", Content: problem}
			for status, description := range problems {
				op.Responses[status] = &huma.Response{Description: description, Content: problem}
			}
			describeBodies(op, registry, problem)
		}
	}
	addOpenRoutes(doc, problem)
	for name, schema := range registry.Map() {
		if !strict[componentPrefix+name] {
			Loosen(schema, registry.TypeFromRef(componentPrefix+name))
		}
	}
}

func schemaOf[T any](registry huma.Registry) *huma.Schema {
	return registry.Schema(reflect.TypeFor[T](), true, "")
}

func reach(registry huma.Registry, from *huma.Schema, reached map[string]bool) {
	Walk(from, func(schema *huma.Schema) {
		if schema.Ref != "" && !reached[schema.Ref] {
			reached[schema.Ref] = true
			reach(registry, registry.SchemaFromRef(schema.Ref), reached)
		}
	})
}

// tagOf is the collection that a path is of.
func tagOf(path string) string {
	rest := strings.TrimPrefix(strings.TrimPrefix(path, "/api/v1/"), "tenants/{tenant}/")
	tag, _, _ := strings.Cut(rest, "/")
	return tag
}

// describeBodies is for those that are not JSON.
func describeBodies(op *huma.Operation, registry huma.Registry, problem map[string]*huma.MediaType) {
	text := func(description string) *huma.MediaType {
		return &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString, Description: description}}
	}
	switch op.OperationID {
	case "list-events":
		event := map[string]any{"x-itemSchema": schemaOf[schemas.CloudEvent](registry)}
		lines, stream := text("One CloudEvent to a line"), text("Server-sent events, each with an id, and a CloudEvent as its data")
		lines.Extensions, stream.Extensions = event, event
		op.Responses["200"].Content = map[string]*huma.MediaType{"application/x-ndjson": lines, "text/event-stream": stream}
		op.Responses["410"] = &huma.Response{Description: "The position is of another log, or what follows it has been archived", Content: problem}
	case "apply":
		op.RequestBody.Description = "Manifests as in /schemas/manifest.json, or Kubernetes objects: YAML documents, or in JSON one or a list"
		op.RequestBody.Content[mediaJSON] = &huma.MediaType{}
	case "restore":
		op.RequestBody = &huma.RequestBody{Description: "A backup", Required: true, Content: map[string]*huma.MediaType{"application/gzip": {}}}
	}
	if op.DefaultStatus == http.StatusSwitchingProtocols {
		op.Responses["101"] = &huma.Response{Description: "The connection goes on in the frames of " + schemas.StreamProtocol}
	}
	if ok := op.Responses["200"]; ok != nil {
		for name, media := range ok.Content {
			if media.Schema == nil {
				media.Schema = &huma.Schema{Type: huma.TypeString, Extensions: map[string]any{"contentMediaType": name}}
			}
		}
	}
}

// addOpenRoutes describes those that take no token, and that huma does not serve.
func addOpenRoutes(doc *huma.OpenAPI, problem map[string]*huma.MediaType) {
	registry := doc.Components.Schemas
	add := func(id, method, path, summary string, request, answer *huma.Schema) {
		op := &huma.Operation{
			OperationID: id, Method: method, Path: path, Summary: summary, Description: "It takes no token.",
			Tags: []string{"joining"}, Security: []map[string][]string{{}},
			Responses: map[string]*huma.Response{
				"200":     {Description: "OK", Content: map[string]*huma.MediaType{mediaJSON: {Schema: answer}}},
				"default": {Description: "An error; its detail says what to do", Content: problem},
			},
		}
		if request != nil {
			op.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{mediaJSON: {Schema: request}}}
		}
		doc.AddOperation(op)
	}
	joined := schemaOf[schemas.JoinResponse](registry)
	add("join-node", http.MethodPost, schemas.PathJoin, "Register a node's key", schemaOf[schemas.JoinRequest](registry), joined)
	add("renew-node", http.MethodPost, schemas.PathRenew, "Replace a node's key", schemaOf[schemas.Renewal](registry), joined)
	add("list-providers", http.MethodGet, schemas.PathSignIn, "List the identity providers", nil, schemaOf[[]schemas.Provider](registry))
	add("sign-in", http.MethodPost, schemas.PathSignIn, "Trade an ID token for one of the centre's", schemaOf[schemas.SignIn](registry), schemaOf[schemas.Token](registry))
}
