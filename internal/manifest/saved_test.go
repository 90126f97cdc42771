package manifest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// saved has a text as editors and shells save it.
func saved(text string) map[string]string {
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		return encoded
	}
	return map[string]string{
		"a mark and CRLF":          "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":                   utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16LE with no mark":    utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE with no mark":    utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"no line end at the close": strings.TrimSuffix(text, "\n"),
	}
}

func TestWaysToWriteKubernetesObjectsReadAlike(t *testing.T) {
	const (
		a     = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "å\n\ud83d\ude00\n", "v": 1.10}}`
		b     = "{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {\"name\": \"b\"}\n}"
		plain = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  k: |\n    å\n    😀\n  v: '1.10'\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"
	)
	want, _, err := converted(plain)
	require.NoError(t, err)
	ways := saved(plain)
	ways["empty documents"] = "---\n# note\n---\n" + plain + "---\n...\n"
	ways["JSON, one after another"] = a + b + "\n"
	ways["JSON with ---"] = a + "\n---\n" + b
	ways["a List in a List"] = `{"apiVersion": "v1", "kind": "List", "items": [` + a + `, {"kind": "List", "items": [` + b + "]}]}"
	ways["a typed list"] = strings.ReplaceAll(`{"kind": "ConfigMapList", "apiVersion":"v1", "items": [`+a+","+b+"]}", `"apiVersion": "v1", "kind": "ConfigMap", `, "")
	ways["a merge"] = "- {<<: &kind {apiVersion: v1, kind: ConfigMap}, metadata: {name: a}, data: {k: \"å\\n😀\\n\", v: 1.10}}\n- {<<: *kind, metadata: {name: b}}"
	for name, text := range ways {
		got, warnings, err := converted(text)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
		require.Empty(t, warnings, name)
	}
	_, _, err = converted(a + "\n" + strings.Replace(b, "metadata", "metdata", 1))
	require.ErrorContains(t, err, "k.yaml:3: metdata: unknown field")
}

func TestAWholeNumberMayHaveAPoint(t *testing.T) {
	for _, text := range []string{head, deployment} {
		got, err := read(text + "  replicas: 2.0")
		require.NoError(t, err)
		require.Contains(t, string(got[0].Spec), `"replicas":2,`)
	}
}

func TestASyntaxErrorNamesItsVeryCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\n" + head:                        ":1: not valid YAML: this line is a Markdown fence",
		head + "  replicas:\u00a01\n  env: {}":    ":6: not valid YAML: this line has a no-break space",
		"{\n// a\n\"b\": 1}":                      ":2: not valid YAML: JSON has no comments",
		head + "  {{- if .Values.a }}\n  env: {}": ":6: not valid YAML: this is a template",
		"// a\n{\n\"b\": {\n\"c\": 1}}":           ":1: not valid YAML: JSON has no comments",
		head + "\tenv: {}":                        ":6: not valid YAML: this line is indented with a tab",
		head + "  \tenv: {}":                      ":6: not valid YAML: this line is indented with a tab",
		head + "  env:\n\tA: b":                   ":7: not valid YAML: this line is indented with a tab",
		head + "  args:\n  - |\n\ttext":           ":8: not valid YAML: this line is indented with a tab",
		head + "  args: [a\n  env:\n\t{}":         "not valid YAML: did not find",
		"{\n\t\"a\": 1\n\t\"b\": 2\n}":            "not valid YAML: did not find",
	} {
		_, err := read(text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestWaysToSaveAPolicyGiveOneVersion(t *testing.T) {
	const rego, data = "# Å\npackage skerry.placement\n\ndeny contains \"no\" if count(data.sites) == 0\n", "# Å\nsites: [a]\n"
	version := func(files []schemas.PolicyFile) string {
		compiled, err := policy.Compile(t.Context(), files)
		require.NoError(t, err)
		return compiled.Version()
	}
	want := version([]schemas.PolicyFile{{Name: "p.rego", Source: rego}, {Name: "d.yaml", Source: data}})
	require.Equal(t, want, version([]schemas.PolicyFile{{Name: "p.rego", Source: saved(rego)["a mark and CRLF"]}, {Name: "d.yaml", Source: data}}))
	for _, name := range []string{"a mark and CRLF", "UTF-16", "UTF-16BE with no mark"} {
		dir := t.TempDir()
		for file, text := range map[string]string{"p.rego": rego, "d.yaml": data, "app.yaml": "---\n---\n" + head} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(saved(text)[name]), 0o600))
		}
		files, err := manifest.ReadPolicy(dir)
		require.NoError(t, err)
		require.Equal(t, want, version(files), name)
	}
}
