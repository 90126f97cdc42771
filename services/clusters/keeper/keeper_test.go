package keeper

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestASetComesIntoForceOnlyWholeAndInOrder(t *testing.T) {
	t.Parallel()
	c := start(t)
	one, two := owned(t, "one", configMap("one", "a: b")), owned(t, "two", configMap("two", "a: b"))
	stale := c.call()
	c.apply(one)

	next := c.call(two)
	next.Bundles = nil
	require.Equal(t, []string{"two"}, c.post(next).Lacks)
	next.Versions = nil
	require.True(t, c.post(next).Unknown)
	holds := &c.last.Held
	require.Equal(t, holds, c.post(stale).Ahead)

	c.stop()
	c = c.successor()
	require.True(t, c.post(next).Unknown, "a call that names no set starts nothing")
	require.Equal(t, holds, c.post(stale).Ahead, "the order outlasts the agent")
	restored := stale
	restored.Log, restored.Revision = "second", 1000
	require.Equal(t, holds, c.post(restored).Ahead)
	require.Nil(t, c.keeper.working())
	require.NotNil(t, c.data("one"))

	restored.Supersedes = []string{"first"}
	require.NotNil(t, c.post(restored).Report)
	c.awaitValue("one", "a", "")
	require.NotNil(t, c.post(c.call(one)).Ahead)
}

func TestAnAgentStandsDownOnceAnotherTakesOver(t *testing.T) {
	t.Parallel()
	old := start(t)
	old.apply(owned(t, "a", configMap("contested", "by: old")))
	next := old.successor()
	next.apply(owned(t, "a", configMap("contested", "by: next")))
	await.True(t, "the first stands down", func() (bool, string) { return old.keeper.working() == nil, "" })
	require.Nil(t, old.keeper.Load())
	next.awaitValue("contested", "by", "next")
	require.NotNil(t, next.keeper.working())
}

func TestAnAgentThatIsNotCalledOnStopsAndDeletesNothing(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.apply(owned(t, "a", configMap("uncalled", "a: b")))
	c.await("it has the load", func(r *bundle.Report) bool { return r.Load != nil })
	require.NotNil(t, c.keeper.Load())
	c.keeper.working().idle.Reset(0)
	await.True(t, "it is idle", func() (bool, string) { return c.keeper.shift.Load() == nil, "" })
	require.Nil(t, c.keeper.Load())
	require.NotNil(t, c.data("uncalled"))
}

func TestACallWaitsForNews(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.send(owned(t, "a", configMap("soon/waits", "a: b")))
	call := c.last
	call.Versions, call.Bundles = nil, nil
	call.Seen = c.post(call).Seen
	making := c.cluster.Command("create", "namespace", "soon")
	require.NoError(t, making.Start())
	for {
		answer := c.post(call)
		// The load is other tests' too, and may change first.
		if answer.Report.Bundles != nil {
			require.NotEqual(t, call.Seen.Bundles, answer.Seen.Bundles)
			require.Empty(t, answer.Report.Bundles["a"].Error)
			break
		}
		require.NotEqual(t, call.Seen.Load, answer.Seen.Load, "it answered with no news")
		call.Seen = answer.Seen
	}
	require.NoError(t, making.Wait())
}

func TestAnInventoryThatCannotBeKeptIsSaidSo(t *testing.T) {
	t.Parallel()
	cluster := shared(t)
	cluster.Kubectl(t, "create", "serviceaccount", "powerless")
	c := startWith(t, cluster.AccountKubeconfig(t, "default", "powerless"), quick)
	require.Contains(t, c.post(c.call()).Trouble, "is forbidden")

	cluster.Apply(t, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: inventory}, rules: [{apiGroups: [""], resources: [configmaps, namespaces], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: inventory},
  roleRef: {kind: ClusterRole, name: inventory}, subjects: [{kind: ServiceAccount, namespace: default, name: powerless}]}`)
	await.True(t, "it may keep one", func() (bool, bundle.Answer) {
		answer := c.post(c.call())
		return answer.Report != nil, answer
	})
	require.Contains(t, c.send(owned(t, "a", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: default}}"))["a"].Error, "is forbidden")
	c.apply() // what it could never make is no longer waited for
	c.stop()
	cluster.Kubectl(t, "patch", "configmap", "-n", "kept", "skerry-inventory-"+scopeOf(&c.last), "-p", `{"data": {"inventory.json": "{\"v\": 2}"}}`)
	c = c.successor()
	require.Contains(t, c.post(c.call()).Trouble, "written by a newer release")

	response, err := http.Post(c.url+bundle.CallPath, "application/json", strings.NewReader(`{"versions": {}}`))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusBadRequest, response.StatusCode)
}

func TestDeploymentsAndTheLoadAreReported(t *testing.T) {
	t.Parallel()
	slow := quick
	slow.driftEvery = time.Hour // so that all is learnt by watching
	c := startWith(t, shared(t).Kubeconfig, slow)
	deployment := func(name, image string, replicas int, cpu string) bundle.Bundle {
		return owned(t, name, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: default}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
			template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: a, image: %[3]s, resources: {requests: {cpu: %[4]q}}}]}}}}`, name, replicas, image, cpu))
	}
	c.apply(deployment("large", "web", 3, "3"), deployment("broken", "absent", 1, "0"))
	report := c.await("each has settled", func(r *bundle.Report) bool {
		large, broken := r.Bundles["large"].Deployments[0], r.Bundles["broken"].Deployments[0]
		return large.Ready == 2 && large.Updated == 3 && large.Unschedulable == 1 && strings.Contains(large.Trouble, "Insufficient cpu") &&
			broken.Trouble != "" && r.Load != nil && r.Load.Pods == 3
	})
	require.True(t, report.Bundles["large"].Deployments[0].Observed)
	require.Zero(t, report.Bundles["broken"].Deployments[0].Unschedulable)
	require.Equal(t, 2, report.Load.Nodes)
	require.Equal(t, schemas.Resources{CPUMillis: 6000}, report.Load.Requested)
	require.Equal(t, 75, report.Load.CPUPercent)
	require.False(t, report.Load.Measured)

	c.apply()
	c.await("the Pods are gone with them", func(r *bundle.Report) bool { return r.Load.Pods == 0 })
}
