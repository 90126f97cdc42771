package api_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

// leastRole is that of each operation which does not take an operator.
var leastRole = map[string][]string{
	schemas.RoleViewer: {
		"list-apps", "get-app", "explain-app", "get-rollout", "list-revisions", "list-tasks", "get-task", "get-logs", "follow-logs", "measure-tasks",
		"list-volumes", "list-configmaps", "get-configmap", "list-secrets", "get-secret", "list-events", "list-tenants", "get-identity", "query", "list-reports", "get-report",
		"list-networkpolicies", "get-networkpolicy", "list-services", "get-service", "check-network", "list-routes", "get-route", "explain-route",
		"list-clusters", "get-cluster-access", "list-webhooks", "get-webhook", "list-gitsources", "get-gitsource", "get-history",
		"overview-apps", "overview-tasks", "overview-events",
	},
	schemas.RoleDeployer: {
		"apply", "plan", "get-manifests", "scale-app", "pause-app", "resume-app", "restart-app", "undo-app", "exec", "forward",
		"delete-app", "delete-configmap", "delete-secret", "delete-volume", "delete-networkpolicy", "delete-service", "delete-route",
		"delete-webhook", "delete-gitsource", "sync-gitsource", "suspend-gitsource", "resume-gitsource",
	},
	schemas.RoleAdmin: {"backup", "restore", "resume", "archive", "grant-reader", "revoke-reader", "delete-tenant", "delete-identityprovider", "delete-cluster", "delete-clustergrant", "delete-propagation"},
}

func TestEveryRouteTakesItsRoleAndItsTenant(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	var described struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if _, body := c.Plain(http.MethodGet, "/openapi.json", "", ""); json.Unmarshal([]byte(body), &described) != nil || len(described.Paths) < 35 {
		t.Fatalf("the description is %.200s", body)
	}
	for _, open := range []string{schemas.PathJoin, schemas.PathRenew, schemas.PathSignIn} {
		delete(described.Paths, open) // their requests carry their own proof
	}
	described.Paths["/debug/pprof/"] = described.Paths["/api/v1/backup"]
	token := func(role, tenant string) string {
		return c.Token(schemas.TokenRequest{Role: role, Tenant: tenant}).Token
	}
	ranks := []string{schemas.RoleViewer, schemas.RoleDeployer, schemas.RoleOperator, schemas.RoleAdmin}
	holders := []string{token(ranks[0], "tenant"), token(ranks[1], "tenant"), token(ranks[2], "")}
	node, server, neighbour := token(schemas.RoleNode, ""), token(schemas.RoleServer, ""), token(schemas.RoleDeployer, "other")

	for path, methods := range described.Paths {
		for method, operation := range methods {
			call := func(token, query string) int {
				status, _ := c.Plain(strings.ToUpper(method), strings.NewReplacer("{", "", "}", "").Replace(path)+query, token, "{")
				return status
			}
			least := slices.Index(ranks, schemas.RoleOperator)
			for role, operations := range leastRole {
				if slices.Contains(operations, operation.OperationID) {
					least = slices.Index(ranks, role)
				}
			}
			for rank, holder := range holders {
				if got := call(holder, ""); got == http.StatusUnauthorized || (got == http.StatusForbidden) != (rank < least) {
					t.Errorf("%s %s gives a %s %d", method, path, ranks[rank], got)
				}
			}
			got := []int{call("", ""), call("wrong", ""), call(node, ""), call(server, ""), call(neighbour, "?tenant=tenant")}
			if !slices.Equal(got, []int{401, 401, 403, 403, 403}) || strings.Contains(path, "{tenant}") && call(neighbour, "?tenant=other") != http.StatusForbidden {
				t.Errorf("%s %s gives strangers %v", method, path, got)
			}
		}
	}
}

