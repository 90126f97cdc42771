package api_test

import (
	"testing"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestManifestsAreOnlyForThoseWhoMayChangeThem(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Put("{apiVersion: skerry/v1, kind: Secret, metadata: {name: keys, namespace: acme}, spec: {stringData: {password: hunter2}}}")
	keys := schemas.ObjectRef{Kind: schemas.KindSecret, Tenant: "acme", Name: "keys"}
	acme := c.As(schemas.RoleDeployer, "acme")

	found, err := acme.Manifests(t.Context(), []schemas.ObjectRef{keys, keys, {Kind: schemas.KindApp, Tenant: "acme", Name: "absent"}}, false)
	if err != nil || len(found) != 1 || string(found[0].Spec) != `{"sealed":{"version":"","keys":["password"]}}` {
		t.Errorf("got %s, %v; want the Secret once, with only its keys", found, err)
	}
	_, err = c.As(schemas.RoleViewer, "acme").Manifests(t.Context(), []schemas.ObjectRef{keys}, false)
	servertest.Refused(t, err, "forbidden")
	_, err = c.As(schemas.RoleDeployer, "rival").Manifests(t.Context(), []schemas.ObjectRef{keys}, true)
	servertest.Refused(t, err, "forbidden")
	_, err = acme.Manifests(t.Context(), []schemas.ObjectRef{{Kind: schemas.KindIdentityProvider, Name: "any"}}, false)
	servertest.Refused(t, err, "forbidden")
}
