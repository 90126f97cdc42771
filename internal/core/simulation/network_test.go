package simulation

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// enforced is a site's network, as far as a simulated firewall needs it. It is never changed.
type enforced struct {
	revision uint64
	tasks    map[netip.Addr]string
}

func enforce(view *schemas.SiteNetwork) enforced {
	e := enforced{view.Revision, map[netip.Addr]string{}}
	for _, tenant := range view.Tenants {
		for _, group := range tenant.Groups {
			for _, task := range group.Tasks {
				if task.Address.IsValid() {
					e.tasks[task.Address] = task.ID
				}
			}
		}
	}
	return e
}

// networkOf makes one only for a new revision, as the door does, so a change without one is missed.
func (w *world) networkOf(s *state.State, site string) enforced {
	if w.networks == nil {
		w.networks = map[string]enforced{}
	}
	if w.networks[site].revision != s.Networks[site] {
		w.networks[site] = enforce(s.SiteNetwork(site))
	}
	return w.networks[site]
}

func (n *node) follow(next enforced) {
	if n.resource.Network != nil && next.revision > n.network.revision {
		n.network = next
	}
}

// checkAddress holds a new task's address to being nobody else's, even as far as any node knows.
func (w *world) checkAddress(task *state.Task) {
	address := task.Address()
	for _, n := range w.nodes {
		if other, held := n.network.tasks[address]; held && w.state.LiveNode(n.id) != nil {
			w.t.Fatalf("%s gets the address %s, which %s takes for that of %s", task.ID, address, n.id, other)
		}
	}
	for _, other := range w.state.Tasks {
		if other != task && address.IsValid() && other.Placement.Address == task.Placement.Address {
			w.t.Fatalf("%s and %s share the address %s", task.ID, other.ID, address)
		}
	}
}

func (w *world) pool(name, spec string) {
	w.t.Helper()
	w.put(fmt.Sprintf("{apiVersion: skerry/v1, kind: AddressPool, metadata: {name: %s}, spec: {%s}}", name, spec))
}

func (w *world) tasksOf(app string) []*state.Task {
	return state.SortedTasks(w.state.Apps[key(app)].Tasks)
}

// review does what placement does at each interval of offers.
func (w *world) review() {
	w.t.Helper()
	w.run(3)
	w.todo.Fleet = true
	w.run(3)
}

func (w *world) expectPending(app string, count int, reason string) {
	w.t.Helper()
	w.review()
	if pending := w.state.Apps[key(app)].Pending; pending.Count != count || !strings.Contains(fmt.Sprint(pending.Refusals), reason) {
		w.t.Fatalf("%s has %+v, want %d pending for %q", app, pending, count, reason)
	}
}

func (w *world) expectWithin(app, cidr string) {
	w.t.Helper()
	for _, task := range w.tasksOf(app) {
		if !netip.MustParsePrefix(cidr).Contains(task.Address()) || task.View().Address != task.Placement.Address {
			w.t.Fatalf("%s has the address %q, want one in %s", task.ID, task.View().Address, cidr)
		}
	}
}

func TestNodesTakeBlocksUntilThePoolIsDry(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "b/1")
	w.pool("p", "cidr: 10.1.0.0/25")
	w.apply("web", "replicas: 125, nodeSelector: {skerry/site: a}")
	w.expectPending("web", 1, "has no free address, and its pool no free block")
	w.expectWithin("web", "10.1.0.0/25")
	w.apply("far", "nodeSelector: {skerry/site: b}")
	w.expectPending("far", 1, "no free block")
	w.apply("plain", "hostNetwork: true")
	if w.expectPending("plain", 0, ""); w.tasksOf("plain")[0].View().Address != "192.0.2.1" {
		t.Errorf("a task on its node's network is %+v", w.tasksOf("plain")[0].View())
	}
	w.pool("q", "cidr: 10.2.0.0/24, sites: [b]")
	w.expect("far", "0 0 1")
	w.expectWithin("far", "10.2.0.0/26")
	w.expectPending("web", 1, "no free block")
	w.pool("r", "cidr: 10.3.0.0/24")
	w.expectPending("web", 0, "")
}

