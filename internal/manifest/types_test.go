package manifest_test

import (
	"strings"
	"testing"
)

const secretHead = "apiVersion: skerry/v1\nkind: Secret\nmetadata: {name: db}\nspec:\n"

func TestNumbersModesAndEmptySourcesAreReadAsMeant(t *testing.T) {
	modes := func(mode string) string {
		return "  volumes: [{name: a, configMap: {name: a, defaultMode: " + mode + "}}]\n  volumeMounts: [{name: a, mountPath: /a}]"
	}
	for text, want := range map[string]string{
		modes("0640"):  `"defaultMode":416`,
		modes("0o640"): `"defaultMode":416`,
		modes("416"):   `"defaultMode":416`,
		"  strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 10%}}":                    `{"maxSurge":2,"maxUnavailable":"10%"}`,
		"  securityContext: {runAsUser: 2147483647}":                                         `"runAsUser":2147483647`,
		"  volumes: [{name: a, local: {}}]\n  volumeMounts: [{name: a, mountPath: /a}]":      `"local":{}`,
		"  volumes:\n  - name: a\n    emptyDir:\n  volumeMounts: [{name: a, mountPath: /a}]": `"emptyDir":{}`,
	} {
		if got, err := read(head + text); err != nil || !strings.Contains(string(got[0].Spec), want) {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func TestNoErrorShowsASecretsValue(t *testing.T) {
	for _, spec := range []string{
		"  stringData: hunter2", "  stringData: {a: x,hunter2}", "  stringData: {a: !hunter2 x}", "  stringData: {a:hunter2}", "  stringData:\n    a: *hunter2", "  stringData: {a: [hunter2]}",
	} {
		if _, err := read(secretHead + spec); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}

func TestAComposeFileIsCalledOne(t *testing.T) {
	if _, err := read("services:\n  web: {image: nginx}"); err == nil || !strings.HasPrefix(err.Error(), "app.yaml:1: services: this is a Compose file") {
		t.Errorf("got %v", err)
	}
}
