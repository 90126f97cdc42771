package expose_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/expose"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func init() { _ = flag.Set("rapid.seed", "1") }

// centre folds what its leader would log, and compiles as it goes.
type centre struct {
	*state.State
	t        require.TestingT
	compiler *routing.Compiler
}

func newCentre(t require.TestingT, clusters ...string) *centre {
	c := &centre{State: state.New(), t: t, compiler: routing.NewCompiler(nil)}
	for _, name := range clusters {
		c.put(schemas.KindCluster, name, `{}`)
	}
	return c
}

func (c *centre) fold(events ...state.Event) int {
	applied := c.Assume(state.Clusters, time.Unix(1000, 0).UTC(), events...)
	require.Len(c.t, applied, len(events), "none is void")
	c.compiler.Note(c.State, applied)
	c.compiler.Compile(c.State)
	return len(events)
}

func (c *centre) put(kind, name, spec string) {
	m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind, Metadata: schemas.Metadata{Name: name}, Spec: json.RawMessage(spec)})
	require.NoError(c.t, err)
	event, _, _ := c.Put(m)
	c.fold(event)
}

// hear returns how many events came of an offer, as it is after its way through JSON.
func (c *centre) hear(cluster string, offer expose.Offer) int {
	encoded, _ := json.Marshal(offer)
	offer = expose.Offer{}
	require.NoError(c.t, json.Unmarshal(encoded, &offer))
	count := c.fold(offer.Bounded().Conclude(c.State, cluster, "")...)
	plan := expose.FactsOf(c.State).Plan()
	events, _, err := c.PutAll(state.Batch{Manifests: plan.Puts, Deletes: plan.Deletes})
	require.NoError(c.t, err)
	count += c.fold(events...)
	count += c.fold(offer.Bounded().Conclude(c.State, cluster, "")...)
	return count + c.fold(plan.Verdicts(c.State)...)
}

// reached has the tasks that a request may go to.
func (c *centre) reached(host, path string) (tasks []string) {
	config := c.compiler.Compile(c.State)
	if found := routing.NewTable(config.Routes).Host(host); found != nil {
		for _, entry := range found.Entries {
			if entry.Unmet("GET", path, nil, new(routing.Effort)) == "" {
				for _, target := range entry.Rule.Targets {
					for _, endpoint := range config.Pools[target.Pool].Endpoints {
						tasks = append(tasks, endpoint.Task)
					}
				}
				break
			}
		}
	}
	return slices.Sorted(slices.Values(tasks))
}

func leading(host, prefix, service string) *state.Ingress {
	return &state.Ingress{Hosts: []state.IngressHost{{Name: host, Paths: []state.IngressPath{{Prefix: prefix, Service: "ns/" + service, Port: "80"}}}}}
}

