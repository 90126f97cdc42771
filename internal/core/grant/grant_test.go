package grant_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/grant"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func read(line string) (grant.Request, error) {
	method, uri, _ := strings.Cut(line, " ")
	parsed, _ := url.ParseRequestURI(uri)
	return grant.ReadRequest(method, parsed.Path, parsed.Query())
}

func TestARequestIsReadAsKubernetesReadsIt(t *testing.T) {
	for line, want := range map[string]string{
		"GET /":                                                "get|||||",
		"GET /apis/apps/v1":                                    "get|||||",
		"GET /api/v1/pods":                                     "list||pods|||",
		"GET /api/v1/pods?watch=1":                             "watch||pods|||",
		"GET /api/v1/pods?watch=False":                         "list||pods|||",
		"GET /api/v1/namespaces":                               "list||namespaces|||",
		"DELETE /api/v1/namespaces/a":                          "delete||namespaces||a|a",
		"PUT /api/v1/namespaces/a/status":                      "update||namespaces|status|a|a",
		"DELETE /api/v1/namespaces/a/pods":                     "deletecollection||pods||a|",
		"GET /api/v1/watch/namespaces/a/pods/":                 "watch||pods||a|",
		"POST /api/v1/namespaces/a/pods/p/exec?command=ls":     "create||pods|exec|a|p",
		"PATCH /apis/apps/v1/namespaces/a/deployments/d/scale": "patch|apps|deployments|scale|a|d",
		"GET /api/v1/nodes/n/proxy/namespaces/a":               "get||nodes|proxy||n",
	} {
		r, err := read(line)
		if got := strings.Join([]string{r.Verb, r.APIGroup, r.Resource, r.Subresource, r.Namespace, r.Object}, "|"); err != nil || got != want {
			t.Errorf("%s is read as %s, %v; want %s", line, got, err, want)
		}
	}
	for _, line := range []string{"GET /api/v1/namespaces/a/../b/pods", "GET /api/v1/namespaces/a/%2e%2e/b/pods", "GET /api/v1/namespaces/a%2F..%2Fb/pods", "GET //api/v1/pods"} {
		if _, err := read(line); err == nil {
			t.Errorf("%s is read", line)
		}
	}
}

func fleet() (*state.State, *state.Cluster, state.Token) {
	s := state.New()
	everywhere := &schemas.ClusterSelector{}
	s.Grants = map[string]*schemas.ClusterGrantSpec{
		"shop":      {Subjects: []schemas.Subject{{Tenant: "acme", Role: schemas.RoleDeployer}}, Clusters: everywhere, Namespaces: []string{"shop"}, ClusterRole: "edit"},
		"own":       {Subjects: []schemas.Subject{{User: "ana"}}, Clusters: &schemas.ClusterSelector{MatchLabels: map[string]string{"tier": "test"}}, Namespaces: []string{"ana"}},
		"elsewhere": {Subjects: []schemas.Subject{{User: "ana"}}, Clusters: &schemas.ClusterSelector{Names: []string{"south"}}},
	}
	return s, &state.Cluster{Name: "north", Labels: map[string]string{"tier": "test"}}, state.Token{ID: "1", Role: schemas.RoleDeployer, Tenant: "acme", Name: "ana"}
}

func TestAGrantOfNamespacesReachesOnlyThose(t *testing.T) {
	s, north, ana := fleet()
	access, granted := grant.Of(s, ana, north)
	groups := []string{"skerry:grant:own", "skerry:grant:shop", "skerry:role:deployer", "skerry:tenant:acme"}
	if !granted || access.Whole || access.User != "skerry:user:ana" || !slices.Equal(access.Groups, groups) {
		t.Fatalf("the access is %+v", access)
	}
	for line, want := range map[string]bool{
		"GET /apis": true, "GET /openapi/v3/api/v1": true, "GET /api/v1/namespaces/shop/pods": true, "DELETE /api/v1/namespaces/ana/pods/p": true,
		"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews": true,
		"POST /apis/authorization.k8s.io/v1/subjectaccessreviews":     false,
		"GET /api/v1/pods": false, "GET /api/v1/namespaces/other/pods": false, "GET /api/v1/nodes/n/proxy/namespaces/shop": false, "GET /metrics": false, "POST /api": false,
	} {
		if r, _ := read(line); (access.Allow(r) == nil) != want {
			t.Errorf("%s gives %v", line, access.Allow(r))
		}
	}
	for _, other := range []state.Token{{Role: schemas.RoleViewer, Tenant: "acme"}, {Role: schemas.RoleDeployer, Tenant: "rival"}, {Role: schemas.RoleOperator}} {
		if _, granted := grant.Of(s, other, north); granted {
			t.Errorf("%+v is granted", other)
		}
	}
}

func TestAccessIsKeptUntilSomethingIsTakenAway(t *testing.T) {
	for name, change := range map[string]struct {
		edit  func(*schemas.ClusterGrantSpec)
		keeps bool
	}{
		"a further subject":   {func(g *schemas.ClusterGrantSpec) { g.Subjects = append(g.Subjects, schemas.Subject{User: "bo"}) }, true},
		"a further namespace": {func(g *schemas.ClusterGrantSpec) { g.Namespaces = []string{"shop", "till"} }, true},
		"the whole cluster":   {func(g *schemas.ClusterGrantSpec) { g.Namespaces = nil }, true},
		"another namespace":   {func(g *schemas.ClusterGrantSpec) { g.Namespaces = []string{"till"} }, false},
		"another role":        {func(g *schemas.ClusterGrantSpec) { g.ClusterRole = "view" }, false},
		"another subject":     {func(g *schemas.ClusterGrantSpec) { g.Subjects = []schemas.Subject{{User: "bo"}} }, false},
	} {
		s, north, ana := fleet()
		before, _ := grant.Of(s, ana, north)
		change.edit(s.Grants["shop"])
		if after, _ := grant.Of(s, ana, north); after.Keeps(before) != change.keeps {
			t.Errorf("with %s, kept is %t", name, !change.keeps)
		}
	}
}
