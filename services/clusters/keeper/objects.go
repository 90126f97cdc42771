package keeper

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skerry-edge/skerry/internal/core/kubeobject"
)

// annotationCreator is on each object that a keeper has made, with the scope of its inventory. It is on the object
// itself, so that one which somebody else has since made under the same name is not taken for it.
const annotationCreator = "skerry/created-by"

// apply brings one object to what its owners want.
func (s *shift) apply(o *owner, w *wants, wanted *object, result *outcome) error {
	defer s.claim(wanted.Ref)()
	s.mu.Lock()
	fields, err := s.owners.content(o, wanted)
	if o.wants != w {
		err = errSuperseded
	} else if o.exposes(w, wanted) {
		err = refuse("it waits for its NetworkPolicy")
	}
	s.mu.Unlock()
	if err != nil || fields == nil {
		return err
	}
	place, err := s.api.locate(s.ctx, wanted.Ref, wanted.version)
	if err != nil {
		return err
	}
	live, err := place.get(s.ctx)
	if err != nil {
		return err
	}
	if live != nil && live.GetDeletionTimestamp() != nil {
		return refuse("it is being deleted, and is made again once it is gone")
	}
	metadata, _ := fields["metadata"].(kubeobject.Fields)
	annotations, _ := metadata["annotations"].(kubeobject.Fields)
	if delete(annotations, annotationCreator); live == nil || s.created(live) {
		if annotations == nil {
			annotations = kubeobject.Fields{}
		}
		metadata["annotations"], annotations[annotationCreator] = annotations, s.inventory.scope
	}
	applied, err := place.apply(s.ctx, kubeobject.Encode(fields))
	if err == nil {
		live = applied
	}
	// One that is refused may still run as it was.
	if wanted.IsDeployment() && live != nil {
		result.deployments = append(result.deployments, deploymentFrom(live))
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	o.listed[wanted.Ref] = entry{Ref: wanted.Ref, Digest: wanted.digest}
	s.mu.Unlock()
	if wanted.IsDefinition() {
		s.api.awaitDefinition(s.ctx, live)
	}
	return nil
}

func (s *shift) created(live metav1.Object) bool {
	return live.GetAnnotations()[annotationCreator] == s.inventory.scope
}

// prune strikes an object off an owner's list, once it is deleted, released or on the list of another.
func (s *shift) prune(o *owner, w *wants, left entry) error {
	defer s.claim(left.Ref)()
	s.mu.Lock()
	superseded, shared, handedOver := o.wants != w, false, false
	for other := range s.owners.claims[left.Ref] {
		shared, handedOver = true, handedOver || slices.ContainsFunc(other.stored.Objects, func(e entry) bool { return e.Ref == left.Ref })
	}
	mayDelete := o.stored.MayDelete
	s.mu.Unlock()
	switch {
	case superseded || shared && !handedOver:
		return errSuperseded
	case !shared:
		if err := s.remove(left, mayDelete); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(o.listed, left.Ref)
	return nil
}

// remove deletes an object if it may, and otherwise leaves it as it stands.
func (s *shift) remove(left entry, mayDelete []string) error {
	place, err := s.api.find(s.ctx, left.Ref)
	if err != nil || place == nil {
		return err
	}
	live, err := place.get(s.ctx)
	if left.Digest == "" && apierrors.IsForbidden(err) {
		return nil // it is read before it is made, so this one never was
	}
	if err != nil || live == nil || live.GetDeletionTimestamp() != nil {
		return err
	}
	if !s.created(live) || (left.IsNamespace() || left.IsDefinition()) && (!slices.Contains(mayDelete, left.Kind) || s.holdsWanted(left.Ref, live)) {
		return place.release(s.ctx, live)
	}
	return place.delete(s.ctx, live)
}

func (s *shift) holdsWanted(ref kubeobject.Ref, live *unstructured.Unstructured) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ref.IsNamespace() {
		return ref.Name == s.namespace || s.owners.holdsWanted(ref.Name, "", "")
	}
	group, _, _ := unstructured.NestedString(live.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(live.Object, "spec", "names", "kind")
	return s.owners.holdsWanted("", group, kind)
}
