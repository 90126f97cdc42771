package kinds_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func gather(t *testing.T, m schemas.Manifest, objects ...schemas.Manifest) (kinds.Inputs, kinds.FieldErrors) {
	t.Helper()
	app, err := kinds.ResolveApp(m)
	require.NoError(t, err)
	catalog := kinds.Catalog{Find: func(ref kinds.ConfigRef) *schemas.Manifest {
		assert.Contains(t, kinds.Used(&app.Spec), ref)
		for _, object := range objects {
			if object.Kind == ref.Kind && object.Metadata.Name == ref.Name {
				return &object
			}
		}
		return nil
	}}
	return catalog.Gather(&app.Spec)
}

// resolved passes the inputs through JSON, as the log does.
func resolved(t *testing.T, spec string, objects ...schemas.Manifest) *kinds.App {
	t.Helper()
	m := web(t, spec)
	inputs, errs := gather(t, m, objects...)
	require.Empty(t, errs)
	var stored kinds.Inputs
	require.NoError(t, json.Unmarshal([]byte(asJSON(t, inputs)), &stored))
	app, err := kinds.Resolve(m, stored)
	require.NoError(t, err)
	return &app
}

func asJSON[T any](t *testing.T, value T) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func TestThePlainTemplateKeepsItsBytes(t *testing.T) {
	const plain = "env: {A: b}, resources: {cpu: '1', memory: 1Gi, disk: 1G, a/b: '2'}, ports: [{containerPort: 80}], "
	const want = `{"tenant":"default","app":"web","image":"x","env":{"A":"b"},"resources":{"cpuMillis":1000,"memoryBytes":1073741824,"diskBytes":1000000000},` +
		`"extended":{"a/b":2},"ports":[{"name":"tcp-80","containerPort":80,"protocol":"TCP"}],"whenDisconnected":"replace","stopGraceSeconds":10}`
	for _, more := range []string{
		"", "strategy: {type: Recreate}, minReadySeconds: 5, autoscale: {maxReplicas: 2, targetBandwidth: 1M}",
		"volumes: [{name: unused, local: {}}], envFrom: [{secretRef: {name: s, optional: true}}], overrides: [{sites: [a], image: y}]",
	} {
		assert.Equal(t, want, asJSON(t, resolved(t, plain+more).Template))
	}
}

func TestConfigBecomesVariablesAndFiles(t *testing.T) {
	config := admitted(t, schemas.KindConfigMap, "c", "data: {A: c, B: c, C: c, D: ''}")
	secret := written(t, schemas.KindSecret, "s", "sealed: {version: v1, keys: [B, C], box: eA==}")
	login := admitted(t, schemas.KindSecret, "r", `type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{"auths": {"a.example": {"auth": "dTpw"}}}'}`)
	got := resolved(t, `envFrom: [{configMapRef: {name: c}}, {secretRef: {name: s}}], env: {C: own}, imagePullSecrets: [{name: r}],
		envValueFrom: {E: {configMapKeyRef: {name: c, key: A}}, A: {secretKeyRef: {name: s, key: gone, optional: true}}},
		volumes: [{name: c, configMap: {name: c, items: [{key: A, path: etc/a, mode: 256}]}}, {name: s, secret: {secretName: s, defaultMode: 384}},
			{name: d, persistentVolumeClaim: {claimName: data, readOnly: true}}],
		volumeMounts: [{name: c, mountPath: /c}, {name: s, mountPath: /s}, {name: d, mountPath: /d}]`, config, secret, login).Template
	value := func(key string) *schemas.SecretValue {
		return &schemas.SecretValue{Secret: "s", Version: "v1", Key: key}
	}
	assert.Equal(t, map[string]string{"A": "c", "C": "own", "D": "", "E": "c"}, got.Env)
	assert.Equal(t, map[string]schemas.SecretValue{"B": *value("B")}, got.Setup.SecretEnv)
	assert.Equal(t, []schemas.SecretValue{{Secret: "r", Version: "planned", Key: schemas.KeyRegistry}}, got.PullSecrets)
	assert.Equal(t, []schemas.TaskVolume{
		{Name: "c", Kind: schemas.VolumeFiles, Files: []schemas.File{{Path: "etc/a", Mode: 0o400, Data: []byte("c")}}},
		{Name: "s", Kind: schemas.VolumeFiles, Files: []schemas.File{{Path: "B", Mode: 0o600, Secret: value("B")}, {Path: "C", Mode: 0o600, Secret: value("C")}}},
		{Name: "d", Kind: schemas.VolumeClaim, Source: "data"},
	}, got.Volumes)
	assert.True(t, got.Setup.Mounts[2].ReadOnly)

	inputs, _ := gather(t, web(t, "envValueFrom: {E: {configMapKeyRef: {name: c, key: A}}, F: {secretKeyRef: {name: s, key: B}}}"), config, secret)
	assert.JSONEq(t, `{"configMaps": {"c": {"A": "Yw=="}}, "secrets": {"s": {"version": "v1", "keys": ["B", "C"]}}}`, asJSON(t, inputs))
}

