package state

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAnAppThatWentBackToEarlierConfigHasDriftedThoughItsManifestHasNot(t *testing.T) {
	s, key := New(), AppKey{Tenant: schemas.DefaultTenant, Name: "web"}
	commit := func(value string) (batch Batch) {
		for kind, spec := range map[string]string{
			schemas.KindConfigMap: `{"data": {"A": "` + value + `"}}`, schemas.KindApp: `{"image": "x", "envFrom": [{"configMapRef": {"name": "web"}}]}`,
		} {
			m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind, Metadata: schemas.Metadata{Name: "web"}, Spec: json.RawMessage(spec)})
			if err != nil {
				t.Fatal(err)
			}
			batch.Manifests = append(batch.Manifests, m)
		}
		return batch
	}
	for _, value := range []string{"good", "bad"} {
		events, _, err := s.PutAll(commit(value))
		if err != nil {
			t.Fatal(err)
		}
		s.Assume(Intents, time.Time{}, events...)
	}
	source, app := &Source{Inventory: Inventory{Held: commit("bad").Declared()}}, s.Apps[key]
	if drift := s.Drift(source, commit("bad")); drift != nil {
		t.Fatalf("before the rollback, the drift is %v", drift)
	}
	back, _, _ := s.Revise(app.Restored(*app.Numbered(1), true))
	back.Generation, back.Failure = app.Generation, &schemas.Failure{Revision: 2}
	s.Assume(Placement, time.Time{}, back)
	if drift := s.Drift(source, commit("bad")); len(drift) != 1 || drift[0] != (schemas.Drift{ObjectRef: schemas.ObjectRef(key.Object()), How: schemas.DriftRolledBack}) {
		t.Errorf("the drift is %v", drift)
	}
}
