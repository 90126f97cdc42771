package nodelabels

import (
	"context"
	"fmt"
	"maps"
	"net/url"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skerry-edge/skerry/internal/kube"
)

const (
	parallelWrites = 8
	// writeTries allows for a kubelet that changes its Node meanwhile.
	writeTries = 5
	pageNodes  = "250"
)

var nodeResource = schema.GroupVersionResource{Version: "v1", Resource: "nodes"}

// edit changes a Node's readings.
type edit func(node string, readings map[string]reading)

func (a *agent) wanted(name string, n *node, change edit) marks {
	readings := map[string]reading{}
	maps.Copy(readings, n.readings)
	change(name, readings)
	return n.marksFor(readings, a.metrics)
}

// write edits the Nodes for which that makes a difference. One that fails holds up no other.
func (a *agent) write(ctx context.Context, nodes map[string]node, change edit) error {
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for name, n := range nodes {
		if n.has(a.wanted(name, &n, change)) {
			continue
		}
		writes.Go(func() error {
			if err := a.writeNode(ctx, name, change); err != nil {
				return fmt.Errorf("label the Node %s: %w", name, err)
			}
			return nil
		})
	}
	return writes.Wait()
}

// writeNode decides again on the Node as it is now, and writes only to that version. So forcing takes nothing from anyone but the annotation.
func (a *agent) writeNode(ctx context.Context, name string, change edit) (err error) {
	for range writeTries {
		var fresh corev1.Node
		if fresh, err = kube.Get[corev1.Node](ctx, a.client, "/api/v1/nodes/"+url.PathEscape(name)); err == nil {
			n := summarise(&fresh)
			next := a.wanted(name, &n, change)
			if n.has(next) {
				return nil
			}
			_, err = a.client.Dynamic.Resource(nodeResource).Patch(ctx, name, types.ApplyPatchType, next.patch(name, n.uid, fresh.ResourceVersion),
				metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)})
		}
		if apierrors.IsNotFound(err) {
			return nil
		} else if !apierrors.IsConflict(err) {
			return err
		}
	}
	return err
}

// sweep is write for every Node that the API server has now, as the mirror may lack the latest labels, and there is no next round.
func (a *agent) sweep(ctx context.Context, change edit) error {
	nodes := map[string]node{}
	for query := (url.Values{"limit": {pageNodes}}); ; {
		page, err := kube.Get[corev1.NodeList](ctx, a.client, "/api/v1/nodes?"+query.Encode())
		if err != nil {
			return fmt.Errorf("list the Nodes: %w", err)
		}
		for i := range page.Items {
			nodes[page.Items[i].Name] = summarise(&page.Items[i])
		}
		if query.Set("continue", page.Continue); page.Continue == "" {
			return a.write(ctx, nodes, change)
		}
	}
}
