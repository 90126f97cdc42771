package ingresses

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const tidyEvery = time.Minute

// setStatuses passes over what it cannot write, as traffic does not depend on that.
func (a *agent) setStatuses(ctx context.Context, statuses map[string]string) (struct{}, error) {
	ingresses := a.ingresses.All()
	for name, status := range statuses {
		if ingresses[name].asks != nil {
			a.annotate(ctx, name, &status)
		}
	}
	return struct{}{}, ctx.Err()
}

// keepTidy takes the status off the Ingresses that are no longer marked.
func (a *agent) keepTidy(ctx context.Context, changed wake.Signal) {
	for ; changed.Wait(ctx, tidyEvery); wake.Sleep(ctx, gather) {
		for name, found := range a.ingresses.All() {
			if found.asks == nil && found.status != "" {
				a.annotate(ctx, name, nil)
			}
		}
	}
}

// annotate takes nil to remove the status.
func (a *agent) annotate(ctx context.Context, key string, status *string) {
	namespace, name, _ := strings.Cut(key, "/")
	patch, _ := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {schemas.AnnotationStatus: status}}}) // strings always encode
	_, err := a.client.Dynamic.Resource(ingressResource).Namespace(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "skerry-ingresses"})
	if err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) {
		a.log.Warn("cannot write the status of an Ingress", "ingress", key, "cause", err)
	}
}
