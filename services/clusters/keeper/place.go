package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/skerry-edge/skerry/internal/core/kubeobject"
)

// fieldManager owns the fields that a keeper applies.
const fieldManager = "skerry"

// refusal is an error that is about what was asked, and is for an operator to read. Any other says only that the cluster was out of reach.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// judged makes a refusal of any error but one that the next attempt is likely to be spared.
func judged(err error) error {
	_, unreached := errors.AsType[net.Error](err)
	if err == nil || unreached || errors.Is(err, context.Canceled) || apierrors.IsTooManyRequests(err) || apierrors.IsUnauthorized(err) {
		return err
	}
	return refusal{err}
}

// place is where one object is, or would be.
type place struct {
	ref      kubeobject.Ref
	resource dynamic.ResourceInterface
}

// get returns nil for one that is not there.
func (p *place) get(ctx context.Context) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	live, err := p.resource.Get(ctx, p.ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, judged(err)
}

// apply takes the fields that it has from whoever has changed them.
func (p *place) apply(ctx context.Context, object json.RawMessage) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	live, err := p.resource.Patch(ctx, p.ref.Name, types.ApplyPatchType, object, metav1.PatchOptions{
		FieldManager: fieldManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict,
	})
	return live, p.judged(err)
}

// delete takes with it what the object owns, such as a Job's Pods.
func (p *place) delete(ctx context.Context, live *unstructured.Unstructured) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := p.resource.Delete(ctx, p.ref.Name, metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return p.judged(err)
}

// release gives up the ownership of an object's fields, and leaves their values: what they were before is not known.
func (p *place) release(ctx context.Context, live *unstructured.Unstructured) error {
	at := slices.IndexFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == fieldManager })
	if at < 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	change := `{"op":"remove","path":"/metadata/managedFields/%[1]d"}`
	if len(live.GetManagedFields()) == 1 {
		change = `{"op":"replace","path":"/metadata/managedFields/%[1]d","value":{}}` // an empty list would be taken for no change
	}
	patch := fmt.Sprintf(`[{"op":"test","path":"/metadata/managedFields/%[1]d/manager","value":%[2]q},`+change+`]`, at, fieldManager)
	_, err := p.resource.Patch(ctx, p.ref.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{FieldManager: fieldManager})
	return p.judged(err)
}

// judged leaves out the words in which a Secret was refused, as a webhook may quote its values in any form.
func (p *place) judged(err error) error {
	if _, refused := errors.AsType[refusal](judged(err)); !refused || !p.ref.IsSecret() {
		return judged(err)
	}
	text := "it is refused"
	if refused, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := refused.ErrStatus
		text += fmt.Sprintf(" as %d %s", status.Code, http.StatusText(int(status.Code)))
		if details := status.Details; details != nil && apierrors.IsNotFound(err) && details.Kind == "namespaces" {
			return refuse("namespaces %q not found", p.ref.Namespace)
		} else if details != nil {
			for _, cause := range details.Causes {
				if field, _, _ := strings.Cut(cause.Field, "["); slices.Contains([]string{"type", "data", "metadata.name"}, field) {
					text += ", for its " + field
					break
				}
			}
		}
	}
	return refuse("%s; the cluster's own words are left out, as they may quote its values", text)
}
