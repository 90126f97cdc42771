package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func (f *fleet) viewerToken(name string) schemas.Token {
	f.t.Helper()
	token, err := f.api.CreateToken(f.t.Context(), schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "acme", Name: name})
	if err != nil {
		f.t.Fatal(err)
	}
	return token
}

func (f *fleet) grantCluster(name string, to schemas.Token, spec string) {
	f.t.Helper()
	f.put(fmt.Sprintf("{apiVersion: skerry/v1, kind: ClusterGrant, metadata: {name: %s}, spec: {subjects: [{token: %q}], %s}}", name, to.ID, spec))
}

// awaitAudit waits until skerry sql gives each of some rows for a token. They are the columns, with spaces between.
func (f *fleet) awaitAudit(token schemas.Token, columns string, wanted ...string) {
	f.t.Helper()
	query := fmt.Sprintf("SELECT DISTINCT concat_ws(' ', %s) AS line FROM report.cluster_requests WHERE token = '%s'", columns, token.ID)
	await.True(f.t, fmt.Sprintf("the audit has %q", wanted), func() (bool, string) {
		rows, _ := f.command("sql", query).CombinedOutput()
		return !slices.ContainsFunc(wanted, func(row string) bool { return !strings.Contains(string(rows), `"`+row+`"`) }), string(rows)
	})
}

func (n *tunnels) grants() {
	t, token := n.t, n.viewerToken("ana")
	for _, cluster := range []*privateCluster{n.north, n.south} {
		cluster.Kubectl(t, "create", "namespace", "other")
	}
	ungranted := n.command("kubeconfig", "north")
	ungranted.Env = append(ungranted.Env, "SKERRY_TOKEN="+token.Token)
	mustFail(t, ungranted, "is granted no cluster")

	n.grantCluster("ana-north", token, "clusters: {names: [north]}, namespaces: [default], clusterRole: view")
	ana := n.kubeUser("north", token.Token)
	ana.awaitRight("list", "pods")
	if pods := ana.kubectl("get", "pods", "-o", "name"); pods != "pod/web" {
		t.Errorf("she sees %q", pods)
	}
	mustFail(t, ana.command("get", "secret", "applied"), `User "skerry:user:ana" cannot get resource "secrets"`)
	mustFail(t, ana.command("delete", "pod", "web"), `User "skerry:user:ana" cannot delete resource "pods"`)
	for _, way := range upgrades {
		mustFail(t, way.command(ana, "exec", "web", "--", "true"), `resource "pods/exec"`)
	}
	// The centre keeps her within the grant even where the cluster would let her do more.
	n.north.Kubectl(t, "create", "clusterrolebinding", "ana", "--clusterrole=view", "--user=skerry:user:ana")
	mustFail(t, ana.command("get", "pods", "-n", "other"), "granted only these namespaces: default")
	mustFail(t, ana.command("get", "pods", "-A"), "granted only these namespaces: default")
	mustFail(t, n.admin(n.south, 0).command("--token", token.Token, "get", "pods"), "is granted no cluster")

	// A grant without a role leaves it to the cluster's own bindings.
	n.grantCluster("ana-south", token, "clusters: {names: [south]}, namespaces: [other]")
	ana = n.kubeUser("south", token.Token)
	mustFail(t, ana.command("create", "configmap", "hers"), `User "skerry:user:ana" cannot create resource "configmaps"`)
	n.south.Kubectl(t, "create", "rolebinding", "ana", "-n", "other", "--clusterrole=cluster-admin", "--group=skerry:grant:ana-south")
	ana.awaitRight("create", "configmaps")
	ana.kubectl("create", "configmap", "hers")
	n.south.Kubectl(t, "get", "configmap", "hers", "-n", "other")
	mustFail(t, ana.command("get", "pods", "-n", "default"), "granted only these namespaces: other")

	n.awaitAudit(token, "name, kubernetes_user, cluster, verb, namespace, resource, subresource, object, status",
		"ana skerry:user:ana north list default pods 200",
		"ana skerry:user:ana north get default secrets applied 403",
		"ana skerry:user:ana north delete default pods web 403",
		"ana skerry:user:ana north create default pods exec web 403",
		"ana skerry:user:ana north list other pods 403",
		"ana skerry:user:ana north list pods 403",
		"ana skerry:user:ana south create other configmaps 403",
		"ana skerry:user:ana south create other configmaps 201")
}

