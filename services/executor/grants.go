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

	// anyone is granted an image that has also been pulled without credentials.
	anyone = ""
	// pulling goes before a tenant whose pull has yet to succeed.
	pulling = "?"
)

// grants has, by the name of each image that came with credentials, the tenants whom a registry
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

func (g grants) release(name, tenant string) {
	if i := slices.Index(g[name], pulling+tenant); i >= 0 {
		g[name] = slices.Concat(g[name][:i], g[name][i+1:])
	}
	if len(g[name]) == 0 {
		delete(g, name)
	}
}

// record notes a pull that has succeeded, under the image's digests as a tag may move. It forgets the images that have gone.
func (g grants) record(site *surveyed, name, tenant string, withLogin bool) {
	maps.DeleteFunc(g, func(name string, tenants []string) bool {
		return site.held(name) == nil && !slices.ContainsFunc(tenants, func(t string) bool { return strings.HasPrefix(t, pulling) })
	})
	held := site.held(name)
	if held == nil {
		return
	}
	names := site.namesOf(held.ID)
	if !withLogin {
		if tenant = anyone; g.allow(anyone, names) {
			return
		}
	}
	if digests := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, "@") }); len(digests) > 0 {
		names = digests
	}
	for _, name := range names {
		if !slices.Contains(g[name], tenant) {
			g[name] = slices.Concat(g[name], []string{tenant})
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
