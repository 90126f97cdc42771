package routing

import (
	"cmp"
	"maps"
	"net/textproto"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// Table finds the rule for an HTTP request. It depends only on the Routes.
type Table struct {
	// Hosts is by name, as the Routes have it.
	Hosts map[string]*Host
}

// Host is all that one tenant's Routes say of one host name or wildcard.
type Host struct {
	Name, Tenant string
	// Entries has the most specific first. The first that matches wins.
	Entries []*Entry
	// Certificates has keys of Config.Certificates. The first that is there counts.
	Certificates []string
}

// Entry is one rule of one Route.
type Entry struct {
	Route *Route
	Rule  *Rule
	path  matcher
	// headers has one for each of the rule's.
	headers []headerMatcher
	// rank is greater for the more specific.
	rank []int
}

// NewTable merges the Routes for HTTP.
func NewTable(routes map[string]*Route) *Table {
	t := &Table{Hosts: map[string]*Host{}}
	for _, id := range slices.Sorted(maps.Keys(routes)) {
		if routes[id].Protocol == schemas.RouteHTTP {
			t.add(routes[id])
		}
	}
	for _, host := range t.Hosts {
		slices.SortStableFunc(host.Entries, func(a, b *Entry) int { return slices.Compare(b.rank, a.rank) })
	}
	return t
}

func (t *Table) add(route *Route) {
	for _, name := range route.Hosts {
		if t.Hosts[name] == nil {
			t.Hosts[name] = &Host{Name: name, Tenant: route.Tenant}
		}
		if key, secured := route.TLS[name]; secured {
			t.Hosts[name].Certificates = append(t.Hosts[name].Certificates, key)
		}
	}
	for i := range route.Rules {
		rule := &route.Rules[i]
		entry := &Entry{Route: route, Rule: rule, path: newMatcher(rule.Path), rank: rank(rule)}
		for _, header := range rule.Headers {
			entry.headers = append(entry.headers, headerMatcher{newMatcher(header.Text()), textproto.CanonicalMIMEHeaderKey(header.Name)})
		}
		for _, name := range route.Hosts {
			if len(rule.Hosts) == 0 || slices.Contains(rule.Hosts, name) {
				t.Hosts[name].Entries = append(t.Hosts[name].Entries, entry)
			}
		}
	}
}

// rank orders by an exact path, a regex, a longer prefix, methods, and more headers.
// A Route's own backends come after all rules, also those of other Routes.
func rank(r *Rule) []int {
	return []int{
		min(len(r.Path.Exact), 1), min(len(r.Path.Regex), 1), len(r.Path.Prefix), min(len(r.Methods), 1), len(r.Headers), cmp.Compare(r.Field, FieldBackends),
	}
}

// FieldBackends is the Field of the rule for a Route's own backends.
const FieldBackends = "backends"

// HostName is the name in a Host header, without its port, in lower case.
func HostName(header string) string {
	if i := strings.LastIndexByte(header, ':'); i > strings.LastIndexByte(header, ']') {
		header = header[:i]
	}
	return strings.ToLower(strings.TrimSuffix(header, "."))
}

// Closest returns what some hosts have for a name: for itself or else for the longest wildcard that covers it, but not for AnyHost.
func Closest[T any](hosts map[string]T, name string) (found T, ok bool) {
	if found, ok = hosts[name]; ok {
		return found, true
	}
	// No host is longer than DNS allows, and a client's name may have any number of labels.
	const longest = 253
	for rest := name[max(len(name)-longest, 0):]; !ok; {
		var more bool
		if _, rest, more = strings.Cut(rest, "."); !more {
			break
		}
		found, ok = hosts["*."+rest]
	}
	return found, ok
}

// Host returns the one that a HostName belongs to, or nil.
func (t *Table) Host(name string) *Host {
	if host, ok := Closest(t.Hosts, name); ok {
		return host
	}
	return t.Hosts[schemas.AnyHost]
}

// Certificate is the key of the one that the host is served with, or "".
func (h *Host) Certificate(c *Config) string {
	for _, key := range h.Certificates {
		if c.Certificates[key] != nil {
			return key
		}
	}
	return ""
}
