package keeper

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/kubeobject"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// inventoryVersion is the stored format of a head and a list.
	inventoryVersion = 1
	inventoryKey     = "inventory.json"
	// labelInventory is on the ConfigMap of each list, with the scope.
	labelInventory = "skerry/inventory"
)

var errTakenOver = errors.New("another agent has taken over, or the inventory was changed")

// head says which shift keeps the cluster, and the place in the log of the newest set that it has been given.
type head struct {
	Version int          `json:"v"`
	Keeper  string       `json:"keeper"`
	Held    schemas.Held `json:"held"`
}

// list has all that one owner may have in the cluster.
type list struct {
	Version   int      `json:"v"`
	Owner     string   `json:"owner"`
	MayDelete []string `json:"mayDelete,omitempty"`
	Objects   []entry  `json:"objects"`
	// revision is the resourceVersion of its ConfigMap, if it has one.
	revision string
}

// entry is one object. Digest is that of the content which the owner last had applied, if any.
type entry struct {
	kubeobject.Ref
	Digest string `json:"digest,omitempty"`
}

func (e entry) compare(other entry) int {
	return cmp.Or(cmp.Compare(rank(e.Ref), rank(other.Ref)), cmp.Compare(e.Group, other.Group), cmp.Compare(e.Kind, other.Kind),
		cmp.Compare(e.Namespace, other.Namespace), cmp.Compare(e.Name, other.Name))
}

// inventory is a ConfigMap with the head, and one with each list. Every write names the revision that it replaces.
type inventory struct {
	client     *kube.Client
	configMaps dynamic.ResourceInterface
	namespace  string
	// scope keeps apart the inventories of a cluster that is attached to two fleets, or under two names.
	scope, keeper string
	// held and revision are those of the head.
	held     schemas.Held
	revision string
}

func scopeOf(call *bundle.Call) string { return bundle.Digest([]string{call.Fleet, call.Cluster})[:12] }

func newInventory(client *kube.Client, namespace, scope string) *inventory {
	configMaps := client.Dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(namespace)
	return &inventory{client: client, configMaps: configMaps, namespace: namespace, scope: scope, keeper: rand.Text()}
}

func (v *inventory) headName() string { return "skerry-inventory-" + v.scope }

func decodeStored[T any](configMap *unstructured.Unstructured) (value T, _ error) {
	text, _, _ := unstructured.NestedString(configMap.Object, "data", inventoryKey)
	var format struct {
		Version int `json:"v"`
	}
	if json.Unmarshal([]byte(text), &format) == nil && format.Version > inventoryVersion {
		return value, refuse("the ConfigMap %s was written by a newer release; upgrade this agent", configMap.GetName())
	}
	if format.Version < 1 || json.Unmarshal([]byte(text), &value) != nil {
		return value, refuse("the ConfigMap %s is damaged; delete it, and by hand whatever should have been removed since", configMap.GetName())
	}
	return value, nil
}

func (v *inventory) readHead(ctx context.Context) (h head, revision string, err error) {
	stored, err := (&place{kubeobject.Ref{Name: v.headName()}, v.configMaps}).get(ctx)
	if stored == nil || err != nil {
		return h, "", err
	}
	h, err = decodeStored[head](stored)
	return h, stored.GetResourceVersion(), err
}

// read finds what the cluster holds.
func (v *inventory) read(ctx context.Context) error {
	h, revision, err := v.readHead(ctx)
	v.held, v.revision = h.Held, revision
	return err
}

// confirm says if this is no longer the keeper. It is safe for concurrent use.
func (v *inventory) confirm(ctx context.Context) error {
	h, _, err := v.readHead(ctx)
	if err == nil && h.Keeper != v.keeper {
		return errTakenOver
	}
	return err
}

// takeOver follows read, and returns the lists.
func (v *inventory) takeOver(ctx context.Context, held schemas.Held) (lists []list, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if v.revision == "" {
		if err := v.makeNamespace(ctx); err != nil {
			return nil, err
		}
	}
	if err := v.writeHead(ctx, held); err != nil {
		return nil, err
	}
	stored, err := v.configMaps.List(ctx, metav1.ListOptions{LabelSelector: labelInventory + "=" + v.scope})
	if err != nil {
		return nil, judged(err)
	}
	for i := range stored.Items {
		l, err := decodeStored[list](&stored.Items[i])
		if err != nil {
			return nil, err
		}
		l.revision = stored.Items[i].GetResourceVersion()
		lists = append(lists, l)
	}
	return lists, nil
}

// makeNamespace does nothing for an agent that may not read namespaces, as its own then exists, or the next write says so.
func (v *inventory) makeNamespace(ctx context.Context) error {
	namespaces := v.client.Dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	if _, err := namespaces.Get(ctx, v.namespace, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return nil
	}
	namespace := &unstructured.Unstructured{Object: kubeobject.Fields{"apiVersion": "v1", "kind": "Namespace", "metadata": kubeobject.Fields{"name": v.namespace}}}
	if _, err := namespaces.Create(ctx, namespace, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return judged(err)
	}
	return nil
}

// advance notes a newer set, before anything is done about it.
func (v *inventory) advance(ctx context.Context, held schemas.Held) error {
	if held == v.held {
		return nil
	}
	return v.writeHead(ctx, held)
}

func (v *inventory) writeHead(ctx context.Context, held schemas.Held) error {
	text, _ := json.Marshal(head{Version: inventoryVersion, Keeper: v.keeper, Held: held}) // text and numbers always encode
	revision, err := v.write(ctx, v.headName(), nil, v.revision, text)
	if err == nil {
		v.held, v.revision = held, revision
	}
	return err
}

// store writes a list, or deletes an empty one. It is safe for concurrent use with other lists.
func (v *inventory) store(ctx context.Context, l *list) (err error) {
	name := v.headName() + "-" + bundle.Digest(l.Owner)
	if l.Version = inventoryVersion; len(l.Objects) > 0 {
		text, _ := json.Marshal(l) // text always encodes
		l.revision, err = v.write(ctx, name, map[string]string{labelInventory: v.scope}, l.revision, text)
		return err
	}
	if l.revision == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = v.configMaps.Delete(ctx, name, *metav1.NewRVDeletionPrecondition(l.revision))
	l.revision = ""
	return fenced(err)
}

func (v *inventory) write(ctx context.Context, name string, labels map[string]string, revision string, text []byte) (_ string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	configMap := &unstructured.Unstructured{Object: kubeobject.Fields{"apiVersion": "v1", "kind": "ConfigMap", "data": kubeobject.Fields{inventoryKey: string(text)}}}
	configMap.SetName(name)
	configMap.SetLabels(labels)
	if configMap.SetResourceVersion(revision); revision == "" {
		configMap, err = v.configMaps.Create(ctx, configMap, metav1.CreateOptions{})
	} else {
		configMap, err = v.configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	}
	if err != nil {
		return "", fenced(err)
	}
	return configMap.GetResourceVersion(), nil
}

func fenced(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return errTakenOver
	}
	return judged(err)
}
