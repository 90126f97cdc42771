package door_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func (i impostor) network(t *testing.T) (view schemas.SiteNetwork, pages int) {
	t.Helper()
	var packed []byte
	for page := (schemas.NetworkPage{Total: 1}); len(packed) < page.Total; pages++ {
		request, _ := json.Marshal(schemas.NetworkRequest{Revision: page.Revision, Offset: len(packed)})
		if err := json.Unmarshal(i.ask(t, schemas.SubjectNetwork, string(request)), &page); err != nil {
			t.Fatal(err)
		}
		packed = append(packed[:page.Offset], page.Data...)
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.NewDecoder(text).Decode(&view)
	}
	if err != nil {
		t.Fatal(err)
	}
	return view, pages
}

func TestANodeFollowsItsSitesNetwork(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	i := newImpostor(t, c)
	signals, err := i.SubscribeSync(self.SignalSubject(schemas.SignalNetwork))
	if err != nil {
		t.Fatal(err)
	}
	offer := func(enforced uint64) {
		data, _ := json.Marshal(schemas.Offer{Version: schemas.ReportVersion, Network: enforced})
		_ = i.Publish(self.Subject(schemas.SubjectOffer), data)
	}
	describe := func(seq uint32, network schemas.NodeNetwork) string {
		data, _ := json.Marshal(schemas.Report{Version: schemas.ReportVersion, Stamp: schemas.Stamp{Join: i.join, Boot: 1, Seq: seq}, Resource: &schemas.Resource{
			Runtime: "docker", Arch: "amd64", Lines: []schemas.Line{{ISP: "isp", Address: "192.0.2.1", BandwidthBits: 1e9}}, Network: &network,
		}})
		reply, err := i.Request(self.ReportSubject(schemas.ReportResource), data, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		return string(reply.Data)
	}
	network := schemas.NodeNetwork{Mode: schemas.NetworkRouted, Address: "192.168.1.2/24", Port: 179}
	if answer := describe(1, network); !strings.Contains(answer, "network.key") {
		t.Errorf("a routed node without a key is answered %s", answer)
	}
	i.network(t)
	if network.Key = make([]byte, 32); describe(2, network) != "{}" {
		t.Fatal("the node's description is refused")
	}
	if _, err := signals.NextMsg(time.Minute); err != nil {
		t.Fatalf("a change is not signalled: %v", err)
	}

	c.Put("{apiVersion: skerry/v1, kind: AddressPool, metadata: {name: p}, spec: {cidr: 10.88.0.0/16}}")
	c.Put("{apiVersion: skerry/v1, kind: App, metadata: {name: web}, spec: {image: x}}")
	var services []string
	for n := range 500 {
		aliases := make([]string, 12)
		for a := range aliases {
			aliases[a] = strings.ToLower(strings.Join([]string{"a" + rand.Text(), rand.Text(), rand.Text(), rand.Text()}, "."))
		}
		services = append(services, fmt.Sprintf("{apiVersion: skerry/v1, kind: Service, metadata: {name: s%d}, spec: {app: web, aliases: [%s]}}", n, strings.Join(aliases, ",")))
	}
	c.Put(strings.Join(services, "\n---\n"))
	await.True(t, "the task is placed", func() (bool, int) {
		offer(0)
		var command schemas.Command
		_ = json.Unmarshal(i.ask(t, schemas.SubjectFetch, ""), &command)
		return len(command.Tasks) == 1, len(command.Tasks)
	})
	network.Addresses = []string{"10.88.0.1", "198.51.100.1"}
	describe(3, network)
	await.True(t, "the node's new addresses are known", func() (bool, []schemas.Node) {
		nodes, _ := c.Nodes(t.Context(), "")
		return len(nodes[0].Resource.Network.Addresses) > 0, nodes
	})
	view, pages := i.network(t)
	if len(view.Tenants) != 1 || len(view.Tenants[0].Services) != len(services) || pages < 2 {
		t.Fatalf("in %d pages, the network has %d tenants", pages, len(view.Tenants))
	}
	node, task := view.Nodes[0], view.Tenants[0].Groups[0].Tasks[0]
	if got := fmt.Sprint(node.Speaker, node.Blocks, node.Addresses, task.Address); got != "192.168.1.2:179 [10.88.0.0/26] [192.0.2.1 192.168.1.2 198.51.100.1] 10.88.0.1" {
		t.Errorf("got %s", got)
	}

	before, _, _ := signals.Pending()
	await.True(t, "offers that are behind are signalled", func() (bool, int) {
		offer(view.Revision - 1)
		now, _, _ := signals.Pending()
		return now > before+2, now
	})
}
