package clusters_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/schemas"
)

// two returns the clusters that the tests share. Each test has a centre of its own, and names of its own in them.
func two(t *testing.T) (east, west *kubetest.Cluster) {
	t.Helper()
	var starting sync.WaitGroup
	starting.Go(func() { east = kubetest.Shared(t, kubetest.Options{Name: "east" + kubetest.Round(t), Nodes: 1}) })
	starting.Go(func() { west = kubetest.Shared(t, kubetest.Options{Name: "west" + kubetest.Round(t), Nodes: 1}) })
	if starting.Wait(); east == nil || west == nil {
		t.SkipNow() // one has said why, and has failed the test if it should
	}
	return east, west
}

func propagation(name, spec string) string {
	return fmt.Sprintf("apiVersion: skerry/v1\nkind: Propagation\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

func configMap(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: default}, data: {value: %q}}", name, value)
}

const configMaps = "/api/v1/namespaces/default/configmaps/"

// fetch returns an object as compact JSON, or "" if there is none.
func fetch(t *testing.T, cluster *kubetest.Cluster, path string) string {
	t.Helper()
	response, err := cluster.HTTP.Get(cluster.URL + path + "?pretty=false")
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound {
		return ""
	}
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", body)
	return string(body)
}

func valueOf(t *testing.T, cluster *kubetest.Cluster, name string) string {
	t.Helper()
	var object struct{ Data map[string]string }
	_ = json.Unmarshal([]byte(fetch(t, cluster, configMaps+name)), &object) // one that is absent has no value
	return object.Data["value"]
}

func awaitObject(t *testing.T, cluster *kubetest.Cluster, path string, there bool) {
	t.Helper()
	await.True(t, fmt.Sprintf("that %s is there is %v", path, there), func() (bool, string) {
		object := fetch(t, cluster, path)
		return (object != "") == there, object
	})
}

// awaitStates waits until a Propagation's are as in "east=applied west=away".
func awaitStates(t *testing.T, c *servertest.Centre, name, want string) schemas.Propagation {
	t.Helper()
	return await.True(t, name+" is "+want, func() (bool, schemas.Propagation) {
		p, _ := c.Propagation(t.Context(), name)
		var states []string
		for _, d := range p.Clusters {
			states = append(states, d.Cluster+"="+string(d.State))
		}
		p.Manifest = nil
		return strings.Join(states, " ") == want, p
	})
}

func events(c *servertest.Centre, kind schemas.EventType) (data []schemas.EventData) {
	for _, event := range c.History(client.EventFilter{Type: string(kind)}) {
		data = append(data, event.Data)
	}
	return data
}

func awaitEvent(t *testing.T, c *servertest.Centre, kind schemas.EventType, says string) {
	t.Helper()
	await.True(t, fmt.Sprintf("%s says %q", kind, says), func() (bool, []schemas.EventData) {
		all := events(c, kind)
		return slices.ContainsFunc(all, func(e schemas.EventData) bool { return strings.Contains(e.Message, says) }), all
	})
}

func warnings(t *testing.T, c *servertest.Centre) string {
	t.Helper()
	status, err := c.Status(t.Context())
	require.NoError(t, err)
	return strings.Join(status.Warnings, "\n")
}

func remove(t *testing.T, c *servertest.Centre, plural, name string) {
	t.Helper()
	_, err := c.Delete(t.Context(), plural, "", name)
	require.NoError(t, err)
}

func cluster(name, labels, spec string) string {
	return fmt.Sprintf("apiVersion: skerry/v1\nkind: Cluster\nmetadata: {name: %s, labels: {%s}}\nspec: {%s}\n", name, labels, spec)
}
