package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/kubeobject"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/schemas"
)

// centre plays that part for one agent. Its fleet is named after the test, so that tests share a cluster and no inventory.
type centre struct {
	t       *testing.T
	cluster *kubetest.Cluster
	client  *kube.Client
	keeper  *Keeper
	url     string
	stop    func()
	held    schemas.Held
	last    bundle.Call
}

var quick = pace{idleAfter: time.Minute, driftEvery: 400 * time.Millisecond, firstRetry: 50 * time.Millisecond, lastRetry: 400 * time.Millisecond, metricsEvery: time.Minute}

func shared(t *testing.T) *kubetest.Cluster {
	t.Helper()
	return kubetest.Shared(t, kubetest.Options{Name: kubetest.Round(t), Controllers: true, Nodes: 2})
}

func start(t *testing.T) *centre {
	t.Helper()
	return startWith(t, shared(t).Kubeconfig, quick)
}

func startWith(t *testing.T, kubeconfig string, p pace) *centre {
	t.Helper()
	client, err := kube.Open(kubeconfig)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	mux := http.NewServeMux()
	k := Start(ctx, mux, client, "kept", slog.New(slog.DiscardHandler))
	k.pace = p
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return &centre{t: t, cluster: shared(t), client: client, keeper: k, url: server.URL, stop: cancel, held: schemas.Held{Log: "first"}}
}

// successor is another agent of the same cluster.
func (c *centre) successor() *centre {
	next := start(c.t)
	next.held = c.held
	return next
}

// owned is a bundle of objects in YAML.
func owned(t *testing.T, name string, objects ...string) bundle.Bundle {
	t.Helper()
	b := bundle.Bundle{Owner: name, Version: bundle.Digest(objects)}
	for _, text := range objects {
		var fields kubeobject.Fields
		require.NoError(t, yaml.Unmarshal([]byte(text), &fields))
		b.Objects = append(b.Objects, kubeobject.Encode(fields))
	}
	return b
}

func configMap(name, data string) string {
	namespace, name, qualified := strings.Cut(name, "/")
	if !qualified {
		namespace, name = "default", namespace
	}
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}, data: {%s}}", name, namespace, data)
}

func namespace(name, labels string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}", name, labels)
}

func (c *centre) post(call bundle.Call) (answer bundle.Answer) {
	c.t.Helper()
	body, err := json.Marshal(call)
	require.NoError(c.t, err)
	response, err := http.Post(c.url+bundle.CallPath, "application/json", bytes.NewReader(body))
	require.NoError(c.t, err)
	defer func() { _ = response.Body.Close() }()
	require.Equal(c.t, http.StatusOK, response.StatusCode)
	require.NoError(c.t, json.NewDecoder(response.Body).Decode(&answer))
	return answer
}

// call is the next, with every body.
func (c *centre) call(bundles ...bundle.Bundle) bundle.Call {
	c.held.Revision++
	call := bundle.Call{Fleet: c.t.Name(), Cluster: "east", Held: c.held, Versions: map[string]string{}, Bundles: bundles}
	for _, b := range bundles {
		call.Versions[b.Owner] = b.Version
	}
	call.Set = bundle.Digest(call.Versions)
	return call
}

// send returns once all have been tried, and every other owner is gone.
func (c *centre) send(bundles ...bundle.Bundle) map[string]bundle.Status {
	c.t.Helper()
	c.last = c.call(bundles...)
	require.NotNil(c.t, c.post(c.last).Report)
	return c.await("all is tried", func(r *bundle.Report) bool {
		for _, b := range bundles {
			if r.Bundles[b.Owner].Version != b.Version {
				return false
			}
		}
		return len(r.Bundles) == len(bundles)
	}).Bundles
}

// apply is a send in which nothing fails.
func (c *centre) apply(bundles ...bundle.Bundle) {
	c.t.Helper()
	for name, status := range c.send(bundles...) {
		require.Empty(c.t, status.Error, name)
	}
}

func (c *centre) await(what string, check func(*bundle.Report) bool) (report *bundle.Report) {
	c.t.Helper()
	await.True(c.t, what, func() (bool, string) {
		call := c.last
		call.Versions, call.Bundles = nil, nil
		answer := c.post(call)
		seen, _ := json.Marshal(answer)
		report = answer.Report
		return report != nil && check(report), string(seen)
	})
	return report
}

// get is nil for an object that is gone, or going.
func (c *centre) get(path string) *unstructured.Unstructured {
	c.t.Helper()
	fields, err := kube.Get[kubeobject.Fields](c.t.Context(), c.client, path)
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(c.t, err)
	if object := (&unstructured.Unstructured{Object: fields}); object.GetDeletionTimestamp() == nil {
		return object
	}
	return nil
}

const configMaps = "/api/v1/namespaces/default/configmaps/"

// data is that of a ConfigMap in the default namespace, or nil.
func (c *centre) data(name string) map[string]string {
	c.t.Helper()
	object := c.get(configMaps + name)
	if object == nil {
		return nil
	}
	data, _, _ := unstructured.NestedStringMap(object.Object, "data")
	return data
}

func (c *centre) awaitValue(name, key, want string) {
	c.t.Helper()
	await.True(c.t, name+" has "+want, func() (bool, map[string]string) {
		data := c.data(name)
		return data[key] == want, data
	})
}