func TestEachPathReachesJustThePodsOfTheClustersThatAskForIt(t *testing.T) {
	clusters, hosts, prefixes, services := []string{"a", "b", "c"}, []string{"x.test", "y.test"}, []string{"/api", ""}, []string{"web", "api"}
	rapid.Check(t, func(t *rapid.T) {
		// asked has the Pods by cluster, and then by host and prefix.
		c, asked := newCentre(t, clusters...), map[string]map[string][]string{}
		for range rapid.IntRange(1, 8).Draw(t, "offers") {
			cluster := rapid.SampledFrom(clusters).Draw(t, "cluster")
			offer := expose.Offer{Ingresses: map[string]*state.Ingress{}, Pods: map[string][]string{}}
			for _, service := range services {
				offer.Pods[state.ServiceGroup("ns/"+service, "80")] = []string{service + "-1", service + "-2"}[:rapid.IntRange(0, 2).Draw(t, "pods")]
			}
			asked[cluster] = map[string][]string{}
			for i := range rapid.IntRange(0, 4).Draw(t, "ingresses") {
				host, prefix, service := rapid.SampledFrom(hosts).Draw(t, "host"), rapid.SampledFrom(prefixes).Draw(t, "prefix"), rapid.SampledFrom(services).Draw(t, "service")
				if offer.Ingresses[fmt.Sprint("ns/i", i)] = leading(host, prefix, service); asked[cluster][host+prefix] == nil {
					asked[cluster][host+prefix] = append([]string{}, offer.Pods[state.ServiceGroup("ns/"+service, "80")]...)
				}
			}
			c.hear(cluster, offer)
			require.Zero(t, c.hear(cluster, offer), "the same offer is no news")
			if rapid.IntRange(0, 9).Draw(t, "delete") == 0 {
				c.fold(state.Deletion(state.ObjectKey{Kind: schemas.KindCluster, Name: cluster}))
				c.put(schemas.KindCluster, cluster, `{}`)
				c.hear(cluster, expose.Offer{})
				delete(asked, cluster)
			}
			for _, host := range hosts {
				for i, path := range prefixes {
					var want []string
					for _, prefix := range prefixes[i:] {
						claimed := false
						for _, cluster := range slices.Sorted(maps.Keys(asked)) {
							for _, pod := range asked[cluster][host+prefix] {
								want = append(want, cluster+"/"+pod)
							}
							claimed = claimed || asked[cluster][host+prefix] != nil
						}
						if claimed {
							break
						}
					}
					require.Equal(t, want, c.reached(host, path+"/"), host+path)
				}
			}
		}
		var stored bytes.Buffer
		require.NoError(t, c.Snapshot().Write(&stored))
		snapshot, err := state.ReadSnapshot(&stored)
		require.NoError(t, err)
		require.Equal(t, c.Exports, snapshot.State().Exports)
		require.Equal(t, c.compiler.Compile(c.State).Pools, routing.NewCompiler(nil).Compile(snapshot.State()).Pools)
	})
}

func TestWhatAnAgentSendsIsCheckedAndBounded(t *testing.T) {
	c, long := newCentre(t, "a"), leading("long.test", "", "web")
	for i := range 100 {
		long.Hosts[0].Paths = append(long.Hosts[0].Paths, state.IngressPath{Prefix: fmt.Sprintf("/%01000d", i), Service: "ns/web", Port: "80"})
	}
	offer := expose.Offer{Pods: map[string][]string{"app/default/unplaced": {"pod"}, "cluster/ns/unnamed:80": {"pod"}}, Ingresses: map[string]*state.Ingress{
		"ns/good": leading("good.test", "", "web"), "ns/nil": nil, "ns/\x1b[2J": leading("escape.test", "", "web"),
		"ns/capital": leading("GOOD.test", "", "web"), "ns/address": leading("192.0.2.1", "", "web"), "ns/path": leading("good.test", "/../x", "web"),
		"ns/service": leading("good.test", "/x", "a/b"), "ns/empty": {}, "ns/long": long, "ns/loud": {Fault: strings.Repeat("no\n", 1000)},
	}}
	for i := range expose.MaxGroupPods + 1 {
		offer.Pods["cluster/ns/web:80"] = append(offer.Pods["cluster/ns/web:80"], fmt.Sprint("web-", i), "web-0", "WEB \n")
	}
	c.hear("a", offer)
	require.Zero(t, c.hear("a", offer))
	export := c.Exports.Clusters["a"]
	require.Len(t, export.Verdicts, 8)
	for name, verdict := range export.Verdicts {
		require.Equal(t, name == "ns/good", verdict.State == schemas.IngressServed, "%s: %v", name, verdict)
		require.Regexp(t, "^.{0,512}$", verdict.Message)
	}
	require.Len(t, export.Pods, 1)
	require.Len(t, c.reached("good.test", "/"), expose.MaxGroupPods)
	require.Empty(t, offer.Bounded().Conclude(c.State, "a", "another UID"))
}

