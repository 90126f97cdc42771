package api_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAnAppGetsOnlyTheHostAccessThatItsTenantIsAllowed(t *testing.T) {
	c, ctx := servertest.Start(t, servertest.Defaults(t)), t.Context()
	acme := c.As(schemas.RoleDeployer, "acme")
	allow := func(what string) {
		c.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {allow: {" + what + "}}}")
	}
	for _, asked := range []struct{ spec, path, allowance string }{
		{"securityContext: {privileged: true}", "spec.securityContext.privileged", "privileged: true"},
		{"hostNetwork: true", "spec.hostNetwork", "hostNetwork: true"},
		{"volumes: [{name: v, hostPath: {path: /srv/a}}], volumeMounts: [{name: v, mountPath: /v}]", "spec.volumes[0].hostPath", `hostPaths: ["/srv/a"]`},
		{"sidecars: [{name: s, image: x, devices: [{hostPath: /dev/fuse}]}]", "spec.sidecars[0].devices[0]", `hostPaths: ["/dev/fuse"]`},
		{"initContainers: [{name: i, image: x, securityContext: {capabilities: {add: [NET_ADMIN]}}}]", "spec.initContainers[0].securityContext", "capabilities: [NET_ADMIN]"},
		{"volumes: [{name: v, emptyDir: {}}], volumeMounts: [{name: v, mountPath: /v}], overrides: [{sites: [a], volumes: [{name: v, hostPath: {path: /}}]}]",
			"spec.overrides[0].volumes[0].hostPath", `hostPaths: ["/"]`},
	} {
		app := servertest.Manifests(t, "acme/x", asked.spec)
		allow("hostPaths: [/srv/ab]")
		for _, by := range []*servertest.Centre{acme, c} {
			_, err := by.Apply(ctx, app)
			require.ErrorContains(t, err, asked.path)
			require.ErrorContains(t, err, "add "+asked.allowance+" to spec.allow of the Tenant acme")
		}
		_, err := acme.Plan(ctx, schemas.PlanRequest{Manifests: app})
		require.ErrorContains(t, err, asked.path)
		allow(asked.allowance)
		_, err = acme.Apply(ctx, app)
		require.NoError(t, err)
	}

	// Neither going back nor growing gets round an allowance that was withdrawn.
	allow("")
	_, err := acme.UndoApp(ctx, "acme", "x", 1)
	require.ErrorContains(t, err, "privileged")
	_, err = acme.Scale(ctx, "acme", "x", 2)
	require.ErrorContains(t, err, "is not allowed")
	_, err = acme.Scale(ctx, "acme", "x", 0)
	require.NoError(t, err)

	// Without a Tenant manifest, only those who run the fleet may ask.
	privileged := servertest.Manifests(t, "new/x", "securityContext: {privileged: true}")
	_, err = c.As(schemas.RoleDeployer, "new").Apply(ctx, privileged)
	require.ErrorContains(t, err, "is not allowed a privileged container")
	_, err = c.As(schemas.RoleOperator, "").Apply(ctx, privileged)
	require.NoError(t, err)

	status, body := c.Plain(http.MethodPost, "/api/v1/apply", c.Token(schemas.TokenRequest{Role: schemas.RoleAdmin}).Token,
		"{apiVersion: skerry/v1, kind: App, metadata: {name: y}, spec: {image: x, hostPID: true}}")
	require.Equal(t, http.StatusUnprocessableEntity, status)
	require.Contains(t, body, "spec.hostPID")
}

func TestWithoutItsAllowanceAnAppMayShrinkButNotGrow(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	acme := c.As(schemas.RoleDeployer, "acme")
	const auto = ", autoscale: {targetCPUUtilizationPercentage: 50, maxReplicas: "
	for _, change := range []struct {
		from, to string
		grows    bool
	}{
		{"replicas: 2", "replicas: 2" + auto + "9}", true},
		{"replicas: 2" + auto + "4}", "replicas: 2" + auto + "5}", true},
		{"replicas: 2" + auto + "4}", "replicas: 3" + auto + "3}", false},
		{"perSite: 2", "perSite: 1", false},
		{"perSite: 2", "perSite: 3", true},
		{"perSite: 2", "perSite: 1, overrides: [{sites: [a], replicas: 3}]", true},
		{"perSite: 2, overrides: [{sites: [a], replicas: 0}]", "perSite: 1", true},
		{"perSite: 2, overrides: [{sites: [a], replicas: 3}]", "perSite: 2", false},
		{"replicas: 2", "perSite: 1", true},
		{"perSite: 2", "everyNode: true", true},
		{"everyNode: true", "replicas: 0", false},
	} {
		apply := func(allow, scale string) error {
			c.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {allow: {" + allow + "}}}")
			_, err := acme.Apply(t.Context(), servertest.Manifests(t, "acme/x", "hostNetwork: true, resources: {cpu: 1}, "+scale))
			return err
		}
		require.NoError(t, apply("hostNetwork: true", change.from))
		if err := apply("", change.to); change.grows {
			require.ErrorContains(t, err, "is not allowed", change)
		} else {
			require.NoError(t, err, change)
		}
	}
}

func TestATenantEntersNoTaskWithMoreHostAccessThanItIsAllowed(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	n, acme := c.Join("a/1"), c.As(schemas.RoleDeployer, "acme")
	allow := func(what string) {
		c.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {allow: {" + what + "}}}")
	}
	for i, asked := range [][2]string{
		{"securityContext: {privileged: true}", "privileged: true"},
		{"hostNetwork: true", "hostNetwork: true"},
		{"volumes: [{name: v, hostPath: {path: /srv/a}}], volumeMounts: [{name: v, mountPath: /v}]", `hostPaths: ["/srv/a"]`},
		{"sidecars: [{name: s, image: x, securityContext: {capabilities: {add: [NET_ADMIN]}}}]", "capabilities: [NET_ADMIN]"},
	} {
		allow(asked[1])
		task := c.Deploy(fmt.Sprint("acme/x", i), asked[0])[0]
		n.Machine.OnExec(task.RuntimeID, func(context.Context, runtimes.Exec) (int, error) { return 0, nil })
		exec := func(as *servertest.Centre) error {
			_, err := as.Exec(t.Context(), schemas.ExecRequest{Task: task.ID, Command: []string{"true"}}, client.Streams{})
			return err
		}
		require.NoError(t, exec(acme))
		allow("hostPaths: [/srv/ab]")
		require.ErrorContains(t, exec(acme), "add "+asked[1]+" to spec.allow")
		require.ErrorContains(t, acme.Forward(t.Context(), schemas.ForwardRequest{Task: task.ID, Port: "80"}, nil), "add "+asked[1]+" to spec.allow")
		require.NoError(t, exec(c))
	}
}
