package policy_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/schemas"
)

func TestAdmissionSeesEveryContainerInEverySite(t *testing.T) {
	const (
		sidecar  = `"sidecars": [{"name": "s", "image": "bad", "securityContext": {"privileged": true, "capabilities": {"add": ["CHOWN", "BPF"]}}}]`
		override = `"volumes": [{"name": "v", "emptyDir": {}}], "volumeMounts": [{"name": "v"}], "overrides": [{"sites": ["a"], "env": {"A": "b"}},
			{"sites": ["b"], "image": "bad", "limits": {"cpu": "9"}, "volumes": [{"name": "v", "hostPath": {"path": "/etc"}}]}]`
	)
	for _, c := range [][3]string{
		{`input.app.registry != "good.example"`, `"sidecars": [{"name": "s", "image": "good.example/s"}]`, ""},
		{`input.app.registry != "good.example"`, sidecar, "no (for the container s)"},
		{`input.app.image == "bad"`, `"initContainers": [{"name": "i", "image": "bad"}]`, "no (for the container i)"},
		{`input.manifest.spec.image == "bad"`, sidecar, "no (for the container s)"},
		{`input.manifest.spec.image == "bad"`, override, "no (in the site b)"},
		{`input.app.registry != "good.example"`, override, "no (in the site b)"},
		{`input.app.images != ["good.example/a", "bad"]`, sidecar, ""},
		{`input.app.host == {"paths": [], "network": false, "capabilities": ["BPF"], "privileged": true}`, sidecar, "no"},
		{`"/etc" in input.app.host.paths`, override, "no (in the site b)"},
		{`input.app.limits.cpuMillis > 8000`, override, "no (in the site b)"},
	} {
		p := compile(t, files("package skerry.admission\ndeny contains \"no\" if "+c[0]))
		m := schemas.Manifest{Kind: schemas.KindApp, Spec: []byte(`{"image": "good.example/a", ` + c[1] + `}`)}
		require.Equal(t, c[2], p.Admit(t.Context(), m), c[0])
	}
}
