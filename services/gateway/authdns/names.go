package authdns

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

const challengeLabel = "_acme-challenge."

// names is all that is served apart from the choice of gateways. Its keys are in lower case, without a final dot.
type names struct {
	// zones has the Fleet's, and one without nameservers for each host that is in none of those.
	zones map[string]*routing.Zone
	glue  map[string][]netip.Addr
	texts map[string][]string
	// exists has every name with a record, and all above those.
	exists map[string]bool
}

// upFrom yields a name and all above it.
func upFrom(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for more := true; more && yield(name); {
			_, name, more = strings.Cut(name, ".")
		}
	}
}

func newNames(c *routing.Config) *names {
	n := &names{zones: map[string]*routing.Zone{}, glue: map[string][]netip.Addr{}, texts: map[string][]string{}, exists: map[string]bool{}}
	for _, zone := range c.Fleet.Zones {
		if n.zones[zone.Domain] == nil {
			n.addZone(zone)
		}
	}
	var outside []string
	for _, route := range c.Routes {
		for _, host := range route.Hosts {
			if host == schemas.AnyHost {
				continue
			}
			base := strings.TrimPrefix(host, "*.")
			if n.add(base); n.zoneOf(base) == nil {
				outside = append(outside, base)
			}
		}
		for _, challenge := range route.Challenges {
			if name := challengeLabel + challenge.Host; challenge.Token == "" && !slices.Contains(n.texts[name], challenge.Value) {
				n.texts[name] = append(n.texts[name], challenge.Value)
				n.add(name)
			}
		}
	}
	for _, base := range outside {
		n.zones[base] = &routing.Zone{Domain: base, TTL: routing.DefaultTTL}
	}
	return n
}

func (n *names) addZone(zone routing.Zone) {
	zone.TTL = cmp.Or(zone.TTL, routing.DefaultTTL)
	n.zones[zone.Domain] = &zone
	n.add(zone.Domain)
	for _, server := range zone.Nameservers {
		for _, text := range server.Addresses {
			if address, err := netip.ParseAddr(text); err == nil && !slices.Contains(n.glue[server.Name], address) {
				n.glue[server.Name] = append(n.glue[server.Name], address)
				n.add(server.Name)
			}
		}
	}
}

func (n *names) add(name string) {
	for above := range upFrom(name) {
		n.exists[above] = true
	}
}

// zoneOf returns the innermost zone that has a name, or nil.
func (n *names) zoneOf(name string) *routing.Zone {
	for above := range upFrom(name) {
		if zone := n.zones[above]; zone != nil {
			return zone
		}
	}
	return nil
}

// escapes hides a dot that is within a label.
var escapes = strings.NewReplacer(`\\`, `\092`, `\.`, `\046`)

// keyOf is a question's name as the indexes have it.
func keyOf(name string) string {
	if strings.Contains(name, `\`) {
		name = escapes.Replace(name)
	}
	return strings.ToLower(strings.TrimSuffix(name, "."))
}