func TestGatherSaysWhatIsMissingOrUnfit(t *testing.T) {
	objects := []schemas.Manifest{
		admitted(t, schemas.KindConfigMap, "c", "binaryData: {bin: /w==}, data: {TASK: a, big: "+strings.Repeat("a", 200<<10)+"}"),
		admitted(t, schemas.KindSecret, "s", "stringData: {k: v}"),
	}
	for spec, want := range map[string]string{
		"overrides: [{sites: [a], envFrom: [{secretRef: {name: c}}]}]":              `spec.overrides[0].envFrom[0].secretRef: there is no Secret "c"`,
		"volumes: [{name: v, secret: {secretName: s, items: [{key: x, path: x}]}}]": `spec.volumes[0].secret: the Secret "s" has no key "x"`,
		"sidecars: [{name: a, image: x, envFrom: [{configMapRef: {name: c}}]}]":     `spec.sidecars[0].envFrom[0].configMapRef: the key "bin" of the ConfigMap "c" is not text`,
		"envValueFrom: {A: {configMapKeyRef: {name: c, key: big}}}":                 "is over the 128 KiB",
		"envFrom: [{configMapRef: {name: c}, prefix: SKERRY_}]":                     "would be SKERRY_TASK",
		"imagePullSecrets: [{name: s}]":                                             "is not of the type kubernetes.io/dockerconfigjson",
		"volumes: [{name: a, configMap: {name: c}}, {name: b, configMap: {name: c}}], " +
			"volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}]": "the limit is 512 KiB",
	} {
		_, errs := gather(t, web(t, spec), objects...)
		assert.ErrorContains(t, errs, want)
	}
}

func TestOverridesApplyInOrderAndOnlyWhereTheyChangeSomething(t *testing.T) {
	app := resolved(t, `perSite: 1, env: {A: base, B: base}, resources: {cpu: '1', memory: 1Gi}, overrides: [
		{sites: [a, b, c], image: y, env: {A: first}}, {sites: [c], resources: {cpu: '2'}, envValueFrom: {A: {secretKeyRef: {name: s, key: k}}}},
		{sites: [d], replicas: 0, env: {B: base}}]`, admitted(t, schemas.KindSecret, "s", "stringData: {k: v}"))
	assert.Equal(t, map[string]int{"d": 0}, app.PerSite)
	require.Len(t, app.Sites, 3)
	assert.Same(t, app.Sites["a"], app.Sites["b"])
	assert.Equal(t, map[string]string{"A": "base", "B": "base"}, app.Template.Env)
	assert.Equal(t, map[string]string{"A": "first", "B": "base"}, app.Sites["a"].Env)
	c := app.Sites["c"]
	assert.Equal(t, "y", c.Image)
	assert.Equal(t, map[string]string{"B": "base"}, c.Env)
	assert.Contains(t, c.Setup.SecretEnv, "A")
	assert.Equal(t, schemas.Resources{CPUMillis: 2000, MemoryBytes: 1 << 30}, c.Resources)
}

func TestWhatATaskReservesMayUseAndCountsFor(t *testing.T) {
	const sidecar = "sidecars: [{name: s, image: x, resources: {cpu: '2'}}], "
	for spec, want := range map[string][3]int64{
		"":                                {1, 1, 1},
		"limits: {cpu: '4'}":              {1, 4, 4},
		"limits: {}":                      {1, 0, 0},
		sidecar:                           {3, 1, 3},
		"sidecars: [{name: s, image: x}]": {1, 1, 0},
		sidecar + "initContainers: [{name: i, image: x, resources: {cpu: '5'}}]":                     {5, 1, 5},
		sidecar + "initContainers: [{name: i, image: x, resources: {cpu: '2'}, limits: {cpu: '9'}}]": {3, 1, 9},
	} {
		got := &resolved(t, "resources: {cpu: '1'}, "+spec).Template
		assert.Equal(t, want, [3]int64{got.Resources.CPUMillis / 1000, got.Main().Limits.CPUMillis / 1000, kinds.AmountsOf(got)[kinds.CPU] / 1000}, spec)
	}
	assert.Equal(t, 80, resolved(t, "hostNetwork: true, ports: [{containerPort: 80}]").Template.Ports[0].HostPort)
}

func TestAmount(t *testing.T) {
	assert.Equal(t, []int{3, 2, 2, 7, 0}, []int{
		kinds.Amount("25%", 10, true), kinds.Amount("25%", 10, false), kinds.Amount("25%", 8, true), kinds.Amount("7", 2, false), kinds.Amount("", 5, true),
	})
}

func TestAMirrorHasOneForm(t *testing.T) {
	got, err := kinds.CheckMirror(schemas.Mirror{Registry: "Index.Docker.io", Mirror: "Cache.example:5000/hub/"})
	require.NoError(t, err)
	assert.Equal(t, schemas.Mirror{Registry: "docker.io", Mirror: "cache.example:5000/hub"}, got)
	for _, bad := range [][2]string{{"", ""}, {"hub", ""}, {"ghcr.io/a", ""}, {"ghcr.io", "cache"}, {"ghcr.io", "https://a.example"}, {"ghcr.io", "ghcr.io"}, {"ghcr.io", "a.example/../b"}} {
		_, err := kinds.CheckMirror(schemas.Mirror{Registry: bad[0], Mirror: bad[1]})
		assert.Error(t, err, bad)
	}
}
