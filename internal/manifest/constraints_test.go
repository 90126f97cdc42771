package manifest_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

func readOne(text string) ([]schemas.Manifest, error) {
	var set manifest.Set
	set.Read("f", strings.NewReader(text))
	return set.Manifests()
}

func TestAMistakeInAConstraintOrAMetricLabelHasItsLineFieldAndRemedy(t *testing.T) {
	const (
		required = "requiredDuringSchedulingIgnoredDuringExecution"
		metric   = "apiVersion: skerry/v1\nkind: MetricLabel\nmetadata: {name: m}\nspec:\n  query: up\n"
	)
	node := func(expression string) string {
		return head + "  affinity: {nodeAffinity: {" + required + ": {nodeSelectorTerms: [{matchExpressions: [" + expression + "]}]}}}"
	}
	pod := func(term string) string {
		return head + "  affinity: {podAntiAffinity: {" + required + ": [" + term + "]}}"
	}
	for text, want := range map[string]string{
		node("{key: a, operator: in, values: [b]}"):     `operator: "in" is not an operator here; use one of: In NotIn`,
		node("{key: a, operator: In}"):                  "values: is required with In; list the values",
		node("{key: a, operator: Exists, values: [b]}"): "values: cannot be given with Exists",
		node("{key: a, operator: Lt, values: [0.5]}"):   "values: must be one whole number",
		pod("{labelSelector: {}}"):                      "topologyKey: is required; name a label",
		pod("{topologyKey: a, matchLabelKeys: [b]}"):    "matchLabelKeys: needs a labelSelector",
		pod("{topologyKey: a, labelSelector: {matchExpressions: [{key: a, operator: Gt, values: [1]}]}}"):                                         `"Gt" is not an operator here`,
		head + "  affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 101, podAffinityTerm: {topologyKey: a}}]}}": "weight: 101 is out of range",
		head + "  tolerations: [{value: a}]":                        "key: is required; name the taint's key",
		head + "  tolerations: [{key: a, tolerationSeconds: 5}]":    "tolerationSeconds: is only for the effect NoExecute",
		head + "  topologySpreadConstraints: [{topologyKey: a}]":    "maxSkew: 0 is out of range",
		head + "  resources: {nvidia.com/gpu: 0.5}":                 `["nvidia.com/gpu"]: 0.5 is not a whole number`,
		head + "  resources: {gpus: 1}":                             "extended resources such as nvidia.com/gpu",
		head + "  ports: [{name: a, hostIP: 127.0.0.1}]":            "hostIP: is only for a fixed port",
		head + "  preemptionPolicy: never":                          "use PreemptLowerPriority or Never",
		metric + "  url: prometheus:9090":                           "spec.url: \"prometheus:9090\" is not the URL of a server; write the address",
		metric + "  url: http://me:secret@prometheus":               "spec.url: holds a user name or password",
		metric + "  interval: 1d\n  url: http://p":                  `spec.interval: "1d" is not a time from 100ms to 24h`,
		metric + "  label: kubernetes.io/hostname\n  url: http://p": "spec.label: every node has the label",
	} {
		if _, err := readOne(text); err == nil || !strings.HasPrefix(err.Error(), "f:6: spec.") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s\n got: %v\nwant: %s", text, err, want)
		}
	}
}

// JSON on one line may take a short cut, and with a line end may not.
func TestTheShortCutForAdmittedJSONChangesNoOutcome(t *testing.T) {
	admitted, err := readOne(head + "  resources: {cpu: 1, nvidia.com/gpu: 1}\n  args: [a]")
	if err != nil {
		t.Fatal(err)
	}
	encoded, _ := json.Marshal(admitted[0])
	one := string(encoded)
	for _, objects := range []string{
		one, one + "," + one, strings.Replace(one, `"image"`, `"Image"`, 1), strings.Replace(one, `["a"]`, `[null]`, 1),
		strings.Replace(one, `"args"`, `"image":"x","args"`, 1), strings.Replace(one, `"name"`, `"title":"x","name"`, 1), strings.Replace(one, `"cpu":"1"`, `"cpu":"1000m"`, 1),
	} {
		short, shortErr := readOne("[" + objects + "]")
		if long, longErr := readOne("[" + objects + "]\n"); !reflect.DeepEqual(short, long) || !reflect.DeepEqual(shortErr, longErr) {
			t.Errorf("%s gives %+v, %v, and with a line end %+v, %v", objects, short, shortErr, long, longErr)
		}
	}
}
