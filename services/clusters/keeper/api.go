package keeper

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skerry-edge/skerry/internal/core/kubeobject"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// requestTimeout is longer than an API server waits for a webhook, so that it is the server that says which one hangs.
	requestTimeout = 40 * time.Second
	// discoveryLife is how long an API's list of kinds is believed.
	discoveryLife = time.Minute
	// A new definition is waited for, and looked at so often meanwhile.
	definitionWait  = 3 * time.Second
	definitionEvery = 25 * time.Millisecond
)

// api finds where objects of any kind are served.
type api struct {
	client *kube.Client

	mu    sync.Mutex
	known map[schema.GroupVersion]discovered
}

type discovered struct {
	resources []metav1.APIResource
	at        time.Time
}

func newAPI(client *kube.Client) *api {
	return &api{client: client, known: map[schema.GroupVersion]discovered{}}
}

// resource is nil if the kind is not served in that version. That is never taken from memory.
func (a *api) resource(ctx context.Context, version schema.GroupVersion, kind string) (*metav1.APIResource, error) {
	in := func(resources []metav1.APIResource) *metav1.APIResource {
		if at := slices.IndexFunc(resources, func(r metav1.APIResource) bool { return r.Kind == kind && !strings.Contains(r.Name, "/") }); at >= 0 {
			return &resources[at]
		}
		return nil
	}
	a.mu.Lock()
	known := a.known[version]
	a.mu.Unlock()
	if resource := in(known.resources); resource != nil && time.Since(known.at) < discoveryLife {
		return resource, nil
	}
	path := "/api/" + url.PathEscape(version.Version)
	if version.Group != "" {
		path = "/apis/" + url.PathEscape(version.Group) + "/" + url.PathEscape(version.Version)
	}
	list, err := get[metav1.APIResourceList](ctx, a.client, path)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, judged(err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.known[version] = discovered{list.APIResources, time.Now()}
	return in(list.APIResources), nil
}

func get[T any](ctx context.Context, client *kube.Client, path string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return kube.Get[T](ctx, client, path)
}

// locate finds the place of an object that is to be applied.
func (a *api) locate(ctx context.Context, ref kubeobject.Ref, version string) (*place, error) {
	in := schema.GroupVersion{Group: ref.Group, Version: version}
	switch resource, err := a.resource(ctx, in, ref.Kind); {
	case err != nil:
		return nil, err
	case resource == nil:
		return nil, refuse("the cluster has no kind %s in %s; correct the apiVersion or the kind, or add its CustomResourceDefinition", ref.Kind, in)
	case resource.Namespaced && ref.Namespace == "":
		return nil, refuse("its kind is kept in namespaces; add metadata.namespace")
	case !resource.Namespaced && ref.Namespace != "":
		return nil, refuse("its kind is in no namespace; remove metadata.namespace")
	default:
		return &place{ref, a.client.Dynamic.Resource(in.WithResource(resource.Name)).Namespace(ref.Namespace)}, nil
	}
}

// find is for an object that is to go, by whichever version its kind is now served in. It is nil if there can be no such object.
func (a *api) find(ctx context.Context, ref kubeobject.Ref) (*place, error) {
	versions := []string{"v1"}
	if ref.Group != "" {
		group, err := get[metav1.APIGroup](ctx, a.client, "/apis/"+url.PathEscape(ref.Group))
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, judged(err)
		}
		versions = nil
		for _, served := range group.Versions {
			versions = append(versions, served.Version)
		}
	}
	for _, version := range versions {
		in := schema.GroupVersion{Group: ref.Group, Version: version}
		resource, err := a.resource(ctx, in, ref.Kind)
		if err != nil {
			return nil, err
		}
		if resource != nil && resource.Namespaced == (ref.Namespace != "") && slices.Contains(resource.Verbs, "get") {
			return &place{ref, a.client.Dynamic.Resource(in.WithResource(resource.Name)).Namespace(ref.Namespace)}, nil
		}
	}
	return nil, nil
}

// awaitDefinition gives a kind a moment to be served, so that an object of it can follow at once.
func (a *api) awaitDefinition(ctx context.Context, definition *unstructured.Unstructured) {
	if time.Since(definition.GetCreationTimestamp().Time) > time.Minute {
		return
	}
	group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions")
	ctx, cancel := context.WithTimeout(ctx, definitionWait)
	defer cancel()
	for _, item := range versions {
		version, _ := item.(kubeobject.Fields)
		for name, _ := version["name"].(string); version["served"] == true; {
			if resource, _ := a.resource(ctx, schema.GroupVersion{Group: group, Version: name}, kind); resource != nil || !wake.Sleep(ctx, definitionEvery) {
				break
			}
		}
	}
}
