package e2e

import (
	"fmt"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// Each server is killed in turn, and so also the one that leads the clusters.
func TestAClusterIsKeptWhicheverServerIsKilled(t *testing.T) {
	t.Parallel()
	testhost.Need(t)
	north := startPrivateCluster(t, "north", false)
	f, servers := startThree(t, "--postgres", "off")
	f.attach(north, "agent")
	propagate := func(value string) (uid string) {
		manifests := fmt.Sprintf("{apiVersion: skerry/v1, kind: Propagation, metadata: {name: motto}, spec: {clusters: {}, objects: "+
			"[{apiVersion: v1, kind: ConfigMap, metadata: {name: motto, namespace: default}, data: {value: %s}}]}}", value)
		f.put(manifests, "--wait", "--timeout", "90s")
		await.True(t, "the cluster has "+value, func() (bool, string) {
			got := north.Kubectl(t, "get", "configmap/motto", "--ignore-not-found", "-o", "jsonpath={.data.value}")
			return got == value, got
		})
		return north.Kubectl(t, "get", "configmap/motto", "-o", "jsonpath={.metadata.uid}")
	}
	first := propagate("first")
	for i, server := range servers {
		f.awaitAgents("north", 1, len(servers))
		heal := server.suffer("kill")
		if propagate(fmt.Sprint("without-", i)) != first {
			t.Errorf("without server %d, the object was made anew", i)
		}
		heal()
		f.awaitWhole()
	}
	f.neverSaw(schemas.EventClusterLost)
}
