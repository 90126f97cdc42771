package grant

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Request is one for the Kubernetes API, read as its API server reads it.
type Request struct {
	Verb, APIGroup, Resource, Subresource, Namespace, Object string
	// root is the first segment of a path that names no resource.
	root string
}

var verbs = map[string]string{
	http.MethodGet: "get", http.MethodHead: "get", http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete",
}

// ErrPath is that of a path which two servers might read differently.
var ErrPath = errors.New("a path may not have . or .., or an empty segment")

// ReadRequest takes a path that has been unescaped, and begins with a slash.
func ReadRequest(method, path string, query url.Values) (Request, error) {
	r := Request{Verb: strings.ToLower(method)}
	parts := strings.Split(strings.TrimSuffix(path, "/"), "/")[1:]
	if slices.ContainsFunc(parts, func(part string) bool { return part == "" || part == "." || part == ".." }) {
		return r, ErrPath
	}
	switch {
	case len(parts) > 2 && parts[0] == "api":
		parts = parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		r.APIGroup, parts = parts[1], parts[3:]
	case len(parts) > 0:
		r.root = parts[0]
		return r, nil
	default:
		return r, nil
	}
	if verb, known := verbs[method]; known {
		r.Verb = verb
	}
	if len(parts) > 1 && (parts[0] == "watch" || parts[0] == "proxy") {
		r.Verb, parts = parts[0], parts[1:]
	}
	if len(parts) > 1 && parts[0] == "namespaces" {
		if r.Namespace = parts[1]; len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
			parts = parts[2:]
		}
	}
	parts = append(parts, "", "")
	r.Resource, r.Object, r.Subresource = parts[0], parts[1], parts[2]
	switch watch := strings.ToLower(query.Get("watch")); {
	case r.Object != "":
	case r.Verb == "get" && query.Has("watch") && watch != "0" && watch != "false":
		r.Verb = "watch"
	case r.Verb == "get":
		r.Verb = "list"
	case r.Verb == "delete":
		r.Verb = "deletecollection"
	}
	return r, nil
}

// Brief reports whether it only reads, and is soon over.
func (r Request) Brief() bool { return r.Verb == "list" || r.Verb == "get" && r.Subresource == "" }

// Anyone who is let in may find out what the cluster has, and what they themselves may do.
var (
	discovery = []string{"api", "apis", "openapi", "version", "healthz", "livez", "readyz"}
	ofOneself = []string{"authentication.k8s.io/selfsubjectreviews", "authorization.k8s.io/selfsubjectaccessreviews", "authorization.k8s.io/selfsubjectrulesreviews"}
)

// Allow says why a request may not go to the cluster. One that does is still subject to the cluster's RBAC.
func (a Access) Allow(r Request) error {
	what := "the whole cluster"
	switch {
	case a.Whole, r.Verb == "get" && slices.Contains(discovery, r.root), slices.Contains(ofOneself, r.APIGroup+"/"+r.Resource), slices.Contains(a.Namespaces, r.Namespace):
		return nil
	case r.Namespace != "":
		what = fmt.Sprintf("the namespace %.63q", r.Namespace)
	}
	return fmt.Errorf("this is about %s, and %s is granted only these namespaces: %s; name one with -n, or ask an admin for a ClusterGrant",
		what, a.User, strings.Join(a.Namespaces[:min(len(a.Namespaces), 20)], ", "))
}
