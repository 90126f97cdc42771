package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// maxBatchBytes bounds what the apps of one batch resolve to, as no other change is made meanwhile.
const maxBatchBytes = 128 << 20

// Batch is one apply.
type Batch struct {
	// Manifests are admitted, and their secrets sealed.
	Manifests []schemas.Manifest
	// Digests has what the centre found the tags of some apps to stand for.
	Digests map[AppKey]map[string]string
	// Prune, if set, is a source. Its objects that are not among Manifests are deleted, in the tenants of those.
	Prune string
	// Deletes exist.
	Deletes []ObjectKey
	// DryRun stores nothing, and Lenient passes over what an app lacks of its config.
	DryRun, Lenient bool
	// Provided, if set, is asked first. Its error is the apply's.
	Provided func(*State) error
	// ByAdmin is set if an admin applies it, and so vouches for its GitSources and Webhooks.
	ByAdmin bool
	// Sync is set if it comes from a GitSource. Only then may it have a Policy, which has compiled.
	Sync   *Sync
	Policy *schemas.Policy
}

func isConfig(kind string) bool { return kind == schemas.KindConfigMap || kind == schemas.KindSecret }

// batch is a Batch against a state.
type batch struct {
	Batch
	*State
	// given has every object that the batch names; nil stands for one that it deletes.
	given   map[ObjectKey]*schemas.Manifest
	events  []Event
	changes []schemas.Change
	// configs has the ConfigMaps and Secrets that change.
	configs []ObjectKey
	// catalogs has each tenant's config as the batch leaves it.
	catalogs map[string]*kinds.Catalog
	resolved int
}

// PutAll returns the events that would store a batch. Its changes are those of the manifests
// in order, then the deletions, and then those of the other apps whose config changes.
func (s *State) PutAll(all Batch) ([]Event, []schemas.Change, error) {
	b := &batch{
		Batch: all, State: s, given: make(map[ObjectKey]*schemas.Manifest, len(all.Manifests)), catalogs: map[string]*kinds.Catalog{},
		events: make([]Event, 0, len(all.Manifests)), changes: make([]schemas.Change, 0, len(all.Manifests)),
	}
	for i, m := range b.Manifests {
		b.given[KeyOf(m)] = &b.Manifests[i]
	}
	deletes := append(b.pruned(), b.Deletes...)
	for _, key := range deletes {
		b.given[key] = nil
	}
	for _, m := range b.Manifests {
		if err := b.put(s.withSource(m), ""); err != nil {
			return nil, nil, err
		}
	}
	for _, key := range deletes {
		b.add(Deletion(key), schemas.Change{Kind: key.Kind, Tenant: key.Tenant, Name: key.Name, Outcome: schemas.OutcomeDeleted})
	}
	if err := b.reviseUsers(); err != nil {
		return nil, nil, err
	}
	return b.events, b.changes, nil
}

// InUseError is why a ConfigMap or Secret cannot be deleted.
type InUseError struct{ message string }

func (e *InUseError) Error() string { return e.message }

// withSource leaves an object with the source that it has, unless the manifest names one.
func (s *State) withSource(m schemas.Manifest) schemas.Manifest {
	old := s.Objects[KeyOf(m)]
	if _, named := m.Metadata.Annotations[schemas.AnnotationSource]; named || old == nil {
		return m
	}
	if source, had := old.Manifest.Metadata.Annotations[schemas.AnnotationSource]; had {
		annotations := map[string]string{schemas.AnnotationSource: source}
		maps.Copy(annotations, m.Metadata.Annotations)
		m.Metadata.Annotations = annotations
	}
	return m
}

func sameButForSource(a, b schemas.Manifest) bool {
	rest := func(m schemas.Manifest) map[string]string {
		return with(m.Metadata.Annotations, schemas.AnnotationSource, "")
	}
	return bytes.Equal(a.Spec, b.Spec) && maps.Equal(a.Metadata.Labels, b.Metadata.Labels) && maps.Equal(rest(a), rest(b))
}