func TestTwoFleetsBeginAtDifferentBlocks(t *testing.T) {
	var addresses []netip.Addr
	for _, fleet := range []string{"one", "two"} {
		w := newWorld(t, "a/1")
		w.state.Fleet.Log, w.placer, w.nodes[0].machine = fleet, place.New(), converge.New(converge.Memory{}, 0)
		w.apply("web", "replicas: 1")
		w.expect("web", "1")
		w.expectWithin("web", "10.88.0.0/13")
		addresses = append(addresses, w.tasksOf("web")[0].Address())
	}
	if addresses[0] == addresses[1] {
		t.Errorf("both give %s", addresses[0])
	}
}

func TestABlockAvoidsItsSitesLANAndLeavesWithItsPool(t *testing.T) {
	w := newWorld(t, "a/1")
	w.nodes[0].resource.Network = &schemas.NodeNetwork{Mode: schemas.NetworkRouted, Address: "10.88.0.7/24", Port: 179, Addresses: []string{"10.88.1.9"}}
	w.pool("p", "cidr: 10.88.0.0/16")
	w.settle()
	w.apply("web", "replicas: 2")
	w.expect("web", "2")
	w.expectWithin("web", "10.88.1.64/26")
	w.pool("p", "cidr: 10.1.0.0/24")
	w.apply("web", "replicas: 2, args: [again]")
	w.expect("web", "2")
	w.expectWithin("web", "10.1.0.0/26")
	if blocks := fmt.Sprint(w.state.SiteNetwork("a").Nodes[0].Blocks); blocks != "[10.1.0.0/26]" {
		t.Errorf("the node has the blocks %s", blocks)
	}
}

func TestAddressesWaitForANodeThatIsCutOff(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "b/1")
	w.pool("p", "cidr: 10.1.0.0/26")
	const first = "nodeSelector: {kubernetes.io/hostname: '1', skerry/site: a}"
	w.apply("old", "replicas: 62, "+first)
	w.expect("old", "62 0 0")
	w.nodes[1].cut = true
	w.delete("old")
	w.apply("new", first)
	w.settle()
	w.expectPending("new", 1, "its free addresses wait for a/2, which may still hold them")
	w.nodes[1].cut = false
	w.review()
	w.expect("new", "1 0 0")

	// The block of a node that has left goes to another site, once its own has heard.
	w.nodes[0].cut, w.nodes[1].cut = true, true
	w.about(0, schemas.EventNodeRemoved, schemas.EventData{})
	w.apply("new", "nodeSelector: {skerry/site: b}")
	w.run(40)
	w.expectPending("new", 1, "no free block")
	w.nodes[1].cut = false
	w.review()
	w.expectPending("new", 0, "")
	w.expectWithin("new", "10.1.0.0/26")
}

func TestARestoredLogGivesNoAddressThatItsLostRecordsDid(t *testing.T) {
	w := newWorld(t, "a/1", "a/2")
	w.pool("p", "cidr: 10.1.0.0/16")
	const first = "nodeSelector: {kubernetes.io/hostname: '1'}"
	w.apply("old", first)
	w.expect("old", "1 0")
	backup, records := thawed(t, w.state), len(w.log)
	w.apply("lost", "replicas: 70, "+first)
	w.expect("lost", "70 0")

	w.nodes[1].cut = true
	w.state, w.log, w.placer, w.observer, w.networks = backup, w.log[:records], place.New(), observe.New(keyLife), nil
	w.nodes[0].machine, w.nodes[0].containers, w.nodes[0].network = converge.New(converge.Memory{}, 0), nil, enforced{}
	before := w.state.SiteNetwork("a")
	w.append(state.Intents, state.Event{Type: schemas.EventFleetResumed, Fleet: new(w.state.Fleet.Renamed("next"))})
	if after := w.state.SiteNetwork("a"); after.Revision == before.Revision || after.Log == before.Log {
		t.Errorf("the site's network goes from %d of %s to %d of %s", before.Revision, before.Log, after.Revision, after.Log)
	}
	w.apply("new", "replicas: 70, "+first)
	w.expect("new", "70 0")
}

