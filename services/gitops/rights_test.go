package gitops_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

func forging(t *testing.T, centre *servertest.Centre) {
	s, ctx, deployer := newSource(t, centre, "forge/main"), t.Context(), centre.As(schemas.RoleDeployer, "forge")
	refused := func(by *servertest.Centre, text, want string) {
		t.Helper()
		_, err := by.Apply(ctx, servertest.Read(t, text))
		servertest.Refused(t, err, want)
	}
	id, web := s.Commit(files{"deploy/a.yaml": app("a:x")}), s.ServeTLS(nil)
	refused(deployer, s.manifest(""), "only an admin may use file://")
	refused(centre.As(schemas.RoleOperator, ""), s.manifest(""), "only an admin may use file://")
	s.url = s.Serve(nil).URL
	refused(deployer, s.manifest(""), "only an admin may use http://")
	s.url = web.URL
	refused(deployer, s.manifest("scope: fleet"), "only an admin may give a source the whole fleet")

	const login = "secretRef: {name: git}"
	deployer.Put(secret("forge", "git", "ca.crt", web.CA) + "---\n" + s.manifest(login))
	if s.awaitError("127.0.0.1 has no public address"); web.Listings.Load() > 0 {
		t.Error("a deployer's source reached loopback")
	}
	// An admin vouches for it by applying it as it is, and a deployer who does so changes nothing.
	s.apply(login)
	s.awaitCommit(id)
	deployer.Put(secret("forge", "git", "ca.crt", web.CA) + "---\n" + s.manifest(login))
	refused(deployer, secret("forge", "git", "ca.crt", "mine"), "which an admin applied; have an admin change it")
	_, err := deployer.Delete(ctx, "secrets", "forge", "git")
	servertest.Refused(t, err, "which an admin applied")
	if status := s.sync(); !status.ByAdmin || status.Error != "" {
		t.Errorf("the status is %+v", status)
	}

	// What its commits declare has a deployer's rights.
	child := newSource(t, centre, "forge/child")
	s.Commit(files{"deploy/child.yaml": child.manifest("")})
	s.awaitError("deploy/child.yaml:1: gitsource forge/child: spec.url: only an admin may use file://")
	s.Commit(files{"deploy/child.yaml": secret("forge", "git", "ca.crt", "mine")})
	s.awaitError("which an admin applied")
	child.url = web.URL
	s.push(files{"deploy/child.yaml": child.manifest(login)})
	child.awaitError("has no public address")

	deployer.Put(s.manifest(login + ", prune: true"))
	if status := s.awaitError("has no public address"); status.ByAdmin {
		t.Errorf("a deployer's change leaves %+v", status)
	}
	var many []string
	for i := range 31 {
		child.name = fmt.Sprint("s", i)
		many = append(many, child.manifest("suspend: true"))
	}
	refused(deployer, strings.Join(many, "---\n"), "may give it 32 GitSources")
	if others := must(centre.As(schemas.RoleViewer, "forge-other").GitSources(ctx, ""))(t); len(others) > 0 {
		t.Errorf("another tenant sees %+v", others)
	}
}

func denying(image string) string {
	return fmt.Sprintf("package skerry.admission\n\ndeny contains \"not that\" if contains(input.app.image, %q)\n", image)
}

func TestASourceOfTheFleetAppliesItsPolicyWithItsManifests(t *testing.T) {
	t.Parallel()
	centre, ctx := servertest.Start(t, servertest.Defaults(t)), t.Context()
	fleet, own := newSource(t, centre, "ops/fleet"), newSource(t, centre, "acme/main")
	own.apply("prune: true, correctDrift: true")
	own.push(files{"deploy/web.yaml": app("web:own"), "deploy/own.yaml": app("own:own")})

	const spec = "scope: fleet, policyPath: deploy/policy, prune: true, correctDrift: true"
	web := func(image string) string { return object("App", "web, namespace: acme", "image: "+image) }
	fleet.apply(spec)
	fleet.push(files{
		"deploy/policy/a.rego": denying("second"), "deploy/policy/data.yaml": "regions: [eu]", "deploy/web.yaml": web("first"), "deploy/tool.yaml": app("tool:x"),
		"deploy/tenant.yaml": object("Tenant", "acme", "quota: {apps: 5}"), "deploy/cluster.yaml": object("Cluster", "east", ""),
	})
	fleet.hasApps("tool:x")
	own.awaitError("app acme/web belongs to the GitSource ops/fleet")
	own.Commit(files{"deploy/web.yaml": "", "deploy/own.yaml": app("own:second")})
	own.awaitError("deploy/own.yaml:3: app acme/own is refused by policy")
	own.push(files{"deploy/own.yaml": app("own:own")})
	own.hasApps("own:own", "web:first")

	// Its manifests are judged by the policy that comes with them.
	version := must(centre.Policy(ctx))(t).Version
	fleet.Commit(files{"deploy/policy/a.rego": denying("first")})
	fleet.awaitError("app acme/web is refused by policy")
	fleet.Commit(files{"deploy/policy/a.rego": "package skerry.admission\n\ndeny contains", "deploy/web.yaml": web("third")})
	if fleet.awaitError("deploy/policy/a.rego:3"); must(centre.Policy(ctx))(t).Version != version {
		t.Error("a refused commit changed the policy")
	}
	id := fleet.push(files{"deploy/policy/a.rego": denying("first"), "deploy/web.yaml": web("second"), "deploy/cluster.yaml": ""})
	var last []string
	for _, e := range fleet.events() {
		if record, _, _ := strings.Cut(e.ID, "-"); e.Data.Commit != nil && e.Data.Commit.ID == id {
			last = append(last, record, strings.TrimPrefix(e.Type, schemas.CloudEventPrefix))
		}
	}
	if got, want := strings.Join(last, " "), fmt.Sprintf("%[1]s gitsource.synced %[1]s app.applied %[1]s cluster.deleted %[1]s policy.applied", last[0]); got != want {
		t.Errorf("the commit's events are %s", got)
	}
	version = must(centre.Policy(ctx))(t).Version
	must(centre.SetPolicy(ctx, nil))(t)
	fleet.await("has put the policy back", func(schemas.GitSource) bool { return must(centre.Policy(ctx))(t).Version == version })

	for _, other := range []*servertest.Centre{centre.As(schemas.RoleDeployer, "ops"), centre.As(schemas.RoleOperator, "")} {
		_, edit := other.Apply(ctx, servertest.Read(t, strings.Replace(fleet.manifest(""), fleet.url, "https://127.0.0.1/x", 1)))
		_, deletion := other.Delete(ctx, "gitsources", "ops", "fleet")
		_, sync := other.SyncGitSource(ctx, "ops", "fleet")
		_, suspension := other.SuspendGitSource(ctx, "ops", "fleet", true)
		for _, err := range []error{edit, deletion, sync, suspension} {
			servertest.Refused(t, err, "only an admin may change, sync or delete it")
		}
	}

	// Without its scope, it prunes nothing of other tenants.
	fleet.apply("prune: true")
	fleet.push(files{"deploy/policy": "", "deploy/web.yaml": "", "deploy/tenant.yaml": ""})
	own.hasApps("own:own", "web:second")
}