func (n *tunnels) impersonation() {
	t, token := n.t, n.viewerToken("system:admin")
	n.north.Kubectl(t, "create", "clusterrolebinding", "own-admin", "--clusterrole=cluster-admin", "--user=system:admin")
	n.grantCluster("bare", token, "clusters: {}")
	user := n.kubeUser("north", token.Token)
	var review struct {
		Status struct {
			UserInfo struct {
				Username string
				Groups   []string
			}
		}
	}
	if err := json.Unmarshal([]byte(user.kubectl("auth", "whoami", "-o", "json")), &review); err != nil {
		t.Fatal(err)
	}
	// The API server itself adds the last to everyone's.
	groups := []string{"skerry:grant:bare", "skerry:role:viewer", "skerry:tenant:acme", "system:authenticated"}
	if who := review.Status.UserInfo; who.Username != "skerry:user:system:admin" || !sameSet(who.Groups, groups) {
		t.Errorf("the cluster takes the token for %+v", who)
	}
	mustFail(t, user.command("get", "secrets"), `User "skerry:user:system:admin" cannot list`)
	for _, who := range []*kubeUser{user, n.admin(n.north, 0)} {
		mustFail(t, who.command("get", "secrets", "--as=system:admin"), "leave out --as")
		mustFail(t, who.command("get", "secrets", "--as=skerry:user:ana", "--as-group=system:masters"), "leave out --as")
	}

	// Nor does a client get to say what the centre says to the agent.
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, user.url+"/api/v1/secrets", nil)
	request.Header = http.Header{"Authorization": {"Bearer " + token.Token}, "Skerry-User": {"skerry:user:admin"}, "Skerry-Group": {"skerry:role:admin"}}
	response, err := user.web.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("with the centre's headers, the answer is %s", response.Status)
	}
}

// startStream returns once kubectl, whose input stays open, has written something.
func startStream(t *testing.T, cmd *exec.Cmd, first string) *testhost.Process {
	t.Helper()
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	p := testhost.Start(t, cmd)
	awaitOutput(t, p.Output, first)
	return p
}

func (n *tunnels) revocation() {
	t := n.t
	bystander, err := n.admin(n.north, 1).watch(t.Context(), "beacon")
	if err != nil {
		t.Fatal(err)
	}
	for name, takeAway := range map[string]func(schemas.Token){
		"revoked":   func(token schemas.Token) { n.skerry("token", "revoke", token.ID) },
		"ungranted": func(schemas.Token) { n.skerry("delete", "clustergrant", "ungranted") },
	} {
		token := n.viewerToken(name)
		n.grantCluster(name, token, "clusters: {names: [north]}, namespaces: [default], clusterRole: edit")
		// The streams are at another server than the one that is told.
		user := n.kubeUser("north", token.Token, "--server", "https://"+n.servers[1].Address+":7400")
		user.awaitRight("create", "pods", "--subresource=exec")
		streams := []*testhost.Process{startStream(t, user.command("get", "configmaps", "--watch"), "beacon")}
		for _, way := range upgrades {
			streams = append(streams, startStream(t, way.command(user, "exec", "-i", "web", "--", "sh", "-c", "echo $((6*7)) begun; exec cat"), "42 begun"))
		}
		n.awaitAudit(token, "verb, subresource, ended_at IS NULL", "watch t", "get exec t", "create exec t")

		takeAway(token)
		for _, stream := range streams {
			await.True(t, "kubectl has ended", func() (bool, string) { return stream.Cmd.Process.Signal(syscall.Signal(0)) != nil, stream.Output() })
		}
		mustFail(t, user.command("get", "pods"), map[string]string{"revoked": "revoked", "ungranted": "is granted no cluster"}[name])
		n.awaitAudit(token, "verb, subresource, status, left(message, 5)", "watch 200 ended", "get exec 101 ended", "create exec 101 ended")
	}
	if err := n.admin(n.north, 0).write(t.Context(), "beacon", "still there"); err != nil || !bystander.sees("still there") {
		t.Errorf("another user's watch has ended too: %v", err)
	}
}

// stalledRevocation has the agent wait for room in the stream when that ends.
func (n *tunnels) stalledRevocation() {
	t, token := n.t, n.viewerToken("stalled")
	n.grantCluster("stalled", token, "clusters: {names: [north]}, namespaces: [default], clusterRole: edit")
	user := n.kubeUser("north", token.Token)
	user.awaitRight("create", "pods", "--subresource=exec")
	var counts []string
	for _, way := range upgrades {
		count := filepath.Join(t.TempDir(), "count")
		cmd := way.command(user, "exec", "web", "--", "sh", "-c", `while head -c 1000000 /dev/zero; do echo more >>"$0"; done`, count)
		unread, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _, _ = unread.Close(), cmd.Process.Kill(), cmd.Wait() })
		counts = append(counts, count)
	}
	progress := func() (text string, begun int) {
		for _, count := range counts {
			if written, err := os.ReadFile(count); err == nil {
				text, begun = text+string(written), begun+1
			}
		}
		return text, begun
	}
	await.True(t, "the commands stand still", func() (bool, int) {
		from, begun := progress()
		user.kubectl("exec", "web", "--", "true")
		to, _ := progress()
		return begun == len(counts) && from == to, len(to)
	})
	n.awaitStreams(len(counts))
	n.skerry("token", "revoke", token.ID)
	n.awaitStreams(0)
}
