package clusters_test

import (
	"bytes"
	"encoding/base64"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAFleetWithoutClustersElectsNoLeaderForThem(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	elected := func() bool {
		return slices.ContainsFunc(events(c, schemas.EventLeaderElected), func(e schemas.EventData) bool { return e.Actor == "clusters" })
	}
	c.Join("a/1")
	c.Put(propagation("early", "clusters: {}, objects: ["+configMap("early", "1")+"]"))
	c.Deploy("web", "replicas: 1")
	require.False(t, elected())
	require.Contains(t, awaitStates(t, c, "early", "").Message, "picks no cluster")

	c.Put(cluster("east", "", ""))
	await.True(t, "a leader is elected", func() (bool, string) { return elected(), "" })
	require.Empty(t, awaitStates(t, c, "early", "east=away").Message)
	c.Put(propagation("early", "clusters: {names: [east, wset]}, objects: ["+configMap("early", "1")+"]"))
	require.Contains(t, awaitStates(t, c, "early", "east=away").Message, "the cluster wset, which is not attached")
}

func TestEachClusterGetsTheExampleWithItsOwnOverrides(t *testing.T) {
	t.Parallel()
	east, west := two(t)
	c := servertest.Start(t, servertest.Defaults(t))
	c.Put(cluster("east", "tier: large", ""))
	c.Attach("east", east.Kubeconfig)
	c.Attach("staging", west.Kubeconfig)
	example, err := os.ReadFile("../../examples/clusters/propagation.yaml")
	require.NoError(t, err)
	c.Put(string(example))
	awaitStates(t, c, "shop", "east=applied staging=applied")

	const quota, role = "/api/v1/namespaces/shop/resourcequotas/limits", "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/roles/support"
	require.Contains(t, fetch(t, east, quota), `"pods":"200"`)
	require.Contains(t, fetch(t, west, quota), `"pods":"20"`)
	require.Contains(t, fetch(t, east, role), `"verbs":["get","list"]`)
	require.Contains(t, fetch(t, west, role), `"verbs":["get","list","delete"]`)

	c.Put(cluster("east", "", ""))
	awaitStates(t, c, "shop", "east=applied staging=applied")
	require.Contains(t, fetch(t, east, quota), `"pods":"20"`)
	require.Len(t, events(c, schemas.EventPropagationDelivered), 3, "a change for one cluster is no news of the other")

	remove(t, c, "propagations", "shop")
	awaitStates(t, c, "shop", "")
	require.Empty(t, fetch(t, east, quota)+fetch(t, west, role))
	require.Contains(t, fetch(t, east, "/api/v1/namespaces/shop"), `"phase":"Active"`)
	_, err = c.Propagation(t.Context(), "shop")
	servertest.Refused(t, err, "not found")
}

func TestAClusterThatWasAwayCatchesUpByAnotherAgent(t *testing.T) {
	t.Parallel()
	east, west := two(t)
	config := servertest.Defaults(t)
	config.SilentAfter, config.LostAfter = 600*time.Millisecond, time.Second
	c := servertest.Start(t, config)
	c.Attach("east", east.Kubeconfig)
	agent := c.Attach("west", west.Kubeconfig)
	c.Put(propagation("away", "clusters: {}, objects: ["+configMap("stays", "1")+", "+configMap("leaves", "1")+"]"))
	c.Put(propagation("whole", "clusters: {}, objects: ["+configMap("whole", "1")+"]"))
	awaitStates(t, c, "away", "east=applied west=applied")
	awaitStates(t, c, "whole", "east=applied west=applied")

	agent.Stop()
	c.AwaitCluster("west", "is lost", func(c schemas.Cluster) bool { return c.State == schemas.ClusterLost })
	require.Contains(t, warnings(t, c), "does not hear 1 attached cluster;")
	c.Put(propagation("away", "clusters: {}, objects: ["+configMap("stays", "2")+", "+configMap("between", "2")+"]"))
	awaitStates(t, c, "away", "east=applied west=away")
	c.Put(propagation("away", "clusters: {}, objects: ["+configMap("stays", "3")+"]"))
	remove(t, c, "propagations", "whole")
	require.True(t, awaitStates(t, c, "whole", "west=away").Deleted)
	require.Equal(t, "1", valueOf(t, west, "stays"))

	c.Attach("west", west.Kubeconfig)
	awaitStates(t, c, "away", "east=applied west=applied")
	awaitStates(t, c, "whole", "")
	require.Equal(t, "3", valueOf(t, west, "stays"))
	for _, gone := range []string{"leaves", "between", "whole"} {
		require.Empty(t, fetch(t, west, configMaps+gone)+fetch(t, east, configMaps+gone))
	}
	toWest := slices.DeleteFunc(events(c, schemas.EventPropagationDelivered), func(e schemas.EventData) bool { return e.Cluster != "west" || e.Name != "away" })
	require.Len(t, toWest, 2, "it goes straight to the newest version")
}

func TestTheLeastLoadedClusterIsChosenAndKeptUntilItMustGiveWay(t *testing.T) {
	t.Parallel()
	east, west := two(t)
	c := servertest.Start(t, servertest.Defaults(t))
	east.Apply(t, `{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "load", "namespace": "default"}}
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "load", "namespace": "default"}, "spec": {"nodeName": "node-1", "serviceAccountName": "load",
	"containers": [{"name": "a", "image": "a", "resources": {"requests": {"cpu": "3"}}}]}}`)
	c.Attach("east", east.Kubeconfig)
	c.Attach("west", west.Kubeconfig)
	for _, name := range []string{"east", "west"} {
		c.AwaitCluster(name, "is ready, with a load", func(c schemas.Cluster) bool { return c.State == schemas.ClusterReady && c.Load != nil })
	}
	c.Put(propagation("batch", "clusters: {}, leastLoaded: 1, objects: ["+configMap("batch", "1")+"]"))
	require.Contains(t, awaitStates(t, c, "batch", "west=applied").Clusters[0].Chosen, "0% CPU")
	require.Empty(t, fetch(t, east, configMaps+"batch"))

	c.Put(cluster("west", "", "unschedulable: true"))
	require.Contains(t, awaitStates(t, c, "batch", "east=applied").Clusters[0].Chosen, "75% CPU")
	awaitEvent(t, c, schemas.EventPropagationChosen, "leaves west, which is unschedulable")
	require.Empty(t, fetch(t, west, configMaps+"batch"))

	c.Put(cluster("west", "", ""))
	c.Put(propagation("batch", "clusters: {}, leastLoaded: 1, objects: ["+configMap("batch", "2")+"]"))
	awaitStates(t, c, "batch", "east=applied")
	require.Len(t, events(c, schemas.EventPropagationChosen), 2)
}

func TestASecretIsSentAndFollowedButKeptOutOfTheLog(t *testing.T) {
	t.Parallel()
	east, _ := two(t)
	c := servertest.Start(t, servertest.Defaults(t))
	c.Attach("east", east.Kubeconfig)
	c.Put(propagation("login", "clusters: {}, secrets: [{from: db, namespace: default, name: login}]"))
	require.Contains(t, awaitStates(t, c, "login", "east=failed").Clusters[0].Message, "the tenant default has no Secret db")

	const path = "/api/v1/namespaces/default/secrets/login"
	values := []string{"the first password", "the second password"}
	for _, value := range values {
		c.Put("apiVersion: skerry/v1\nkind: Secret\nmetadata: {name: db}\nspec: {stringData: {password: " + value + "}}")
		awaitStates(t, c, "login", "east=applied")
		require.Contains(t, fetch(t, east, path), base64.StdEncoding.EncodeToString([]byte(value)))
	}
	_, err := c.Delete(t.Context(), "secrets", schemas.DefaultTenant, "db")
	require.NoError(t, err)
	awaitStates(t, c, "login", "east=failed")
	require.NotEmpty(t, fetch(t, east, path), "what fails is left as it is")
	remove(t, c, "propagations", "login")
	awaitObject(t, east, path, false)

	c.Stop()
	require.NoError(t, filepath.WalkDir(c.Config.DataDir, func(name string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(name) // a folder has none
		for _, value := range values {
			require.False(t, bytes.Contains(data, []byte(value)) || bytes.Contains(data, []byte(base64.StdEncoding.EncodeToString([]byte(value)))), name)
		}
		return nil
	}))
}

func TestGrantsAreBoundWhereTheyCanBeAndUnboundAtOnce(t *testing.T) {
	t.Parallel()
	east, west := two(t)
	c := servertest.Start(t, servertest.Defaults(t))
	c.Attach("east", east.Kubeconfig)
	c.Attach("west", west.Kubeconfig)
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	awaitObject(t, west, rbac+"clusterrolebindings/skerry:role:admin:cluster-admin", true)
	grant := func(spec string) {
		c.Put("apiVersion: skerry/v1\nkind: ClusterGrant\nmetadata: {name: team}\nspec: {subjects: [{user: ana}], clusters: {names: [east]}, " + spec + "}")
	}
	binding := func(namespace, role string) string {
		return rbac + "namespaces/" + namespace + "/rolebindings/skerry:grant:team:" + role
	}

	grant("namespaces: [default, later], clusterRole: edit")
	awaitEvent(t, c, schemas.EventGrantFailing, `namespaces "later" not found`)
	require.Contains(t, fetch(t, east, binding("default", "edit")), `"name":"skerry:grant:team"`)
	require.Empty(t, fetch(t, east, "/api/v1/namespaces/later")+fetch(t, west, binding("default", "edit")))

	grant("namespaces: [default, later], clusterRole: view")
	awaitObject(t, east, binding("default", "edit"), false)
	east.Kubectl(t, "create", "namespace", "later")
	awaitEvent(t, c, schemas.EventGrantRecovered, "")
	require.NotEmpty(t, fetch(t, east, binding("later", "view")))

	grant("clusterRole: view")
	awaitObject(t, east, rbac+"clusterrolebindings/skerry:grant:team:view", true)
	awaitObject(t, east, binding("later", "view"), false)
	remove(t, c, "clustergrants", "team")
	awaitObject(t, east, rbac+"clusterrolebindings/skerry:grant:team:view", false)
}

func TestAfterARestoreAClusterIsLeftAsItIsUntilTheOperatorResumes(t *testing.T) {
	t.Parallel()
	_, west := two(t)
	c := servertest.Start(t, servertest.Defaults(t))
	agent := c.Attach("west", west.Kubeconfig)
	c.Put(propagation("older", "clusters: {}, objects: ["+configMap("older", "1")+"]"))
	awaitStates(t, c, "older", "west=applied")
	stream, err := c.Backup(t.Context(), false)
	require.NoError(t, err)
	backup, err := io.ReadAll(stream)
	require.NoError(t, err)
	require.NoError(t, stream.Close())
	c.Put(propagation("newer", "clusters: {}, objects: ["+configMap("newer", "1")+"]"))
	awaitStates(t, c, "newer", "west=applied")

	agent.Stop()
	_, err = c.Restore(t.Context(), bytes.NewReader(backup))
	require.NoError(t, err)
	await.True(t, "the log is restored", func() (bool, int) {
		all, _ := c.Propagations(t.Context())
		return len(all) == 1, len(all)
	})
	c.Attach("west", west.Kubeconfig)
	awaitEvent(t, c, schemas.EventClusterAhead, "skerry restore --resume")
	require.Contains(t, awaitStates(t, c, "older", "west=pending").Clusters[0].Message, "left as it is")
	require.Equal(t, "1", valueOf(t, west, "newer"))
	require.Contains(t, warnings(t, c), "older than the objects of 1 attached cluster,")

	_, err = c.Resume(t.Context())
	require.NoError(t, err)
	awaitObject(t, west, configMaps+"newer", false)
	awaitStates(t, c, "older", "west=applied")
	require.Equal(t, "1", valueOf(t, west, "older"))
	require.NotContains(t, warnings(t, c), "attached cluster")
}

func TestAnAgentThatOnlyTunnelsIsGivenNothing(t *testing.T) {
	t.Parallel()
	_, west := two(t)
	c := servertest.Start(t, servertest.Defaults(t))
	c.StartClusterAgent(server.ClusterAgent{Token: c.ClusterToken("west"), Name: "tunnel", Kubeconfig: west.Kubeconfig, TunnelOnly: true})
	c.Put(propagation("unkept", "clusters: {}, objects: ["+configMap("unkept", "1")+"]"))
	require.Contains(t, awaitStates(t, c, "unkept", "west=failed").Clusters[0].Message, "only tunnel")
	require.Empty(t, events(c, schemas.EventGrantFailing))

	c.Attach("west", west.Kubeconfig)
	awaitStates(t, c, "unkept", "west=applied")
}
