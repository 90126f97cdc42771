package kinds_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// admitHook takes fields, which override those of a sound spec.
func admitHook(fields string) (string, error) {
	spec := `{"url": "https://hooks.example.com/a", "secretRef": {"name": "k"}, ` + fields + "}"
	m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindWebhook, Metadata: schemas.Metadata{Name: "main"}, Spec: json.RawMessage(spec)})
	return string(m.Spec), err
}

func TestWebhooksOfEqualMeaningHaveOneForm(t *testing.T) {
	for _, alike := range [][]string{
		{`"types": []`, `"types": ["*", "task"]`, `"types": ["skerry.*"]`, `"scope": "tenant"`, `"apps": []`},
		{`"types": ["app.applied", "task"]`, `"types": ["task.*", "skerry.app.applied", "task"]`},
		{`"apps": ["a", "b"]`, `"apps": ["b", "a", "b"]`},
	} {
		want, _ := admitHook(alike[0])
		for _, fields := range append(alike, want[1:len(want)-1]) {
			if got, err := admitHook(fields); err != nil || got != want {
				t.Errorf("%s gives %s, not %s: %v", fields, got, want, err)
			}
		}
	}
}

func TestAWebhooksMistakesNameTheFieldAndTheRemedy(t *testing.T) {
	for fields, want := range map[string]string{
		`"url": ""`:                                    "spec.url: is required",
		`"url": "hooks.example.com"`:                   "write https://HOST/PATH",
		`"url": "ftp://hooks.example.com"`:             "write https://HOST/PATH",
		`"url": "https://hooks.example.com:70000"`:     "write https://HOST/PATH",
		`"url": "https://hooks.example.com/a b"`:       "is not a URL",
		`"url": "https://u:hunter2@hooks.example.com"`: "holds a user name or password",
		`"secretRef": {"name": ""}`:                    "spec.secretRef.name: is required",
		`"types": ["app", "job.done"]`:                 "job.failed, job.started, job.succeeded",
		`"types": ["tasks"]`:                           `spec.types[0]: "tasks" is not a type of event`,
		`"types": [""]`:                                "is not a type of event",
		`"apps": ["Web"]`:                              "spec.apps[0]",
		`"scope": "all"`:                               "use one of: tenant, fleet",
	} {
		if _, err := admitHook(fields); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v, want %q", fields, err, want)
		}
	}
}
