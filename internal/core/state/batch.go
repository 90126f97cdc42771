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
	// configs has the ConfigMaps and Secrets that change, by tenant.
	configs map[string][]ObjectKey
}

// PutAll returns the events that would store a batch. Its changes are those of the manifests
// in order, then the deletions, and then those of the other apps whose config changes.
func (s *State) PutAll(all Batch) ([]Event, []schemas.Change, error) {
	b := &batch{
		Batch: all, State: s, given: make(map[ObjectKey]*schemas.Manifest, len(all.Manifests)), configs: map[string][]ObjectKey{},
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
		if user := b.userOf(key); user != "" {
			return nil, nil, &InUseError{fmt.Sprintf("the %s %s is in use by %s; take it out of that first", key.Kind, key.Name, user)}
		}
		b.add(Deletion(key), schemas.Change{Kind: key.Kind, Tenant: key.Tenant, Name: key.Name, Outcome: schemas.OutcomeDeleted})
	}
	return b.events, b.changes, b.reviseUsers()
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
	slices.SortFunc(keys, func(a, b ObjectKey) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name))
	})
	return keys
}

func (b *batch) add(event Event, change schemas.Change) {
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
		b.configs[change.Tenant] = append(b.configs[change.Tenant], event.Object.Key)
	}
}

// finder looks a tenant's config up as the batch leaves it.
func (b *batch) finder(tenant string) func(kind, name string) *schemas.Manifest {
	return func(kind, name string) *schemas.Manifest {
		key := ObjectKey{Kind: kind, Tenant: tenant, Name: name}
		if m, given := b.given[key]; given || b.Objects[key] == nil {
			return m
		}
		return &b.Objects[key].Manifest
	}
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
	return kinds.Gather(&spec, b.finder(m.Metadata.Namespace))
}

// users lists the apps outside the batch that name some of a tenant's config, each with the first that it names.
func (b *batch) users(configs func(tenant string) []ObjectKey) (apps []*App, named map[*App]ObjectKey) {
	named = map[*App]ObjectKey{}
	for key, app := range b.Apps {
		if _, given := b.given[key.Object()]; given || app.Deleted {
			continue
		}
		keys := configs(key.Tenant)
		if i := slices.IndexFunc(keys, func(config ObjectKey) bool { return kinds.Uses(app.Spec, config.Kind, config.Name) }); i >= 0 {
			apps, named[app] = append(apps, app), keys[i]
		}
	}
	slices.SortFunc(apps, func(a, b *App) int { return a.Key.Compare(b.Key) })
	return apps, named
}

func (b *batch) reviseUsers() error {
	if len(b.configs) == 0 {
		return nil
	}
	apps, named := b.users(func(tenant string) []ObjectKey { return b.configs[tenant] })
	for _, app := range apps {
		if err := b.put(b.Objects[app.Key.Object()].Manifest, named[app].Kind+" "+named[app].Name); err != nil {
			return err
		}
	}
	return nil
}

// userOf names an app outside the batch that cannot do without some config, or is "".
func (b *batch) userOf(config ObjectKey) string {
	if !isConfig(config.Kind) {
		return ""
	}
	apps, _ := b.users(func(tenant string) []ObjectKey {
		if tenant != config.Tenant {
			return nil
		}
		return []ObjectKey{config}
	})
	for _, app := range apps {
		if _, errs := b.gather(b.Objects[app.Key.Object()].Manifest); errs != nil {
			return "the app " + app.Key.Name
		}
	}
	return ""
}
