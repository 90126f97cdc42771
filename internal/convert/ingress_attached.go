package convert

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	classAnnotation  = "kubernetes.io/ingress.class"
	issuerAnnotation = "cert-manager.io/cluster-issuer"
)

// Marked reports whether an Ingress of an attached cluster asks to be served by the gateways. The annotation has the last word.
func Marked(given *networkingv1.Ingress) bool {
	if mark, has := given.Annotations[schemas.AnnotationGlobal]; has {
		return mark == "true"
	}
	return *cmp.Or(given.Spec.IngressClassName, new(given.Annotations[classAnnotation])) == schemas.IngressClass
}

// AttachedIngress is the Route that a marked Ingress would be by itself, with its backends as Services. The error is
// its first mistake, or the first thing whose loss would change safety. Its class plays no part, as the mark says more.
func AttachedIngress(given *networkingv1.Ingress) (*schemas.RouteSpec, error) {
	plain := networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Name: "ingress", Annotations: maps.Clone(given.Annotations)}, Spec: given.Spec}
	plain.Spec.IngressClassName = nil
	maps.DeleteFunc(plain.Annotations, func(key, _ string) bool { return key == classAnnotation || key == schemas.AnnotationStatus })
	if issuer := given.Annotations[schemas.AnnotationIssuer]; issuer != "" {
		if plain.Annotations[issuerAnnotation] = issuer; len(plain.Spec.TLS) == 0 {
			plain.Spec.TLS = []networkingv1.IngressTLS{{SecretName: "issued"}}
		}
	}
	encoded, _ := json.Marshal(plain) // it was decoded from JSON
	outcome := Objects([]Object{{Kind: "Ingress", Tenant: schemas.DefaultTenant, JSON: encoded}}, false)[0]
	if faults := slices.Concat(outcome.Refusals, outcome.Errors); len(faults) > 0 {
		if annotations := kinds.Path("metadata.annotations"); faults[0].Path == annotations.Field(issuerAnnotation) && given.Annotations[schemas.AnnotationIssuer] != "" {
			faults[0].Path = annotations.Field(schemas.AnnotationIssuer)
		}
		return nil, faults[:1]
	}
	if outcome.Manifest == nil {
		return nil, kinds.FieldErrors{{Path: "metadata.annotations", Problem: "make it a hook of Helm's", Remedy: "remove helm.sh/hook"}}
	}
	spec := &schemas.RouteSpec{}
	return spec, json.Unmarshal(outcome.Manifest.Spec, spec)
}
