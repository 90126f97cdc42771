package keeper

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/kubeobject"
)

// object is one as an owner wants it.
type object struct {
	kubeobject.Ref
	version string
	body    json.RawMessage
	digest  string
}

// wants is a bundle, with its objects in the order in which they are applied.
type wants struct {
	version, withheld string
	mayDelete         []string
	revokes, isolated bool
	objects           []*object
}

func parse(b *bundle.Bundle) *wants {
	w := &wants{version: b.Version, withheld: b.Withheld, mayDelete: b.MayDelete, revokes: b.Revokes, isolated: b.Isolated}
	seen := map[kubeobject.Ref]bool{}
	for i, body := range b.Objects {
		o, fields := &object{body: body}, kubeobject.Decode(body)
		if o.Ref, o.version = kubeobject.Identify(fields); o.Kind == "" || o.Name == "" || o.version == "" || seen[o.Ref] {
			return &wants{version: b.Version, withheld: fmt.Sprintf("object %d lacks an apiVersion, a kind or a name of its own", i)}
		}
		// A digest is kept where those may read it who may not read Secrets. An annotation has the version of their values.
		if o.IsSecret() {
			delete(fields, "data")
			delete(fields, "stringData")
		}
		o.digest, seen[o.Ref], w.objects = bundle.Digest(fields), true, append(w.objects, o)
	}
	slices.SortStableFunc(w.objects, func(a, b *object) int { return cmp.Compare(rank(a.Ref), rank(b.Ref)) })
	return w
}

// rank puts first what others are made in or of, then what Pods read as they start, and last what could refuse the rest.
func rank(ref kubeobject.Ref) int {
	switch {
	case ref.IsNamespace(), ref.IsDefinition():
		return 0
	case ref.Group == "" && ref.Kind != "Pod", ref.Group == "rbac.authorization.k8s.io":
		return 1
	case ref.Group == "admissionregistration.k8s.io":
		return 3
	}
	return 2
}

// owner is one that is wanted in the cluster, or still has something there.
type owner struct {
	name string
	// wants is nil for one that is to go.
	wants   *wants
	claimed []kubeobject.Ref
	// listed is its part of the inventory as that should be, and stored as it is.
	listed  map[kubeobject.Ref]entry
	stored  list
	outcome outcome

	// due is when it is next seen to; the zero time is at once.
	due     time.Time
	retry   time.Duration
	running bool
}

// outcome is how the last attempt at an owner went.
type outcome struct {
	version, trouble string
	deployments      []deployment
}

// owners says who has which object.
type owners struct {
	byName map[string]*owner
	// claims has, for each object, how each owner wants it. That is nil for one whose bundle is withheld.
	claims map[kubeobject.Ref]map[*owner]*object
}

func ownersOf(lists []list) owners {
	all := owners{byName: map[string]*owner{}, claims: map[kubeobject.Ref]map[*owner]*object{}}
	for _, l := range lists {
		o := &owner{name: l.Owner, stored: l, listed: map[kubeobject.Ref]entry{}}
		for _, e := range l.Objects {
			o.listed[e.Ref] = e
		}
		all.byName[l.Owner] = o
	}
	return all
}

// want changes what an owner wants, and makes it due, with those that share an object which it changes.
func (all owners) want(name string, w *wants) {
	o := all.byName[name]
	if o == nil {
		o = &owner{name: name, listed: map[kubeobject.Ref]entry{}}
		all.byName[name] = o
	}
	next := map[kubeobject.Ref]*object{}
	if w != nil {
		for _, wanted := range w.objects {
			next[wanted.Ref] = wanted
		}
		for ref := range o.listed {
			if w.withheld != "" {
				next[ref] = nil
			}
		}
	}
	for ref, e := range o.listed {
		if now := next[ref]; now == nil || now.digest != e.Digest {
			for other, theirs := range all.claims[ref] {
				if theirs != nil && theirs.digest != e.Digest {
					other.due = time.Time{}
				}
			}
		}
	}
	for _, ref := range o.claimed {
		if delete(all.claims[ref], o); len(all.claims[ref]) == 0 {
			delete(all.claims, ref)
		}
	}
	for ref, wanted := range next {
		if all.claims[ref] == nil {
			all.claims[ref] = map[*owner]*object{}
		}
		all.claims[ref][o] = wanted
	}
	o.wants, o.claimed, o.due, o.retry = w, slices.Collect(maps.Keys(next)), time.Time{}, 0
}

// exposes reports whether applying an object would run Pods that lack their NetworkPolicy.
func (o *owner) exposes(w *wants, wanted *object) bool {
	return w.isolated && wanted.IsDeployment() &&
		slices.ContainsFunc(w.objects, func(other *object) bool { return other.IsNetworkPolicy() && o.listed[other.Ref].Digest == "" })
}

// content is what to apply for an owner's object: its own fields, with those of the others that have it. Of two
// that disagree, the one that is applied stays. It is nil, with no error, if the object is best left as it is.
func (all owners) content(o *owner, wanted *object) (kubeobject.Fields, error) {
	fields, own := kubeobject.Decode(wanted.body), o.listed[wanted.Ref].Digest
	merged := map[string]bool{wanted.digest: true}
	claims := all.claims[wanted.Ref]
	for _, other := range slices.SortedFunc(maps.Keys(claims), func(a, b *owner) int { return cmp.Compare(a.name, b.name) }) {
		theirs, applied := claims[other], other.listed[wanted.Ref].Digest
		switch {
		case other == o || applied == "" || merged[applied]:
		case theirs != nil && theirs.digest == applied:
			var conflict string
			if fields, conflict = kubeobject.Merge(fields, kubeobject.Decode(theirs.body)); conflict != "" {
				return nil, refuse("%s has it with another %s; make the two agree, or take it out of one", other.name, conflict[1:])
			}
			merged[applied] = true
		// What the other had applied is no longer known, and a write without it would remove its fields.
		case own == wanted.digest:
			return nil, nil
		case own == "" && (theirs == nil || theirs.digest != wanted.digest):
			return nil, refuse("%s has it, and has yet to be applied as it now is", other.name)
		}
	}
	return fields, nil
}

// holdsWanted reports whether deleting a Namespace, or the definition of a kind, would take with it what some owner wants.
func (all owners) holdsWanted(namespace, group, kind string) bool {
	for ref := range all.claims {
		if namespace != "" && ref.Namespace == namespace || kind != "" && ref.Group == group && ref.Kind == kind {
			return true
		}
	}
	return false
}
