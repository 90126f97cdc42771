package kinds_test

import (
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func admitValues(kind, spec string) (schemas.Manifest, error) {
	return kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind, Metadata: schemas.Metadata{Name: "db"}, Spec: []byte(spec)})
}

func TestValuesHaveOneForm(t *testing.T) {
	for _, c := range [][3]string{
		{"Secret", `{"type":"Opaque","data":{"a":"eA==","b":"eQ\n=="},"stringData":{"a":"z","c":""}}`, `{"data":{"a":"eg==","b":"eQ==","c":""}}`},
		{"Secret", `{"data":{}}`, `{}`},
		{"Secret", `{"type":"kubernetes.io/tls","stringData":{"tls.key":"\u0000"}}`, `{"type":"kubernetes.io/tls","data":{"tls.key":"AA=="}}`},
		{"ConfigMap", `{"data":{".env":"é"},"binaryData":{"b":"AA\r\n=="}}`, `{"data":{".env":"é"},"binaryData":{"b":"AA=="}}`},
	} {
		once, err := admitValues(c[0], c[1])
		twice, again := kinds.Admit(once)
		if err != nil || again != nil || string(once.Spec) != c[2] || string(twice.Spec) != c[2] {
			t.Errorf("%s became %s (%v) and then %s (%v), want %s", c[1], once.Spec, err, twice.Spec, again, c[2])
		}
	}
}

func TestBadValuesAreRefusedAndNeverQuoted(t *testing.T) {
	const registry = `{"type":"kubernetes.io/dockerconfigjson","stringData":`
	for _, c := range [][3]string{
		{"Secret", `{"data":{"a":"hunter2!"}}`, "spec.data.a: is not base64; encode it, or put it as it is in stringData"},
		{"Secret", `{"stringData":{"a/b":"hunter2"}}`, "spec.stringData.a/b: is not a valid key"},
		{"Secret", `{"stringData":{"..":"hunter2"}}`, "is not a valid key"},
		{"Secret", `{"stringData":{"":"hunter2"}}`, "is not a valid key"},
		{"Secret", `{"sealed":{"version":"1","box":"hunter2"}}`, "spec.sealed: is set by the centre only"},
		{"Secret", `{"type":"hunter2 !"}`, "spec.type: is not the name of a type"},
		{"Secret", `{"stringData":{"a":"` + strings.Repeat("hunter2", 40_000) + `"}}`, "the values come to 280000 bytes"},
		{"Secret", registry + `{"a":"hunter2"}}`, "needs the key .dockerconfigjson"},
		{"Secret", registry + `{".dockerconfigjson":"hunter2"}}`, "is not a Docker config.json"},
		{"Secret", registry + `{".dockerconfigjson":""}}`, "is not a Docker config.json"},
		{"Secret", registry + `{".dockerconfigjson":"{\"auths\":{\"r\":{\"auth\":\"hunter2\"}}}"}}`, "not USER:PASSWORD"},
		{"Secret", registry + `{".dockerconfigjson":"{\"auths\":{\"r\":{}},\"credsStore\":\"hunter2\"}"}}`, "has no credentials"},
		{"ConfigMap", `{"data":{"a":"hunter2"},"binaryData":{"a":"eA=="}}`, "spec.binaryData.a: is also in data"},
		{"ConfigMap", `{"data":{"a":"hunter2\u0000"}}`, "put the value in binaryData"},
		{"ConfigMap", `{"data":{".":"hunter2"}}`, "is not a valid key"},
	} {
		if _, err := admitValues(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80s: got %v, want %q and no value", c[1], err, c[2])
		}
	}
}
