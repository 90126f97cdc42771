package clusters

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// batchBytes of bodies fill a call, and the rest go in the next.
	batchBytes  = 2 << 20
	openTimeout = 5 * time.Second
	// unopened ends the version of a bundle that stands in for one whose Secrets could not be opened.
	unopened = "+unopened"
)

// opener is keyring.Ring.Open.
type opener func(ctx context.Context, tenant, name string, sealed schemas.Sealed) (keyring.Values, error)

// set is all that one cluster is to hold. It is replaced, never changed.
type set struct {
	// head is a call that names it.
	head     bundle.Call
	versions map[string]string
	bundles  map[string]bundle.Bundle
}

// revised returns the set of some bundles: old itself, which may be nil, if it has just those.
func (old *set) revised(s *state.State, cluster string, planned, apps []bundle.Bundle) *set {
	var supersedes []string
	if s.Fleet.Resumed {
		supersedes = s.Fleet.Former
	}
	differs := func(b bundle.Bundle) bool {
		version, has := old.versions[b.Owner]
		return !has || version != b.Version
	}
	if old != nil && old.head.Log == s.Fleet.Log && slices.Equal(old.head.Supersedes, supersedes) &&
		len(old.versions) == len(planned)+len(apps) && !slices.ContainsFunc(planned, differs) && !slices.ContainsFunc(apps, differs) {
		return old
	}
	next := &set{versions: map[string]string{}, bundles: map[string]bundle.Bundle{}}
	for _, b := range slices.Concat(planned, apps) {
		next.versions[b.Owner], next.bundles[b.Owner] = b.Version, b
	}
	next.head = bundle.Call{
		Fleet: s.Fleet.ID, Cluster: cluster, Held: schemas.Held{Log: s.Fleet.Log, Revision: s.Seq}, Supersedes: supersedes, Set: bundle.Digest(next.versions),
	}
	return next
}

// spelt is a call with the versions, and the bodies of as many of some owners as fit. A bundle whose Secrets
// cannot be opened is withheld, under a version of its own, so that it holds up no other and is tried again.
func (t *set) spelt(ctx context.Context, keys opener, owners []string, withheld map[string]string) bundle.Call {
	call, size := t.head, 0
	call.Versions = maps.Clone(t.versions)
	for _, owner := range slices.Compact(slices.Sorted(slices.Values(owners))) {
		b, wanted := t.bundles[owner]
		if !wanted || size > batchBytes {
			continue
		}
		if withheld[owner] == "" {
			if opened, err := open(ctx, keys, b); err != nil {
				withheld[owner] = err.Error()
			} else {
				b = opened
			}
		}
		if why := withheld[owner]; why != "" {
			b = bundle.Bundle{Owner: owner, Version: b.Version + unopened, Withheld: why}
		}
		for _, object := range b.Objects {
			size += len(object)
		}
		call.Bundles = append(call.Bundles, b)
	}
	for owner := range withheld {
		call.Versions[owner] += unopened
	}
	call.Set = bundle.Digest(call.Versions)
	return call
}

func open(ctx context.Context, keys opener, b bundle.Bundle) (bundle.Bundle, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	var objects []json.RawMessage
	for _, secret := range b.Secrets {
		values, err := keys(ctx, secret.Tenant, secret.From, secret.Sealed)
		if err != nil {
			return b, fmt.Errorf("the centre cannot open the Secret %s/%s: %w", secret.Tenant, secret.From, err)
		}
		objects = append(objects, secret.Object(values))
	}
	return b.With(objects...), nil
}

// asWanted gives a withheld bundle's status the version that it stands in for.
func asWanted(statuses map[string]bundle.Status) {
	for owner, status := range statuses {
		status.Version = strings.TrimSuffix(status.Version, unopened)
		statuses[owner] = status
	}
}