func TestAHostWithTooManyPathsOrServicesKeepsTheFirst(t *testing.T) {
	var clusters []string
	for i := range kinds.MaxBackends + 1 {
		clusters = append(clusters, fmt.Sprintf("c%02d", i))
	}
	c := newCentre(t, clusters...)
	for _, name := range clusters {
		c.hear(name, expose.Offer{
			Ingresses: map[string]*state.Ingress{"ns/own": leading("x.test", "/own", name), "ns/same": leading("x.test", "", "web")},
			Pods:      map[string][]string{"cluster/ns/web:80": {"web"}, "cluster/ns/" + name + ":80": {"own"}},
		})
	}
	require.Len(t, c.reached("x.test", "/"), len(clusters))
	require.Len(t, c.reached("x.test", "/own"), kinds.MaxBackends)
	require.Contains(t, c.Exports.Clusters["c16"].Verdicts["ns/own"].Message, "16 other Services")

	wide := expose.Offer{Ingresses: map[string]*state.Ingress{}}
	for i := range kinds.MaxRouteRules + 1 {
		wide.Ingresses[fmt.Sprintf("ns/%03d", i)] = leading("wide.test", fmt.Sprint("/", i), "web")
	}
	c.hear("c00", wide)
	verdicts := c.Exports.Clusters["c00"].Verdicts
	require.Equal(t, []schemas.IngressState{schemas.IngressServed, schemas.IngressRefused}, []schemas.IngressState{verdicts["ns/255"].State, verdicts["ns/256"].State})
}

func TestAnIngressCannotChooseTheSecretThatAnIssuerWrites(t *testing.T) {
	c := newCentre(t, "a")
	spec := &schemas.RouteSpec{Hosts: []string{"x.test"}, Backends: []schemas.Backend{{Service: "web", Port: "80"}}, TLS: []schemas.RouteTLS{{Issuer: "acme", SecretName: "db"}}}
	offer := expose.Offer{Ingresses: map[string]*state.Ingress{"ns/web": expose.NewIngress("ns", time.Time{}, spec)}}
	c.hear("a", offer)
	name := expose.RouteName("x.test")
	require.Equal(t, []schemas.RouteTLS{{Issuer: "acme", SecretName: name + "-tls"}}, c.Routes["default"][name].TLS)
	require.Contains(t, c.Exports.Clusters["a"].Verdicts["ns/web"].Message, "has no CertificateIssuer acme")
	c.put(schemas.KindCertificateIssuer, "acme", `{"directory": "https://acme.test/directory"}`)
	c.hear("a", offer)
	require.Equal(t, state.Verdict{State: schemas.IngressServed}, c.Exports.Clusters["a"].Verdicts["ns/web"])
}

func TestATenantsOwnRouteIsNeverReplacedAndItsRulesComeFirst(t *testing.T) {
	c := newCentre(t, "a", "b")
	offer := expose.Offer{Ingresses: map[string]*state.Ingress{"ns/web": leading("x.test", "", "web")}, Pods: map[string][]string{"cluster/ns/web:80": {"web"}}}
	c.hear("a", offer)
	c.hear("b", offer)
	c.put(schemas.KindRoute, "z", `{"hosts": ["x.test"], "rules": [{"backends": [{"clusterService": "ns/web", "port": 80, "clusters": {"names": ["b"]}}]}]}`)
	require.Equal(t, []string{"b/web"}, c.reached("x.test", "/"))

	c.put(schemas.KindRoute, expose.RouteName("x.test"), `{"hosts": ["mine.test"], "backends": [{"app": "mine"}]}`)
	c.hear("a", offer)
	require.Contains(t, c.Exports.Clusters["a"].Verdicts["ns/web"].Message, "taken over")
	c.hear("a", expose.Offer{})
	c.hear("b", expose.Offer{})
	require.Equal(t, []string{"mine.test"}, c.Routes["default"][expose.RouteName("x.test")].Hosts)
}
