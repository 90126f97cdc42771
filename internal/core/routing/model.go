// Package routing compiles Routes and the ready tasks into the one model that the built-in
// proxy, DNS and Envoy all serve, and says where a request goes under it.
//
// Nothing in a Config changes once it is made. The next one shares every Route, Pool,
// Certificate, Fleet and Latency that is still the same, so comparing pointers shows what is new.
package routing

import (
	"net/netip"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Version is the format of a Config, as it is sent to gateways and stored by them.
const Version = 1

// Config is all that a gateway needs.
type Config struct {
	// Seq is the last record of Log that it holds.
	Log string `json:"log"`
	Seq uint64 `json:"seq"`
	// Routes and Pools are by ID. Every Target has its pool.
	Routes map[string]*Route `json:"routes"`
	Pools  map[string]*Pool  `json:"pools"`
	// Certificates is by TENANT/SECRET. It lacks those that are missing or unusable.
	Certificates map[string]*Certificate `json:"certificates"`
	// Fleet and Latency are never nil.
	Fleet   *Fleet   `json:"fleet"`
	Latency *Latency `json:"latency"`
}

// Empty returns a Config without Routes.
func Empty() *Config {
	return &Config{Routes: map[string]*Route{}, Pools: map[string]*Pool{}, Certificates: map[string]*Certificate{}, Fleet: &Fleet{}, Latency: &Latency{}}
}

// Route is one manifest, with its defaults filled in.
type Route struct {
	// ID is TENANT/NAME.
	ID       string                `json:"id"`
	Tenant   string                `json:"tenant"`
	Protocol schemas.RouteProtocol `json:"protocol"`
	// Hosts are in lower case. No other tenant has one of them, or a wildcard that covers one.
	Hosts []string `json:"hosts,omitempty"`
	Port  int      `json:"port,omitempty"`
	// Rules are as written, and then one without conditions for the spec's backends, if it has any. TCP and UDP have only that.
	Rules []Rule `json:"rules"`
	// TLS has the key in Certificates for each of Hosts that should have one.
	TLS           map[string]string `json:"tls,omitempty"`
	HTTPSRedirect bool              `json:"httpsRedirect,omitempty"`
	// Challenges are to be answered while a certificate is ordered.
	Challenges []Challenge `json:"challenges,omitempty"`
	Policy     Policy      `json:"policy"`
}

// Rule is a schemas.RouteRule. A Prefix has no slash at its end, and the names of Headers are in lower case.
type Rule struct {
	// Field is where the manifest has it, as in rules[2] or backends.
	Field   string                `json:"field"`
	Hosts   []string              `json:"hosts,omitempty"`
	Path    schemas.TextMatch     `json:"path,omitzero"`
	Methods []string              `json:"methods,omitempty"`
	Headers []schemas.HeaderMatch `json:"headers,omitempty"`
	// Targets has at least one. The share of one that has no task in traffic goes to the others.
	Targets []Target `json:"targets"`
}

// Target is a pool, and its share of a rule's traffic. Its Weight is at least 1.
type Target struct {
	Pool   string `json:"pool"`
	Weight int    `json:"weight"`
}

// Challenge proves a host to an ACME server. One with a Token is asked for under ChallengePath.
type Challenge = state.Challenge

// ChallengePath is where an ACME server asks.
const ChallengePath = "/.well-known/acme-challenge/"

// Certificate is a chain and its key, in PEM, which are known to belong together.
type Certificate struct {
	Chain string `json:"chain"`
	Key   string `json:"key"`
}

// Pool is the tasks in traffic for one backend of one Route. It may have none.
type Pool struct {
	// ID is the Route's, a slash, and Backend, with "+h2" after that for HTTP2.
	ID    string `json:"id"`
	Route string `json:"route"`
	// Backend is APP, service/NAME or cluster/NAMESPACE/NAME, with :PORT if one was named. Where a Route has
	// the last with different clusters, @2 follows for the second, and so on.
	Backend string `json:"backend"`
	HTTP2   bool   `json:"http2,omitempty"`
	// Endpoints are in the order of their sites, and then of their tasks.
	Endpoints []Endpoint `json:"endpoints"`
}

// Endpoint is one port of one task. Direct says where to dial it.
type Endpoint struct {
	Task string `json:"task"`
	Site string `json:"site"`
	Host string `json:"host"`
	// Port is its number in the container, by which its node's agent reaches it.
	Port int `json:"port"`
	// Line is where it is published, and LAN where its own site has that. A private port has neither.
	Line netip.AddrPort `json:"line,omitzero"`
	LAN  netip.AddrPort `json:"lan,omitzero"`
	// Seen is set if the node's connection to the centre comes from the address of Line, so that there is no NAT between them.
	Seen bool `json:"seen,omitempty"`
	// Doubtful is set while the centre does not hear its node. It stays in traffic for as long as a gateway can reach it.
	Doubtful bool `json:"doubtful,omitempty"`
	// Pod is set for one in the attached cluster that Site names. Its Task is CLUSTER/POD, and it has no Host, Port or address.
	// Only the centre's relay reads it.
	Pod Pod `json:"pod,omitzero"`
}

// Fleet is what concerns every Route.
type Fleet struct {
	// Gateways has the built-in ones that have joined, in the order of their IDs, whether or not the centre hears them.
	Gateways []schemas.GatewayInfo `json:"gateways,omitempty"`
	// Capacity has each site's weight. One that is missing counts as 1.
	Capacity map[string]int `json:"capacity,omitempty"`
	// Clients has those of all TrafficMaps, in the order of their names. Of two equal ranges the first counts.
	Clients []schemas.ClientRange `json:"clients,omitempty"`
	Zones   []Zone                `json:"zones,omitempty"`
	// ProbeKey is a secret of all the gateways, with which they know each other's probes and answers.
	ProbeKey []byte `json:"probeKey,omitempty"`
}

// Zone is a DNSZone.
type Zone struct {
	Domain      string               `json:"domain"`
	Nameservers []schemas.Nameserver `json:"nameservers"`
	TTL         time.Duration        `json:"ttl"`
}

// DefaultTTL is that of an answer, unless its zone has another.
const DefaultTTL = 10 * time.Second

// Latency has the round trips that gateways have measured, by the site that they are in. What is not in it is unknown.
type Latency struct {
	// Sites is then by the other site, and Probes by the Probe of a ClientRange.
	Sites  map[string]map[string]time.Duration `json:"sites,omitempty"`
	Probes map[string]map[string]time.Duration `json:"probes,omitempty"`
}

// Between is the round trip between two sites, as either has measured it.
func (l *Latency) Between(a, b string) (time.Duration, bool) {
	if trip, known := l.Sites[a][b]; known || a == b {
		return trip, true
	}
	trip, known := l.Sites[b][a]
	return trip, known
}
