package convert_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skerry-edge/skerry/internal/convert"
	"github.com/skerry-edge/skerry/schemas"
)

func attached(class string, annotations map[string]string) *networkingv1.Ingress {
	web := &networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: "web", Port: networkingv1.ServiceBackendPort{Name: "http"}}}
	return &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Name: "a.b", Annotations: annotations},
		Spec:       networkingv1.IngressSpec{IngressClassName: &class, DefaultBackend: web, Rules: []networkingv1.IngressRule{{Host: "web.test"}}},
	}
}

func TestTheAnnotationOfAnAttachedIngressOutranksItsClass(t *testing.T) {
	require.True(t, convert.Marked(attached("skerry", nil)))
	require.False(t, convert.Marked(attached("nginx", nil)))
	require.False(t, convert.Marked(attached("skerry", map[string]string{schemas.AnnotationGlobal: "false"})))

	given := attached("nginx-internal", map[string]string{schemas.AnnotationGlobal: "true", schemas.AnnotationIssuer: "acme", "nginx.ingress.kubernetes.io/ssl-redirect": "true"})
	require.True(t, convert.Marked(given))
	spec, err := convert.AttachedIngress(given)
	require.NoError(t, err)
	require.Equal(t, []schemas.Backend{{Service: "web", Port: "http"}}, spec.Backends)
	require.Equal(t, "acme", spec.TLS[0].Issuer)
	require.True(t, spec.HTTPSRedirect)

	given.Annotations[schemas.AnnotationIssuer] = "No Name"
	_, err = convert.AttachedIngress(given)
	require.ErrorContains(t, err, `metadata.annotations.skerry/issuer: "No Name" is not a valid name`)
}