func TestATenantSeesAndChangesNothingOfAnother(t *testing.T) {
	c, ctx := servertest.Start(t, servertest.Defaults(t)), t.Context()
	c.Join("a/1")
	theirs := c.Deploy("rival/classified", "ports: [{name: p, containerPort: 1, hostPort: 8080}]")[0]
	acme := c.As(schemas.RoleDeployer, "acme")
	acme.Deploy("acme/web", "replicas: 1")
	clash := servertest.Manifests(t, "acme/clash", "ports: [{name: p, containerPort: 1, hostPort: 8080}]")
	request, _ := json.Marshal(schemas.PlanRequest{Manifests: clash, Explain: true})
	token := c.Token(schemas.TokenRequest{Role: schemas.RoleDeployer, Tenant: "acme"}).Token
	if status, body := c.Plain(http.MethodPost, "/api/v1/plan", token, string(request)); status != http.StatusOK || strings.Contains(body, "classified") || strings.Contains(body, "rival") {
		t.Errorf("a plan gives %d %s", status, body)
	}
	if _, err := acme.Apply(ctx, clash); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"apps", "tasks", "tasks?all=true", "events", "tenants", "tenants/acme/apps/clash/explanation", "tenants/acme/apps/web/explanation"} {
		status, body := c.Plain(http.MethodGet, "/api/v1/"+path, token, "")
		if status != http.StatusOK || !strings.Contains(body, "acme") || strings.Contains(body, "classified") || strings.Contains(body, "rival") || strings.Contains(body, "token.created") {
			t.Errorf("%s gives %d %s", path, status, body)
		}
	}
	_, err := acme.Task(ctx, theirs.ID)
	servertest.Refused(t, err, "not found")
	_, err = acme.Logs(ctx, schemas.LogsRequest{Task: theirs.ID})
	servertest.Refused(t, err, "not found")

	for want, manifests := range map[string][]schemas.Manifest{
		"this token is for acme": append(servertest.Manifests(t, "acme/second", ""), servertest.Manifests(t, "rival/classified", "replicas: 0")...),
		"only an admin":          servertest.Read(t, "{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {maxPriority: 9}}"),
		"the whole fleet":        servertest.Read(t, "{apiVersion: skerry/v1, kind: MetricLabel, metadata: {name: m}, spec: {url: 'http://127.0.0.1:1', query: up}}"),
	} {
		_, err = acme.Apply(ctx, manifests)
		servertest.Refused(t, err, want)
		_, err = acme.Plan(ctx, schemas.PlanRequest{Manifests: manifests})
		servertest.Refused(t, err, want)
	}
	if apps, _ := c.Apps(ctx, ""); len(apps) != 3 {
		t.Errorf("the apps are %+v", apps)
	}
}

func TestAnOperatorGrantsNothing(t *testing.T) {
	c, ctx := servertest.Start(t, servertest.Defaults(t)), t.Context()
	operator := c.As(schemas.RoleOperator, "")
	for _, request := range []schemas.TokenRequest{{Role: schemas.RoleAdmin}, {Role: schemas.RoleServer}, {Role: schemas.RoleViewer, Tenant: "acme"}} {
		_, err := operator.CreateToken(ctx, request)
		servertest.Refused(t, err, "only tokens with the role node")
	}
	operator.JoinToken("a")
	if tokens, _ := operator.Tokens(ctx); len(tokens) != 1 {
		t.Errorf("it sees %+v", tokens)
	}
	admin, _ := c.Identity(ctx)
	_, err := operator.RevokeToken(ctx, admin.ID)
	servertest.Refused(t, err, "not found")
	_, err = operator.Apply(ctx, servertest.Read(t, "{apiVersion: skerry/v1, kind: IdentityProvider, metadata: {name: p}, spec: {issuer: 'http://127.0.0.1:1', clientID: c, grants: [{user: u, role: admin}]}}"))
	servertest.Refused(t, err, "only an admin")
}

// follow opens the event stream, and returns what waits for its end.
func follow(t *testing.T, c *servertest.Centre, token string) (awaitEnd func()) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+c.Config.Listen+"/api/v1/events?follow=true", nil)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal(response, err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	return func() { _, _ = io.Copy(io.Discard, response.Body) }
}