// churn scales two apps up and down in a small pool while nodes come and go, and counts the addresses that were given again.
func churn(t tester, seed uint64, boastful bool) (reused int) {
	w, random := newWorld(t, "a/1", "a/2", "a/3"), rand.New(rand.NewPCG(seed, 0))
	w.pool("p", fmt.Sprintf("cidr: 10.1.0.0/%d", 24+seed%2))
	for range 30 {
		n := w.nodes[random.IntN(len(w.nodes))]
		n.cut, n.deaf = random.IntN(4) == 0, random.IntN(4) == 0
		w.apply([]string{"web", "db"}[random.IntN(2)], fmt.Sprintf("replicas: %d", 70*random.IntN(2)))
		for range random.IntN(8) {
			for _, n := range w.nodes {
				if boastful {
					n.network.revision = w.state.Networks["a"] - 1
				}
			}
			w.todo.Fleet = true
			w.run(1)
		}
		fresh := &world{state: w.state, policy: w.policy, now: w.now, log: w.log, placer: place.New()}
		for _, n := range w.nodes {
			heard := place.Heard{Offer: n.offer, At: w.now}
			w.placer.Hear(n.id, heard)
			fresh.placer.Hear(n.id, heard)
		}
		if got, want := w.decideAll(), fresh.decideAll(); !reflect.DeepEqual(got, want) {
			t.Fatalf("the index decides %+v, and a new one %+v", got, want)
		}
	}
	given := map[string]bool{}
	for _, e := range w.events {
		if e.Type == schemas.EventTaskPlaced && given[e.Placement.Address] {
			reused++
		} else if e.Type == schemas.EventTaskPlaced {
			given[e.Placement.Address] = true
		}
	}
	if path := difference(thawed(t, w.state), w.state); path != "" {
		t.Fatalf("a snapshot gives another state: %s", path)
	}
	return reused
}

func TestNoAddressIsGivenWhileAnyNodeTakesItForAnotherTasks(t *testing.T) {
	reused := 0
	for seed := range uint64(6) {
		reused += churn(t, seed, false)
	}
	if reused < 100 {
		t.Errorf("only %d addresses were given again, which shows little", reused)
	}
	defer func() {
		if failed, _ := recover().(failure); !strings.Contains(string(failed), "takes for that of") {
			t.Errorf("with nodes that confirm what they have not heard, the check says %q", failed)
		}
	}()
	for seed := range uint64(20) {
		churn(panicky{}, seed, true)
	}
}

func TestOnlyNodesThatIsolateTakeTasksThatNeedIt(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "a/3", "a/4")
	w.nodes[1].resource.Network = nil
	w.nodes[2].resource.Network = &schemas.NodeNetwork{Mode: schemas.NetworkTrial}
	w.nodes[3].resource.Network = &schemas.NodeNetwork{Mode: schemas.NetworkUnable, Reason: "it is not root"}
	w.settle()
	w.put("{apiVersion: skerry/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {matchLabels: {app: db}}}}")
	for app, running := range map[string]string{"web": "1 1 1 0", "db": "1 0 1 0"} {
		w.apply(app, "everyNode: true")
		w.expect(app, running)
		w.expectPending(app, strings.Count(running, "0"), "cannot isolate tasks: it is not root")
	}
	w.expectPending("db", 2, "does not isolate tasks, and a NetworkPolicy selects this app")
	w.apply("plain", "everyNode: true, hostNetwork: true")
	w.expect("plain", "1 1 1 1")
}