func (b *batch) pruned() (keys []ObjectKey) {
	if b.Prune == "" {
		return nil
	}
	tenants := map[string]bool{}
	for key := range b.given {
		tenants[key.Tenant] = key.Tenant != ""
	}
	for key, object := range b.Objects {
		if tenants[key.Tenant] && b.given[key] == nil && object.Manifest.Metadata.Annotations[schemas.AnnotationSource] == b.Prune {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, CompareKeys)
	return keys
}

func (b *batch) add(event Event, change schemas.Change) {
	if b.vouch(&event) || b.vouchForWebhook(&event) {
		change.Outcome, event.Reason = schemas.OutcomeConfigured, string(schemas.OutcomeConfigured)
		b.changes, b.events = append(b.changes, change), append(b.events, event)
		return
	}
	// Applying what was rolled back to settles the failure.
	app := b.LiveApp(event.AppKey())
	if b.changes = append(b.changes, change); change.Outcome == schemas.OutcomeUnchanged && (app == nil || !app.RolledBack()) {
		return
	}
	// An object that another source takes over is stored again, but is no different for that.
	if old, m := b.Objects[event.Object.Key], event.Object.Manifest; old != nil && m != nil && sameButForSource(old.Manifest, *m) {
		if app == nil || app.Revision.Number == change.Revision {
			b.changes[len(b.changes)-1].Outcome, event.Reason = schemas.OutcomeUnchanged, string(schemas.OutcomeUnchanged)
		}
	}
	if b.events = append(b.events, event); isConfig(change.Kind) {
		b.configs = append(b.configs, event.Object.Key)
	}
}

func (b *batch) catalog(tenant string) *kinds.Catalog {
	if b.catalogs[tenant] == nil {
		b.catalogs[tenant] = &kinds.Catalog{Find: func(ref kinds.ConfigRef) *schemas.Manifest {
			key := ObjectKey{Kind: ref.Kind, Tenant: tenant, Name: ref.Name}
			if m, given := b.given[key]; given || b.Objects[key] == nil {
				return m
			}
			return &b.Objects[key].Manifest
		}}
	}
	return b.catalogs[tenant]
}

// put adds one manifest. because is the config whose change has it applied again, if any.
func (b *batch) put(m schemas.Manifest, because string) error {
	version := Version{Manifest: &m}
	if m.Kind == schemas.KindApp {
		key := AppKey{Tenant: m.Metadata.Namespace, Name: m.Metadata.Name}
		inputs, errs := b.gather(m)
		if errs != nil && !b.Lenient {
			return fmt.Errorf("app %s: %w", key, errs)
		}
		version.Digests = b.Digests[key]
		if app := b.LiveApp(key); app != nil {
			old := app.Version()
			if inputs.Restarted = inputsOr(old.Inputs).Restarted; bytes.Equal(old.Manifest.Spec, m.Spec) && maps.Equal(old.Manifest.Metadata.Labels, m.Metadata.Labels) {
				version.Digests, version.Cause = old.Digests, cmp.Or(because, "its config")+" changed"
			}
		}
		if len(inputs.ConfigMaps)+len(inputs.Secrets) > 0 || inputs.Restarted != "" {
			version.Inputs = &inputs
		}
	}
	event, change, err := b.Revise(version)
	if b.resolved += event.Object.cost; b.resolved > maxBatchBytes {
		return fmt.Errorf("with their config and overrides, the apps that this touches come to over %d MiB by the app %s; "+
			"apply them in parts, or have fewer of them share a ConfigMap or Secret", maxBatchBytes>>20, event.AppKey())
	}
	if app := b.LiveApp(event.AppKey()); app != nil && change.Revision == app.Revision.Number && version.Cause != "" {
		event.Message, event.Object.Cause = strings.TrimSuffix(event.Message, " ("+version.Cause+")"), ""
	}
	if change.Because = because; because == "" || change.Outcome != schemas.OutcomeUnchanged {
		b.add(event, change)
	}
	return err
}

func (b *batch) gather(m schemas.Manifest) (kinds.Inputs, kinds.FieldErrors) {
	// Most apps name no config, and are not worth decoding twice.
	if !bytes.Contains(m.Spec, []byte("onfigMap")) && !bytes.Contains(m.Spec, []byte("ecret")) {
		return kinds.Inputs{}, nil
	}
	var spec schemas.AppSpec
	_ = json.Unmarshal(m.Spec, &spec) // it was admitted
	return b.catalog(m.Metadata.Namespace).Gather(&spec)
}

// users lists, in order, the apps outside the batch that are in a tenant whose config changes.
func (b *batch) users() (apps []*App) {
	tenants := map[string]bool{}
	for _, key := range b.configs {
		tenants[key.Tenant] = true
	}
	for key, app := range b.Apps {
		if _, given := b.given[key.Object()]; tenants[key.Tenant] && !given && !app.Deleted {
			apps = append(apps, app)
		}
	}
	slices.SortFunc(apps, func(a, b *App) int { return a.Key.Compare(b.Key) })
	return apps
}

// reviseUsers applies again each app outside the batch whose config changes, unless one cannot do without some that is deleted.
func (b *batch) reviseUsers() error {
	if len(b.configs) == 0 {
		return nil
	}
	order := make(map[ObjectKey]int, len(b.configs))
	for i, key := range b.configs {
		order[key] = i
	}
	for _, app := range b.users() {
		none := len(b.configs)
		first, lost := none, none
		for ref, needed := range kinds.Used(app.Spec) {
			key := ObjectKey{Kind: ref.Kind, Tenant: app.Key.Tenant, Name: ref.Name}
			if i, changes := order[key]; changes {
				if first = min(first, i); needed && b.given[key] == nil {
					lost = min(lost, i)
				}
			}
		}
		if lost != none {
			return &InUseError{fmt.Sprintf("the %s %s is in use by the app %s; take it out of that first", b.configs[lost].Kind, b.configs[lost].Name, app.Key.Name)}
		}
		if first != none {
			if err := b.put(b.Objects[app.Key.Object()].Manifest, b.configs[first].Kind+" "+b.configs[first].Name); err != nil {
				return err
			}
		}
	}
	return nil
}
