package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

// object is a document of the tenant acme, from the source "files".
func object(kind, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: skerry/v1, kind: %s, metadata: {name: %s, namespace: acme, annotations: {skerry/source: files}}, spec: {%s}}\n", kind, name, spec)
}

func largeConfig(name string) string {
	return object("ConfigMap", name, "data: {file: "+strings.Repeat("x", 250<<10)+"}")
}

func TestAnAppsConfigMustFitOneEvent(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Put(largeConfig("a") + largeConfig("b") + largeConfig("c"))
	apply := func(spec string) error {
		_, err := c.Apply(t.Context(), servertest.Manifests(t, "acme/web", "volumeMounts: [{name: v, mountPath: /v}], "+spec))
		return err
	}
	const two = "volumes: [{name: v, configMap: {name: a}}], overrides: [{sites: [b], volumes: [{name: v, configMap: {name: b}}]}"
	require.NoError(t, apply(two+"]"))
	require.ErrorContains(t, apply(two+", {sites: [c], volumes: [{name: v, configMap: {name: c}}]}]"), "comes to 1000 KiB as JSON, and the limit is 700 KiB")
	require.NoError(t, apply("volumes: [{name: v, configMap: {name: a}}, {name: b, configMap: {name: b}}, {name: c, configMap: {name: c}}]"))
	require.ErrorContains(t, apply("volumes: [{name: v, emptyDir: {}}, {name: b, configMap: {name: absent}}]"), `there is no ConfigMap "absent"`)
}

func TestAChangeOfConfigResolvesOnlySoMuch(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	var overrides, apps strings.Builder
	for i := range 80 {
		fmt.Fprintf(&overrides, "{sites: [s%d], env: {A: v%[1]d}},", i)
	}
	for i := range 6 {
		apps.WriteString(object("App", fmt.Sprint("web", i), "image: x, volumes: [{name: v, configMap: {name: a}}], volumeMounts: [{name: v, mountPath: /v}], overrides: ["+overrides.String()+"]"))
	}
	c.Put(object("ConfigMap", "a", "data: {file: x}") + apps.String())
	_, err := c.Apply(t.Context(), servertest.Read(t, largeConfig("a")))
	require.ErrorContains(t, err, "come to over 128 MiB by the app acme/web4")
}

func TestPruningMakesRoomInAQuota(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {quota: {apps: 1, resources: {cpu: 1}}}}")
	acme := c.As(schemas.RoleDeployer, "acme")
	var kept strings.Builder
	for i := range 999 {
		kept.WriteString(object("ConfigMap", fmt.Sprint("kept", i), ""))
	}
	apply := func(app, config, prune string) error {
		files := kept.String() + object("ConfigMap", config, "") + object("App", app, "image: x, resources: {cpu: 1}")
		_, err := acme.ApplyWith(t.Context(), servertest.Read(t, files), client.ApplyOptions{Prune: prune})
		return err
	}
	require.NoError(t, apply("old", "old", ""))
	require.ErrorContains(t, apply("new", "old", ""), "its quota is 1")
	require.ErrorContains(t, apply("old", "new", ""), "1000 ConfigMaps and Secrets")
	require.NoError(t, apply("new", "new", "files"))
}

func TestARefusedApplyStoresNoKey(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	c := servertest.Start(t, config)
	b, err := bus.Connect(config.NATS, servertest.Logger(t))
	require.NoError(t, err)
	t.Cleanup(b.Close)
	written := func() uint64 {
		stream, err := b.JS.Stream(t.Context(), bus.StreamKeys)
		require.NoError(t, err)
		return stream.CachedInfo().State.LastSeq
	}
	before, secret := written(), object("Secret", "db", "stringData: {a: b}")
	_, err = c.Apply(t.Context(), servertest.Read(t, secret+object("App", "web", "image: x, envFrom: [{secretRef: {name: absent}}]")))
	require.ErrorContains(t, err, `there is no Secret "absent"`)
	require.Equal(t, before, written())
	c.Put(secret)
	require.Equal(t, before+1, written())
}

func TestTheValuesThatAViewerIsShownAreRefused(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	for path, spec := range map[string]string{
		"spec.env.A": "env: {A: (hidden)}", "spec.sidecars[0].env.A": "sidecars: [{name: s, image: x, env: {A: (hidden)}}]",
		"spec.overrides[0].env.A": "overrides: [{sites: [a], env: {A: (hidden)}}]",
	} {
		status, body := c.Plain(http.MethodPost, "/api/v1/apply", c.Server.Admin.Token, object("App", "web", "image: x, "+spec))
		require.Equal(t, http.StatusUnprocessableEntity, status)
		require.Contains(t, body, path+": is (hidden), as a viewer is shown it")
	}
}

func TestAConversionsWarningsAreHeaders(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	warnings := func(pods int) []string {
		var text strings.Builder
		for i := range pods {
			fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: Pod, metadata: {name: web%d}, spec: {hostPID: true, containers: [{image: x}]}}\n", i)
		}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+c.Config.Listen+"/api/v1/apply", strings.NewReader(text.String()))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+c.Server.Admin.Token)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode)
		return response.Header.Values("Warning")
	}
	few, many := warnings(2), warnings(60)
	require.Len(t, few, 2)
	require.Regexp(t, `^299 - "request:4: spec.hostPID: is left out.*"$`, few[1])
	require.Len(t, many, 51)
	require.Contains(t, many[50], "there are more warnings")
}