func TestATokenEndsWithItsStreamsWhenItIsRevokedOrExpires(t *testing.T) {
	url := servertest.NATS(t)
	start := func() *servertest.Centre {
		config := servertest.Defaults(t)
		config.NATS = url
		return servertest.Start(t, config)
	}
	c, other := start(), start()
	revoked := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "acme"})
	revokedEnds := follow(t, other, revoked.Token)
	brief := c.Token(schemas.TokenRequest{Role: schemas.RoleOperator, ExpiresInSeconds: 4})
	briefEnds := follow(t, c, brief.Token)
	if _, err := c.RevokeToken(t.Context(), revoked.ID); err != nil {
		t.Fatal(err)
	}
	revokedEnds()
	_, err := other.With(revoked.Token).Apps(t.Context(), "")
	servertest.Refused(t, err, "was revoked")
	briefEnds()
	_, err = c.With(brief.Token).Apps(t.Context(), "")
	servertest.Refused(t, err, "expired at")
}

func TestAQuotaHoldsAgainstEveryWayToGrow(t *testing.T) {
	c, ctx := servertest.Start(t, servertest.Defaults(t)), t.Context()
	c.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {maxPriority: 5, quota: {tasks: 4, resources: {cpu: 2, example.com/gpu: 0}}}}")
	acme := c.As(schemas.RoleDeployer, "acme")
	for spec, want := range map[string]string{
		"replicas: 5, resources: {cpu: 10m}":        "5 of tasks, and its quota is 4",
		"replicas: 3, resources: {cpu: 1}":          "3 of cpu, and its quota is 2",
		"replicas: 1":                               "spec.resources.cpu: is required",
		"resources: {cpu: 10m, example.com/gpu: 1}": "its quota is 0",
		"resources: {cpu: 10m}, priority: 6":        "maxPriority of 5",
	} {
		_, err := acme.Apply(ctx, servertest.Manifests(t, "acme/web", spec))
		servertest.Refused(t, err, want)
	}

	var accepted atomic.Int32
	var racing sync.WaitGroup
	for i := range 20 {
		manifests := servertest.Manifests(t, fmt.Sprint("acme/racer-", i), "resources: {cpu: 1}")
		racing.Go(func() {
			if _, err := []*servertest.Centre{acme, c}[i%2].Apply(ctx, manifests); err == nil {
				accepted.Add(1)
			}
		})
	}
	racing.Wait()
	apps, _ := acme.Apps(ctx, "")
	if accepted.Load() != 2 || len(apps) != 2 {
		t.Fatalf("%d were accepted: %+v", accepted.Load(), apps)
	}
	_, err := acme.Scale(ctx, "acme", apps[0].Name, 2)
	servertest.Refused(t, err, "its quota is 2")

	// An app that follows the fleet stops at the quota.
	c.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {quota: {tasks: 4}}}")
	if _, err := acme.Apply(ctx, servertest.Manifests(t, "acme/each", "everyNode: true")); err != nil {
		t.Fatal(err)
	}
	for i := range 4 {
		c.Join(fmt.Sprint("a/", i))
	}
	c.Deploy("later", "replicas: 1")
	if tasks, _ := acme.Tasks(ctx, client.TaskFilter{}); len(tasks) != 4 {
		t.Errorf("the tasks are %+v", tasks)
	}
}

func TestAnUpdateThatIsStuckFreesNoQuota(t *testing.T) {
	c, ctx := servertest.Start(t, servertest.Defaults(t)), t.Context()
	c.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {quota: {resources: {cpu: 1}}}}")
	c.Join("a/1")
	c.Deploy("acme/web", "replicas: 2, resources: {cpu: 500m}")
	if _, err := c.Apply(ctx, servertest.Manifests(t, "acme/web", "replicas: 2, resources: {cpu: 10m}, nodeSelector: {is: nowhere}")); err != nil {
		t.Fatal(err)
	}
	_, err := c.Apply(ctx, servertest.Manifests(t, "acme/more", "resources: {cpu: 500m}"))
	servertest.Refused(t, err, "its quota is 1")
	c.Deploy("acme/web", "replicas: 2, resources: {cpu: 10m}")
	c.Deploy("acme/more", "resources: {cpu: 500m}")
}