func TestASitesNetworkChangesOnlyWithWhatItHolds(t *testing.T) {
	w := newWorld(t, "a/1", "b/1")
	w.apply("web", "nodeSelector: {skerry/site: a}, ports: [{name: http, containerPort: 80, private: true}]")
	w.expect("web", "1 0")
	task := w.tasksOf("web")[0]
	if endpoint := task.View().Endpoints["http"]; endpoint != task.Placement.Address+":80" || !w.state.SiteNetwork("a").Tenants[0].Groups[0].Tasks[0].Started {
		t.Errorf("the endpoint is %s, and the network %+v", endpoint, w.state.SiteNetwork("a"))
	}
	for _, text := range []string{
		"kind: NetworkPolicy, metadata: {name: b}, spec: {podSelector: {}}", "kind: NetworkPolicy, metadata: {name: a}, spec: {podSelector: {}}",
		"kind: Service, metadata: {name: www}, spec: {app: web}", "kind: Tenant, metadata: {name: default, labels: {tier: gold}}, spec: {}",
	} {
		a, b := w.state.SiteNetwork("a"), w.state.SiteNetwork("b")
		w.put("{apiVersion: skerry/v1, " + text + "}")
		if now := w.state.SiteNetwork("a"); now.Revision <= a.Revision || reflect.DeepEqual(now.Tenants, a.Tenants) || !reflect.DeepEqual(w.state.SiteNetwork("b"), b) {
			t.Errorf("after %s, the sites have %+v and %+v", text, now, w.state.SiteNetwork("b"))
		}
	}
	w.append(state.Intents, state.Deletion(state.ObjectKey{Kind: schemas.KindNetworkPolicy, Tenant: schemas.DefaultTenant, Name: "b"}))
	if policies := thawed(t, w.state).SiteNetwork("a").Tenants[0].Policies; len(policies) != 1 || policies[0].Name != "a" {
		t.Errorf("the policies are %+v", policies)
	}
}

func TestABlockOfPortsKeepsItsNodeAndNumbers(t *testing.T) {
	w := newWorld(t, "a/1", "a/2", "a/3")
	w.apply("filler", "everyNode: true, ports: [{name: p, count: 10, protocol: UDP}]")
	w.expect("filler", "1 1 1")
	const spec = "replicas: 2, ports: [{name: rtp, count: 30, protocol: UDP}, {name: http, containerPort: 80}]"
	w.apply("cam", spec)
	w.settle()
	w.delete("filler")
	where := func() (places []string) {
		for _, task := range w.tasksOf("cam") {
			places = append(places, fmt.Sprint(task.Node.ID, task.Placement.HostPorts, task.Serving()))
		}
		return places
	}
	before := where()
	for i, next := range []string{"image: y, " + spec, "image: crash, " + spec, "image: z, strategy: {type: Recreate}, " + spec, "image: y, " + strings.Replace(spec, "30", "50", 1)} {
		w.apply("cam", next)
		w.run(100)
		if w.settle(); !slices.Equal(where(), before) || !w.state.Apps[key("cam")].Current(w.tasksOf("cam")[1]) {
			t.Fatalf("after update %d it is on %v, and was on %v", i, where(), before)
		}
	}
	for _, n := range w.nodes {
		n.broken = true
	}
	placed := w.count(schemas.EventTaskPlaced)
	w.apply("cam", "image: z, "+spec)
	if w.run(40); w.count(schemas.EventTaskPlaced) != placed+1 {
		t.Fatalf("an update that cannot start is tried on %v, and was on %v", where(), before)
	}
	for _, n := range w.nodes {
		n.broken = false
	}
	w.run(100)
	w.apply("cam", "image: x, strategy: {rollingUpdate: {maxUnavailable: 0}}, "+spec)
	w.settle()
	w.expectPending("cam", 1, "set strategy.rollingUpdate.maxUnavailable to 1")
	w.apply("cam", "image: z, nodeSelector: {kubernetes.io/hostname: '3'}, "+spec)
	w.expect("cam", "0 0 2")
}

func TestABlockOfPortsAvoidsTheEphemeralRange(t *testing.T) {
	w := newWorld(t, "a/1")
	w.nodes[0].resource.Network = &schemas.NodeNetwork{Mode: schemas.NetworkRouted, Address: "192.168.0.1/24", Port: 179, Ephemeral: schemas.PortRange{First: 20010, Last: 20059}}
	w.settle()
	w.apply("cam", "replicas: 2, ports: [{name: rtp, count: 30}]")
	if w.expectPending("cam", 1, "no free block of 30 TCP ports outside its ephemeral range"); w.tasksOf("cam")[0].Placement.HostPorts[0] != 20060 {
		t.Errorf("the block is at %v", w.tasksOf("cam")[0].Placement.HostPorts)
	}
}
