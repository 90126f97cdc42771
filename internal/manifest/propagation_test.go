package manifest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/kinds"
)

// propagationHead is followed by line 7.
const propagationHead = "apiVersion: skerry/v1\nkind: Propagation\nmetadata: {name: p}\nspec:\n  clusters: {}\n  objects:\n"

const (
	aThing  = "  - {apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {list: [1]}}\n"
	aSecret = "  - {apiVersion: v1, kind: Secret, metadata: {name: a, namespace: b}}\n"
)

func overriding(kind, patch string) string {
	return "  overrides:\n  - clusters: {}\n    target: {kind: " + kind + "}\n    " + patch + "\n"
}

func TestAPropagationsObjectsAreReadAsWritten(t *testing.T) {
	got, err := read(propagationHead + `  - apiVersion: example.com/v1
    kind: Thing
    metadata: {name: a, uid: x, resourceVersion: "4", creationTimestamp: null}
    status: {ready: true}
    spec:
      base: &base {mode: 0644, big: 9007199254740993, half: 0.5, day: 2026-01-02, word: no, is: true, "80": <b>}
      more: {<<: *base, half: ~, list: [], 443: ""}
` + overriding("Thing", "mergePatch: {spec: {base: null}}"))
	require.NoError(t, err)
	const base = `"80":"\u003cb\u003e","big":9007199254740993,"day":"2026-01-02","half":%s,"is":true,%s"mode":420,"word":"no"}`
	require.Equal(t, `{"clusters":{},"objects":[{"apiVersion":"example.com/v1","kind":"Thing","metadata":{"name":"a"},"spec":{"base":{`+fmt.Sprintf(base, "0.5", "")+
		`,"more":{"443":"",`+fmt.Sprintf(base, "null", `"list":[],`)+`}}],"overrides":[{"clusters":{},"target":{"kind":"Thing"},"mergePatch":{"spec":{"base":null}}}]}`, string(got[0].Spec))

	again, err := kinds.Admit(got[0])
	require.NoError(t, err)
	require.Equal(t, got[0], again)
	encoded, _ := json.MarshalIndent(got[0], "", " ")
	reread, err := read(string(encoded))
	require.NoError(t, err)
	require.Equal(t, got, reread)
}

func TestEachMistakeInAPropagationHasItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":               ":6: spec.objects: is empty",
		"  - web.yaml\n": ":7: spec.objects[0]: is not a Kubernetes object",
		"  -\n":          ":7: spec.objects[0]: is not a Kubernetes object",
		aThing + aThing:  ":8: spec.objects[1]: Thing a is also spec.objects[0]",
		"  - kind: Thing\n    metadata: {name: a}\n":                                                      ":7: spec.objects[0].apiVersion: is missing",
		"  - apiVersion: v1\n    kind: Pod\n    metadata:\n      generateName: a\n":                       ":9: spec.objects[0].metadata.name: is required",
		"  - apiVersion: v1\n    kind: Pod\n    metadata:\n      name: ../a\n":                            `:10: spec.objects[0].metadata.name: "../a" is not a valid name`,
		"  - apiVersion: v1\n    kind: Pod\n    metadata:\n      name: a\n      labels: {v: 1.0}\n":       ":11: spec.objects[0].metadata.labels.v: must be text",
		"  - {apiVersion: v1, kind: List, items: []}\n":                                                   ":7: spec.objects[0].kind: is a list",
		"  - {apiVersion: skerry/v1, kind: App, metadata: {name: a}}\n":                                   ":7: spec.objects[0].apiVersion: is Skerry's own",
		"  - {apiVersion: v1, kind: Pod, metadata: {name: a}, a: .inf}\n":                                 ":7: spec.objects[0].a: is a value that JSON cannot hold",
		"  - {apiVersion: v1, kind: Pod, metadata: {name: a}, a: \"\\0\"}\n":                              ":7: spec.objects[0]: holds a NUL",
		"  - kind: A\n    kind: B\n":                                                                      ":8: spec.objects[0].kind: is given twice",
		"  - &a {a: *a, b: *a}\n":                                                                         "is nested more than 100 deep",
		"  - {apiVersion: v1, kind: Pod, metadata: {name: a}, a: " + strings.Repeat("x", 600<<10) + "}\n": "split it into several, each within 512 KiB",
		strings.Repeat(aThing, 501):                                                                       "spec.objects: has 501 entries; use at most 500",
		aThing + "  leastLoaded: 0\n":                                                                     ":8: spec.leastLoaded: 0 is out of range",
		aThing + "  mayDelete: [namespaces]\n":                                                            ":8: spec.mayDelete[0]: ",
		aThing + "  secrets: [{from: db}]\n":                                                              ":8: spec.secrets[0].namespace: is required",
		aSecret + "  secrets: [{from: a, namespace: b}]\n":                                                ":8: spec.secrets[0]: Secret b/a is also spec.objects[0]",
		aThing + overriding("Thong", "mergePatch: {}"):                                                    ":10: spec.overrides[0].target: is none of spec.objects",
		aThing + overriding("Thing", ""):                                                                  ":9: spec.overrides[0]: is incomplete",
		aThing + overriding("Thing", "mergePatch: [a]"):                                                   ":11: spec.overrides[0].mergePatch: must be a mapping",
		aThing + overriding("Thing", "mergePatch: {metadata: {name: b}}"):                                 ":11: spec.overrides[0].mergePatch: does not fit Thing a: it changes",
		aThing + overriding("Thing", "jsonPatch: [{op: copy, path: /a}]"):                                 ":11: spec.overrides[0].jsonPatch[0].op: ",
		aThing + overriding("Thing", "jsonPatch: [{op: add, path: spec.a, value: 1}]"):                    "does not start with a slash",
		aThing + overriding("Thing", "jsonPatch:\n    - {op: replace, path: /spec/a, value: 1}"):          `:12: spec.overrides[0].jsonPatch[0].path: there is no place "/spec/a" in Thing a`,
		aThing + overriding("Thing", "jsonPatch: [{op: remove, path: /spec/list/1}]"):                     `there is no place "/spec/list/1"`,
	} {
		_, err := read(propagationHead + text)
		require.ErrorContains(t, err, want, "%.200s", text)
	}
}

func TestAPropagationNeitherKeepsNorQuotesASecretsValue(t *testing.T) {
	with := func(fields string) string { return strings.Replace(aSecret, "}}", "}, "+fields+"}", 1) }
	for _, text := range []string{
		with("stringData: {a: hunter2}"), with("data: hunter2"), with("stringdata: {a: hunter2}"), with("data: {a: !!binary hunter2}"),
		strings.Replace(with("data: {a: hunter2}"), "Secret", "secret", 1),
		"  - {apiVersion: v1, kind: SecretList, metadata: {name: a}, items: [{data: {a: hunter2}}]}\n",
		aSecret + overriding("Secret", "mergePatch: {stringData: {a: hunter2}}"),
		aSecret + overriding("Secret", "jsonPatch: [{op: add, path: /data, value: {a: hunter2}}, {op: remove, path: /data}]"),
	} {
		_, err := read(propagationHead + text)
		require.Error(t, err, text)
		require.NotContains(t, err.Error(), "hunter2")
	}
	got, err := read(propagationHead + "  - {apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, data: {}, metadata: {name: a, annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}}}\n")
	require.NoError(t, err)
	require.NotContains(t, string(got[0].Spec), "hunter2")
}
