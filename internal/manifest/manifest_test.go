package manifest_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// head ends on line 5, so the first line of a spec after it is line 6.
const head = "apiVersion: skerry/v1\nkind: App\nmetadata: {name: web}\nspec:\n  image: nginx\n"

func read(text string) ([]schemas.Manifest, error) {
	var set manifest.Set
	set.Read("app.yaml", strings.NewReader(text))
	return set.Manifests()
}

func TestAMistakeNamesItsFileLineFieldAndRemedy(t *testing.T) {
	for text, want := range map[string]string{
		head + "  replcas: 2": "app.yaml:6: spec.replcas: unknown field; did you mean replicas?",
		head + "  ports:\n    - name: http\n      colour: red":      "app.yaml:8: spec.ports[0].colour: unknown field; the fields here are name, containerPort",
		head + "  replicas: three":                                  `app.yaml:6: spec.replicas: must be a whole number, but is the text "three"; write`,
		head + "  replicas: 1.5":                                    "app.yaml:6: spec.replicas: must be a whole number, but is 1.5",
		head + "  replicas: 99999999999999999999":                   "app.yaml:6: spec.replicas: must be a whole number",
		head + "  replicas: -1":                                     "app.yaml:6: spec.replicas: -1 is out of range; use a number from 0 to 100000",
		head + "  replicas: 1\n  perSite: 1":                        "app.yaml:7: spec.perSite: cannot be set together with replicas",
		head + "  everyNode: maybe":                                 "app.yaml:6: spec.everyNode: must be true or false",
		head + "  command: nginx":                                   `app.yaml:6: spec.command: must be a list, but is the text "nginx"`,
		head + "  env: [A=1]":                                       "app.yaml:6: spec.env: must be a mapping, but is a list",
		head + "  env:\n    A:":                                     "app.yaml:7: spec.env.A: must be text, but is empty",
		head + "  env: {A: \"\\0\"}":                                "app.yaml:6: spec.env.A: holds a NUL character",
		head + "  env: {SKERRY_NODE: x}":                            "app.yaml:6: spec.env.SKERRY_NODE: is set by Skerry",
		head + "  resources:\n    memory: lots":                     `app.yaml:7: spec.resources.memory: "lots" is not a quantity; write an amount such as 256Mi`,
		head + "  resources: {memory: 512m}":                        "spec.resources.memory: 512m means millibytes; did you mean 512Mi?",
		head + "  resources: {cpu: 1e99}":                           "spec.resources.cpu: 1e99 is over the limit",
		head + "  ports: [{name: a}, {name: a}]":                    `app.yaml:6: spec.ports[1].name: "a" also names spec.ports[0]`,
		head + "  ports: [{hostPort: 65535, count: 2}]":             "spec.ports[0].count: 2 ports from 65535 run past 65535",
		head + "  image: again":                                     "app.yaml:6: spec.image: is given twice, first on line 5",
		head + "---\n" + head:                                       `app.yaml:9: metadata.name: duplicate App "web" in tenant default, first declared at app.yaml:3`,
		head + "\tenv: {}":                                          "not valid YAML",
		head + "  env: *nowhere":                                    "app.yaml:6: not valid YAML: unknown anchor",
		head + "  env: {A: \xff}":                                   "app.yaml:6: the byte 0xff is not text",
		head + "  env: &loop {<<: *loop}":                           "the manifest is too large",
		head + "  args: [" + strings.Repeat("x", 70<<10) + "]":      "keep it within 64 KiB",
		strings.Replace(head, "web", "Web_1", 1):                    `app.yaml:3: metadata.name: "Web_1" is not a valid name; use 1 to 63`,
		strings.Replace(head, "nginx", "[nginx]", 1):                "app.yaml:5: spec.image: must be text, but is a list",
		strings.Replace(head, "  image: nginx", "  replicas: 1", 1): "app.yaml:4: spec.image: an image is required",
		strings.Replace(head, "App", "Pod", 1):                      `app.yaml:2: kind: "Pod" is not known; use one of: App`,
		"just words":                                                `app.yaml:1: must be a mapping, but is the text "just words"`,
		"# nothing\n---\n":                                          "there are no manifests",
		strings.Repeat("#", manifest.MaxBytes+1):                    "more than 16 MiB",
	} {
		manifests, err := read(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || manifests != nil {
			t.Errorf("%.200q\n got: %v\nwant: %s", text, err, want)
		}
	}
}

func TestEveryMistakeIsToldAndTheGoodManifestsAreRefusedToo(t *testing.T) {
	manifests, err := read(strings.Replace(head, "web", "good", 1) + "---\n" + head + "  replicas: x\n  isps: [A]\n")
	if lines := strings.Split(fmt.Sprint(err), "\n"); manifests != nil || len(lines) != 2 || !strings.HasPrefix(lines[1], "app.yaml:13: spec.isps[0]") {
		t.Errorf("got %v and:\n%v", manifests, err)
	}
}

func TestWaysToWriteOneManifestReadAlike(t *testing.T) {
	plain := head + "  env: {PORT: '8080', VERSION: '1.10', SIGN: \"/😀\"}\n  resources: {cpu: 500m, memory: 256Mi}\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	asJSON := `{"apiVersion": "skerry/v1", "kind": "App", "metadata": {"name": "web", "namespace": "default"},
	"spec": {"image": "nginx", "replicas": 1, "env": {"PORT": "8080", "VERSION": "1.10", "SIGN": "\/\ud83d\ude00"}, "resources": {"cpu": 0.5, "memory": 268435456}}}`
	want, err := read(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"a byte order mark and CRLF": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":                     utf16,
		"bare numbers":               strings.ReplaceAll(plain, "'", ""),
		"empty documents":            "---\n# note\n---\n" + plain + "---\n",
		"a merge":                    strings.Replace(plain, "PORT: '8080'", "PORT: '8080', <<: {PORT: '1'}", 1),
		"JSON":                       asJSON,
		"a JSON array":               "[" + asJSON + "]",
	} {
		if got, err := read(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestATenantFillsInButNeverOverrides(t *testing.T) {
	set := manifest.Set{Tenant: "acme"}
	set.Read("a", strings.NewReader(head))
	if got, err := set.Manifests(); err != nil || got[0].Metadata.Namespace != "acme" {
		t.Fatalf("got %+v, %v", got, err)
	}
	set.Read("b", strings.NewReader(strings.Replace(head, "web", "web, namespace: other", 1)))
	if _, err := set.Manifests(); err == nil || !strings.HasPrefix(err.Error(), "b:3: metadata.namespace") {
		t.Errorf("got %v", err)
	}
}

func TestAFolderIsReadInDepthButNotItsHiddenFiles(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": head, "sub/b.YML": strings.Replace(head, "web", "db", 1), ".git/c.yaml": "x", "README.md": "x", "sub/p.rego": "p", "p_test.rego": "t",
	} {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var set manifest.Set
	set.ReadPath(dir)
	if got, err := set.Manifests(); err != nil || len(got) != 2 {
		t.Errorf("got %+v, %v", got, err)
	}
	if err := os.WriteFile(filepath.Join(dir, "data.json"), []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := manifest.ReadPolicy(dir); err != nil || !reflect.DeepEqual(got, []schemas.PolicyFile{{Name: "data.json", Source: "{}"}, {Name: "p_test.rego", Source: "t"}, {Name: "sub/p.rego", Source: "p"}}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestTheExamplesAreValid(t *testing.T) {
	var set manifest.Set
	files, _ := filepath.Glob("../../examples/*.yaml")
	for _, path := range append(files, "../../examples/affinity", "../../examples/access") {
		set.ReadPath(path)
	}
	if _, err := set.Manifests(); err != nil {
		t.Error(err)
	}
}

// What the command line admits it sends as JSON, and the centre must read that as the same.
func FuzzWhatIsAdmittedIsAdmittedAgainUnchanged(f *testing.F) {
	f.Add(head + "  ports: [{containerPort: 80}, {name: rtp, count: 30, protocol: udp}]\n  resources: {cpu: 1.5, bandwidth: 1G}")
	f.Add(head + `  env: &e {A: "<\u2028\x7f\x85\t\ufeff\uffff>"}` + "\n  nodeSelector: {}\n  perSite: 2")
	written, err := os.ReadFile("testdata/written.yaml")
	if err != nil {
		f.Fatal(err)
	}
	for document := range strings.SplitSeq(string(written), "---\n") {
		f.Add(document)
	}
	f.Add(deployment + inContainer + "resources: {limits: {cpu: 1}}" + service("ports: [{port: 80}]") + autoscaler("v1", "maxReplicas: 2") + budget("minAvailable: 1"))
	f.Add(`{"kind": "PodList", "apiVersion": "v1", "items": [{"metadata": {"name": "a"}, "spec": {"containers": [{"image": "a"}]}}]}{}`)
	f.Fuzz(func(t *testing.T, text string) {
		first, err := read(text)
		if err != nil || len(first) == 0 {
			return
		}
		encoded, _ := json.Marshal(first)
		var set manifest.Set
		set.Read("request", bytes.NewReader(encoded))
		if second, err := set.Manifests(); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%s came back as %s, %v", encoded, second, err)
		}
		if _, err := kinds.ResolveApp(first[0]); err != nil {
			t.Fatal(err)
		}
	})
}
