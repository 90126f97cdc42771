package tunnel_test

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestOnlyTheCentreSaysWhoIsAsking(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	kubeconfig, _ := recorder(t, "one", nil)
	join := c.ClusterToken("north")
	tunnelOnly(c, join, kubeconfig, 1)
	admin := newUser(t, c, "north", c.Token(schemas.TokenRequest{Role: schemas.RoleAdmin, Name: "system:admin"}).Token)

	const uri = "/api/v1/namespaces/a/services/b:80/proxy/x%2Fy%20z?q=a%26b;c"
	_, body := admin.ask(http.MethodGet, uri, "", "Connection", "Skerry-User, Impersonate-User, Authorization", "Skerry-User", "system:admin", "Skerry-Group", "system:masters",
		"X-Remote-User", "system:admin", "X-Remote-Group", "system:masters", "Cookie", "a=b", "Impersonate_User", "system:admin", "X-Forwarded-For", "192.0.2.1")
	var got echo
	if err := json.Unmarshal([]byte(body), &got); err != nil || got.URI != uri {
		t.Fatalf("the cluster got %s", body)
	}
	want := http.Header{
		"Authorization": {"Bearer its-own"}, "Impersonate-User": {"skerry:user:system:admin"}, "Impersonate-Group": {"skerry:role:admin"},
		"Accept-Encoding": {"gzip"}, "Content-Type": {"application/json"}, "User-Agent": {"Go-http-client/1.1"},
	}
	if !maps.EqualFunc(got.Header, want, slices.Equal) {
		t.Errorf("the cluster got the headers %v", got.Header)
	}
	for _, header := range []string{"Impersonate-User", "impersonate-group", "Impersonate-Uid", "Impersonate-Extra-Scopes"} {
		admin.expect(http.StatusForbidden, "leave out --as", http.MethodGet, "/api", header, "system:masters")
	}
	admin.expect(http.StatusBadRequest, "empty segment", http.MethodGet, "/%2e%2e/keeper/v1")

	// kubectl --raw drops the path of its server.
	admin.url = c.Server.URL
	admin.expect(http.StatusOK, `"URI":"/api/v1/tokens"`, http.MethodGet, "/api/v1/tokens")

	newUser(t, c, "north", "wrong").expect(http.StatusUnauthorized, "not one of this fleet's", http.MethodGet, "/api")
	newUser(t, c, "north", join).expect(http.StatusForbidden, "role cluster", http.MethodGet, "/api")
	newUser(t, c, "north", c.Token(schemas.TokenRequest{Role: schemas.RoleOperator}).Token).expect(http.StatusForbidden, "ClusterGrant", http.MethodGet, "/api")
	if status, _ := c.Plain(http.MethodGet, "/cluster/v1/peer/kube/api", c.Server.Admin.Token, ""); status != http.StatusForbidden {
		t.Errorf("the way between servers gives a user %d", status)
	}
}

func TestATenantLearnsOnlyOfTheClustersThatItMayUse(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Put(`[{apiVersion: skerry/v1, kind: Cluster, metadata: {name: north}, spec: {tenants: [acme, rival]}}, {apiVersion: skerry/v1, kind: Cluster, metadata: {name: secret}},
		{apiVersion: skerry/v1, kind: Cluster, metadata: {name: south}},
		{apiVersion: skerry/v1, kind: ClusterGrant, metadata: {name: g}, spec: {subjects: [{tenant: acme}], clusters: {names: [south]}}}]`)
	acme := c.As(schemas.RoleViewer, "acme")
	clusters, err := acme.Clusters(t.Context())
	text, _ := json.Marshal(clusters)
	if err != nil || len(clusters) != 2 || clusters[0].Granted || !clusters[1].Granted || strings.Contains(string(text), "rival") {
		t.Errorf("it sees %s, %v", text, err)
	}
	for _, name := range []string{"secret", "absent"} {
		_, err := acme.ClusterAccess(t.Context(), name)
		servertest.Refused(t, err, "is granted no cluster")
	}
}

func TestRequestsAreAuditedAndStreamsEndWithTheirAccess(t *testing.T) {
	t.Parallel()
	cluster, config := kubetest.Shared(t, kubetest.Options{}), servertest.Defaults(t)
	config.Postgres = servertest.Postgres(t)
	c := servertest.Start(t, config)
	cluster.Apply(t, `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reader"}, "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]}`)
	c.Attach("north", cluster.Kubeconfig)
	// The very first request is served, though the admins' binding is made only after an agent connects.
	newUser(t, c, "north", c.Server.Admin.Token).expect(http.StatusOK, "PodList", http.MethodGet, "/api/v1/pods")
	const grant = "{apiVersion: skerry/v1, kind: ClusterGrant, metadata: {name: g}, spec: {clusters: {}, namespaces: [default], clusterRole: reader, subjects: "
	c.Put(grant + "[{user: ana}, {user: bo}, {user: cy}]}}")
	const configMaps = "/api/v1/namespaces/default/configmaps"
	as := func(name, tenant string, seconds int64) (*user, string) {
		token := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: tenant, Name: name, ExpiresInSeconds: seconds})
		return newUser(t, c, "north", token.Token), token.ID
	}
	ana, id := as("ana", "acme", 0)
	bo, _ := as("bo", "rival", 0)
	bo.await(http.StatusOK, configMaps)
	ana.expect(http.StatusForbidden, `User \"skerry:user:ana\" cannot delete`, http.MethodDelete, configMaps+"/x'); DROP TABLE x; --")
	ana.expect(http.StatusForbidden, "only these namespaces: default", http.MethodGet, "/api/v1/namespaces/kube-system/configmaps")

	anas, bos := ana.watch(configMaps+"?watch=true"), bo.watch(configMaps+"?watch=true")
	const trail = "SELECT concat_ws(' ', kubernetes_user, verb, namespace, object, status, left(message, 20)) AS r FROM report.cluster_requests WHERE tenant = 'acme' ORDER BY time"
	rows := `[["skerry:user:ana delete default x'); DROP TABLE x; -- 403"],["skerry:user:ana list kube-system 403 this is about the na"],["skerry:user:ana watch default`
	awaitRows(t, c, trail, rows+`"]]`)
	awaitRows(t, c.As(schemas.RoleViewer, "rival"), "SELECT DISTINCT name FROM report.cluster_requests", `[["bo"]]`)

	if _, err := c.RevokeToken(t.Context(), id); err != nil {
		t.Fatal(err)
	}
	for anas.Scan() {
	}
	c.Put(grant + "[{user: bo}, {user: cy}]}}")
	cluster.Kubectl(t, "create", "configmap", "news")
	if !bos.Scan() || !strings.Contains(bos.Text(), "news") {
		t.Fatalf("another user's watch gives %q, %v", bos.Text(), bos.Err())
	}
	c.Put(grant + "[{user: cy}]}}")
	for bos.Scan() {
	}
	cy, _ := as("cy", "rival", 2)
	_, stream := cy.open(http.MethodGet, configMaps+"?watch=true", "")
	_, _ = io.Copy(io.Discard, stream)
	cy.expect(http.StatusUnauthorized, "expired", http.MethodGet, configMaps)

	rows += ` 200 ended, as the token "]]`
	awaitRows(t, c, trail, rows)
	if _, err := c.RebuildProjection(t.Context()); err != nil {
		t.Fatal(err)
	}
	awaitRows(t, c, trail, rows)
}