func TestADeployerCannotCrowdOtherTenantsOut(t *testing.T) {
	c, ctx := servertest.Start(t, servertest.Defaults(t)), t.Context()
	c.Join("a/1")
	c.Join("b/1")
	acme := c.As(schemas.RoleDeployer, "acme")
	apply := func(app, spec string) error {
		_, err := acme.Apply(ctx, servertest.Manifests(t, app, spec))
		return err
	}
	shun := func(whom string) string {
		return "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: skerry/site, labelSelector: {}, " + whom + "}]}}"
	}
	servertest.Refused(t, apply("acme/web", shun("namespaceSelector: {}")), "crossTenantAffinity")
	servertest.Refused(t, apply("acme/web", shun("namespaces: [acme, other]")), "crossTenantAffinity")
	own := apply("acme/web", "replicas: 9000, "+shun("namespaces: [acme]"))
	servertest.Refused(t, apply("acme/each", "perSite: 501"), "to 10002 tasks")
	c.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {crossTenantAffinity: true}}")
	if allowed := apply("acme/web", shun("namespaceSelector: {}")); own != nil || allowed != nil {
		t.Error(own, allowed)
	}
}

func TestATokenThatFloodsIsRefusedAndOthersAreNot(t *testing.T) {
	config := servertest.Defaults(t)
	config.RequestsPerSecond = 5
	c := servertest.Start(t, config)
	viewer := func(tenant string) string {
		return c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: tenant}).Token
	}
	noisy, quiet := viewer("noisy"), viewer("quiet")
	status, body := http.StatusOK, ""
	for i := 0; i < 10_000 && status == http.StatusOK; i++ {
		status, body = c.Plain(http.MethodGet, "/api/v1/apps", noisy, "")
	}
	if status != http.StatusTooManyRequests || !strings.Contains(body, "may make 5 a second") {
		t.Errorf("the flood ends with %d %s", status, body)
	}
	if status, body := c.Plain(http.MethodGet, "/api/v1/apps", quiet, ""); status != http.StatusOK {
		t.Errorf("another token gets %d %s", status, body)
	}
}

func TestWhatIsPastALimitIsRefusedAndNothingIsStored(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	const head = "apiVersion: skerry/v1\nkind: App\nmetadata:\n  name: x\n"
	var labels string
	for i := range 65 {
		labels += fmt.Sprintf("l%d: v, ", i)
	}
	for want, text := range map[string]string{
		"within 64 KiB":    head + "spec: {image: x, args: [" + strings.Repeat("x", 1<<20) + "]}",
		"100000":           head + "spec: {image: x, replicas: 100001}",
		"64":               head + "  labels: {" + labels + "}\nspec: {image: x}",
		"nested":           head + "spec: {image: x, args: " + strings.Repeat("[", 1<<19) + "}",
		"fields and items": head + "spec: {image: x, args: " + strings.Repeat("[", 1<<20) + "}",
		"a million":        head + "spec: {image: x, args: [" + strings.Repeat("a,", 7<<20) + "]}",
		"too large":        head + "# " + strings.Repeat("x", 16<<20),
	} {
		if status, body := c.Plain(http.MethodPost, "/api/v1/apply", c.Server.Admin.Token, text); status/100 != 4 || !strings.Contains(body, want) {
			t.Errorf("got %d %.300s, want %q", status, body, want)
		}
	}
	if apps, err := c.Apps(t.Context(), ""); err != nil || len(apps) > 0 {
		t.Errorf("the apps are %+v, %v", apps, err)
	}
}
