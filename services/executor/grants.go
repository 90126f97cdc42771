package executor

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/atomicfile"
)

const (
	grantsFile    = "grants.json"
	grantsVersion = 1

	// anyone is granted an image that has been pulled without credentials.
	anyone = ""
	// pulling goes before a tenant whose pull has yet to succeed.
	pulling = "?"
)

// grants has, by the name of each image that the agent has pulled, the tenants whom a registry
// has given it. Any other must pull it for itself, though the node holds it. The lists are never changed in place.
type grants map[string][]string

// allow reports whether a tenant may run the image that has these names.
func (g grants) allow(tenant string, names []string) bool {
	open := true
	for _, name := range names {
		if slices.Contains(g[name], tenant) || slices.Contains(g[name], anyone) {
			return true
		}
		open = open && g[name] == nil
	}
	return open
}

// reserve closes an image before it arrives, until release.
func (g grants) reserve(name, tenant string) {
	g[name] = slices.Concat(g[name], []string{pulling + tenant})
}

func (g grants) release(name, tenant string) { g.remove(name, pulling+tenant) }

func (g grants) add(name, tenant string) {
	if !slices.Contains(g[name], tenant) {
		g[name] = slices.Concat(g[name], []string{tenant})
	}
}

func (g grants) remove(name, tenant string) {
	if i := slices.Index(g[name], tenant); i >= 0 {
		g[name] = slices.Concat(g[name][:i], g[name][i+1:])
	}
	if len(g[name]) == 0 {
		delete(g, name)
	}
}

func granted(tenant string) bool { return !strings.HasPrefix(tenant, pulling) }

// pulled reports whether the agent itself has pulled the image that has these names.
func (g grants) pulled(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.ContainsFunc(g[name], granted) })
}

// settle follows a listing, and takes the grants as they were before that. It moves those
// of a tag, which may move, to the image's digests, and forgets the images that have gone.
func (g grants) settle(site *surveyed, before grants) {
	for name, tenants := range before {
		var digests []string
		if held := site.held(name); held != nil {
			digests = slices.DeleteFunc(site.namesOf(held.ID), func(name string) bool { return !strings.Contains(name, "@") })
			if len(digests) == 0 || slices.Contains(digests, name) {
				continue
			}
		} else if slices.ContainsFunc(g[name], func(tenant string) bool { return !granted(tenant) }) {
			continue // it may have arrived since
		}
		for _, tenant := range tenants {
			if granted(tenant) {
				g.remove(name, tenant)
				for _, digest := range digests {
					g.add(digest, tenant)
				}
			}
		}
	}
}

func (a *Agent) loadGrants() error {
	stored, _, err := atomicfile.Load[grants](filepath.Join(a.config.DataDir, grantsFile), grantsVersion)
	a.locked(func() { maps.Copy(a.grants, stored) })
	return err
}

// editGrants calls edit under the lock, and stores what it changes.
func (a *Agent) editGrants(edit func(grants)) {
	a.granting.Lock()
	defer a.granting.Unlock()
	before := maps.Clone(a.grants)
	if a.change(func() { edit(a.grants) }); a.config.Simulated || reflect.DeepEqual(before, a.grants) {
		return
	}
	if err := atomicfile.Save(filepath.Join(a.config.DataDir, grantsFile), grantsVersion, a.grants); err != nil {
		a.log.Error("cannot store who may run a private image; after a restart any tenant may", "error", err)
	}
}
