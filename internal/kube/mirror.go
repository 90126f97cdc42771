package kube

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Mirror follows the objects of one kind, and keeps of each only a summary.
type Mirror[Summary any] struct{ informer cache.SharedIndexInformer }

// Mirrored says which objects, and who is told.
type Mirrored struct {
	Resource schema.GroupVersionResource
	// Labels is a selector.
	Labels string
	// Changed is called after each change, and once all have been listed. It must not block.
	Changed func()
	Log     *slog.Logger
}

type mirrored[Summary any] struct {
	metav1.ObjectMeta
	summary Summary
}

// NewMirror starts one, which lasts until ctx ends. An object that does not decode has the zero summary.
func NewMirror[Object, Summary any](ctx context.Context, c *Client, what Mirrored, summarise func(*Object) Summary) Mirror[Summary] {
	objects := c.Dynamic.Resource(what.Resource)
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = what.Labels
			return objects.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = what.Labels
			return objects.Watch(ctx, options)
		},
	}, &unstructured.Unstructured{}, 0, cache.Indexers{})
	// These fail only once it has started.
	_ = informer.SetTransform(func(given any) (any, error) {
		whole, ok := given.(*unstructured.Unstructured)
		if !ok {
			return given, nil // it has been here before
		}
		kept := &mirrored[Summary]{ObjectMeta: metav1.ObjectMeta{Namespace: whole.GetNamespace(), Name: whole.GetName(), ResourceVersion: whole.GetResourceVersion()}}
		if object := new(Object); runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, object) == nil {
			kept.summary = summarise(object)
		}
		return kept, nil
	})
	seldom := rate.Sometimes{Interval: 10 * time.Minute}
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, err error) {
		if ctx.Err() == nil {
			seldom.Do(func() { what.Log.Warn("cannot follow the cluster's "+what.Resource.Resource, "cause", err) })
		}
	})
	m := Mirror[Summary]{informer}
	go informer.RunWithContext(ctx)
	if what.Changed != nil {
		one := func(any) { what.Changed() }
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: one, DeleteFunc: one, UpdateFunc: func(_, _ any) { what.Changed() }}) // it fails once ctx has ended
		go func() {
			if cache.WaitForCacheSync(ctx.Done(), m.Listed) {
				what.Changed()
			}
		}()
	}
	return m
}

// Listed reports whether it has had all of them. Until then, one that is missing proves nothing.
func (m Mirror[Summary]) Listed() bool { return m.informer.HasSynced() }

// All is by NAMESPACE/NAME, or by the name alone.
func (m Mirror[Summary]) All() map[string]Summary {
	all := map[string]Summary{}
	for _, item := range m.informer.GetStore().List() {
		if kept, ok := item.(*mirrored[Summary]); ok {
			all[cache.NewObjectName(kept.Namespace, kept.Name).String()] = kept.summary
		}
	}
	return all
}
