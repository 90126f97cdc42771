package keeper

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/schemas"
)

func TestACustomResourceFollowsItsDefinitionWhichGoesOnlyByTheOwnersWord(t *testing.T) {
	t.Parallel()
	c := start(t)
	const definitionPath, buoyPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/buoys.example.com", "/apis/example.com/v1/namespaces/sea/buoys/"
	buoy := func(name string) string {
		return "{apiVersion: example.com/v1, kind: Buoy, metadata: {name: " + name + ", namespace: sea}, spec: {depth: 9007199254740993}}"
	}
	all := owned(t, "a", buoy("north"), namespace("sea", ""), `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: buoys.example.com},
		spec: {group: example.com, scope: Namespaced, names: {kind: Buoy, plural: buoys},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	applied := func(bundles ...bundle.Bundle) {
		c.send(bundles...)
		c.await("nothing fails", func(r *bundle.Report) bool { return r.Bundles["a"].Error+r.Bundles["b"].Error == "" })
	}
	applied(all)
	require.Equal(t, "9007199254740993", c.cluster.Kubectl(t, "get", "buoy", "north", "-n", "sea", "-o", "jsonpath={.spec.depth}"))
	c.apply()
	require.Nil(t, c.get(buoyPath+"north"))
	require.NotNil(t, c.get(definitionPath))
	require.NotNil(t, c.get("/api/v1/namespaces/sea"))

	all.MayDelete = []string{"CustomResourceDefinition", "Namespace"}
	other := owned(t, "b", buoy("south"))
	applied(all, other)
	c.apply(other)
	require.NotNil(t, c.get(definitionPath), "another owner has an object of the kind")
	require.NotNil(t, c.get("/api/v1/namespaces/sea"), "and in the namespace")
	require.NotNil(t, c.get(buoyPath+"south"))

	applied(all)
	c.apply()
	require.Nil(t, c.get(definitionPath))
	require.Nil(t, c.get("/api/v1/namespaces/sea"))
}

func TestDriftIsCorrectedAndOthersFieldsAreLeft(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.apply(owned(t, "a", configMap("drifts", "a: ours, b: ours"), configMap("vanishes", "a: ours")))
	c.cluster.Kubectl(t, "patch", "configmap", "drifts", "-p", `{"data": {"a": "theirs", "c": "theirs"}}`)
	c.cluster.Kubectl(t, "delete", "configmap", "vanishes", "--wait=false")
	c.awaitValue("drifts", "a", "ours")
	c.awaitValue("vanishes", "a", "ours")
	c.apply(owned(t, "a", configMap("drifts", "a: ours")))
	require.Equal(t, map[string]string{"a": "ours", "c": "theirs"}, c.data("drifts"))
	require.Nil(t, c.data("vanishes"))
}

func TestWhatItDidNotMakeIsReleasedAndNotDeleted(t *testing.T) {
	t.Parallel()
	slow := quick
	slow.driftEvery = usualPace.driftEvery * 10
	c := startWith(t, shared(t).Kubeconfig, slow)
	c.cluster.Apply(t, "---\n"+configMap("before", "own: theirs"))
	c.apply(owned(t, "a", configMap("before", "added: ours"), configMap("remade", "a: ours")))
	c.cluster.Kubectl(t, "delete", "configmap", "remade")
	c.cluster.Apply(t, "---\n"+configMap("remade", "a: theirs"))
	c.apply()
	require.Equal(t, map[string]string{"own": "theirs", "added": "ours"}, c.data("before"))
	require.Equal(t, map[string]string{"a": "theirs"}, c.data("remade"))
	for _, fields := range c.get(configMaps + "before").GetManagedFields() {
		require.NotEqual(t, fieldManager, fields.Manager)
	}
}

func TestOwnersShareAnObjectAndTheFirstKeepsWhatTheyDisagreeOn(t *testing.T) {
	t.Parallel()
	c := start(t)
	first, agrees := owned(t, "z", configMap("shared", "a: first")), owned(t, "m", configMap("shared", "a: first, b: more"))
	disagrees := owned(t, "a", configMap("shared", "a: second"), configMap("beside", "a: second"))
	c.apply(first)
	c.apply(first, agrees)
	settled := c.get(configMaps + "shared").GetResourceVersion()
	statuses := c.send(first, agrees, disagrees)
	require.Contains(t, statuses["a"].Error, "ConfigMap default/shared: m has it with another data.a")
	require.Empty(t, statuses["z"].Error+statuses["m"].Error)

	c.stop()
	c = c.successor()
	require.Equal(t, statuses, c.send(first, agrees, disagrees), "another agent judges alike")
	require.Equal(t, settled, c.get(configMaps+"shared").GetResourceVersion(), "nothing flaps")

	c.send(first, disagrees)
	c.awaitValue("shared", "b", "")
	uid := c.get(configMaps + "shared").GetUID()
	c.send(disagrees)
	c.awaitValue("shared", "a", "second")
	c.apply(owned(t, "heir", configMap("shared", "a: third")), owned(t, "a", configMap("beside", "a: second")))
	require.Equal(t, uid, c.get(configMaps+"shared").GetUID(), "it is handed over, and not made again")
	c.apply()
	require.Nil(t, c.data("shared"))
}

func TestABadObjectFailsItsOwnBundleWhichThenDeletesNothing(t *testing.T) {
	t.Parallel()
	c := start(t)
	good := owned(t, "good", namespace("common", "a: b"), configMap("good", "a: b"))
	c.apply(good, owned(t, "bad", configMap("former", "a: b")))
	for object, want := range map[string]string{
		configMap("invalid", "'a b': c"):     `data[a b]: Invalid value`,
		configMap("nowhere/lost", ""):        `namespaces "nowhere" not found`,
		namespace("common", "'not so': one"): `Invalid value: "not so"`,
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: slip, namespace: default}, dta: {}}": ".dta: field not declared",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: homeless}}":                          "add metadata.namespace",
		"{apiVersion: v1, kind: Namespace, metadata: {name: a, namespace: b}}":                   "remove metadata.namespace",
		"{apiVersion: example.org/v1, kind: Thing, metadata: {name: a}}":                         "has no kind Thing in example.org/v1",
		"{apiVersion: authentication.k8s.io/v1, kind: TokenReview, metadata: {name: a}}":         "TokenReview a: ",
	} {
		statuses := c.send(good, owned(t, "bad", object, configMap("sibling", "a: b")))
		require.Contains(t, statuses["bad"].Error, want)
		require.Empty(t, statuses["good"].Error)
	}
	require.NotNil(t, c.data("sibling"))
	require.NotNil(t, c.data("former"))
	require.Equal(t, "unknown", c.send(good, bundle.Bundle{Owner: "bad", Version: "withheld", Withheld: "unknown"})["bad"].Error)
	require.NotNil(t, c.data("former"))
	c.apply(good)
	require.Nil(t, c.data("former"))
	require.Nil(t, c.data("sibling"))
}

func TestAnAppsPodsNeverRunWithoutTheirNetworkPolicy(t *testing.T) {
	t.Parallel()
	c := start(t)
	app := func(port, version string) bundle.Bundle {
		b := owned(t, "app", `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: guarded, namespace: default},
			spec: {podSelector: {}, ingress: [{ports: [{port: `+port+`}]}]}}`,
			`{apiVersion: apps/v1, kind: Deployment, metadata: {name: guarded, namespace: default, labels: {version: `+version+`}}, spec: {replicas: 0,
			selector: {matchLabels: {app: guarded}}, template: {metadata: {labels: {app: guarded}}, spec: {containers: [{name: a, image: a}]}}}}`)
		b.Isolated = true
		return b
	}
	const path = "/apis/apps/v1/namespaces/default/deployments/guarded"
	require.Contains(t, c.send(app("not--valid", "a"))["app"].Error, "Deployment default/guarded: it waits for its NetworkPolicy")
	require.Nil(t, c.get(path))
	c.apply(app("http", "b"))
	require.Contains(t, c.send(app("not--valid", "c"))["app"].Error, "NetworkPolicy default/guarded: ")
	require.Equal(t, "c", c.get(path).GetLabels()["version"], "under the earlier policy, it can still be scaled and updated")
	c.apply()
}

func TestARefusalOfASecretQuotesNoValue(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.cluster.Apply(t, `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: loud}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets], resourceNames: [loud]}]},
  validations: [{expression: "false", messageExpression: "'not ' + object.data.password"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: loud}, spec: {policyName: loud, validationActions: [Deny]}}`)
	value := []byte("correct horse")
	secret := func(namespace, name, kind string) bundle.Bundle {
		s := bundle.Secret{Namespace: namespace, Name: name, Type: kind, Sealed: schemas.Sealed{Version: "1"}}
		return bundle.Bundle{Owner: name, Version: "1"}.With(s.Object(map[string][]byte{"password": value}))
	}
	c.send(secret("default", "loud", ""), secret("nowhere", "lost", ""), secret("default", "typed", "kubernetes.io/tls"))
	statuses := c.await("the policy refuses it", func(r *bundle.Report) bool { return r.Bundles["loud"].Error != "" }).Bundles
	require.Contains(t, statuses["loud"].Error, "Secret default/loud: it is refused as 422")
	require.NotContains(t, statuses["loud"].Error, base64.StdEncoding.EncodeToString(value))
	require.Contains(t, statuses["lost"].Error, `namespaces "nowhere" not found`)
	require.Contains(t, statuses["typed"].Error, "for its data")
}
