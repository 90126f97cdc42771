package routing_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/schemas"
)

func explained(t *testing.T) (*routing.Config, []routing.Report) {
	c := routingtest.WithRoute(t, routing.Empty(), "acme/web", `{hosts: [www.test], backends: [{app: web, weight: 9}, {app: next}, {app: none, weight: 90}],
		rules: [{path: {prefix: /api}, headers: [{name: x-next}], backends: [{app: next}]}]}`)
	c = routingtest.WithRoute(t, c, "acme/db", `{protocol: TCP, port: 5432, backends: [{app: web}], failover: {primary: [hill]}}`)
	c = routingtest.WithTasks(c, "web", routingtest.At("web-1", "harbour", "10.0.0.1:80"), routingtest.At("web-2", "hill", "10.0.1.1:80"))
	c = routingtest.WithTasks(c, "next", routingtest.At("next-1", "harbour", "10.0.0.1:81"))
	c.Fleet = &routing.Fleet{Clients: []schemas.ClientRange{{CIDRs: []string{"203.0.113.0/24"}, Sites: []string{"hill"}}}}
	var reports []routing.Report
	for i, site := range []string{"harbour", "hill"} {
		info := schemas.GatewayInfo{Site: site, Name: "g", HTTPPort: 80, DNSPort: 53, Addresses: []schemas.GatewayAddress{{IP: netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)})}}}
		c.Fleet.Gateways = append(c.Fleet.Gateways, info)
		reports = append(reports, routing.Report{Gateway: schemas.Gateway{GatewayInfo: info, Type: schemas.GatewayBuiltIn}, Vantage: routing.Vantage{Site: site}})
	}
	return c, reports
}

func chosenOf(answer schemas.TrafficAnswer) (tasks []string) {
	for _, backend := range answer.Backends {
		for _, task := range backend.Tasks {
			if task.Chosen {
				tasks = append(tasks, task.Task+" "+task.Via)
			}
		}
	}
	return tasks
}

func TestAnExplanationFollowsDNSTheRulesAndWhatGatewaysReport(t *testing.T) {
	c, reports := explained(t)
	ask := func(q schemas.TrafficQuestion) schemas.TrafficAnswer {
		answer, err := routing.NewSteering(c).Explain(reports, q, "")
		require.NoError(t, err)
		return answer
	}
	near := schemas.TrafficQuestion{URL: "WWW.test/api/x", From: "203.0.113.9"}
	answer := ask(near)
	require.Equal(t, "hill/g", answer.Gateway)
	require.Equal(t, schemas.RuleTried{Route: "acme/web", Field: "rules[0]", Match: "path begins with /api, x-next is present", Unmet: "header x-next"}, answer.Rules[0])
	require.Equal(t, []string{"web-2 10.0.1.1:80", "next-1 relay"}, chosenOf(answer))
	require.Equal(t, []float64{90, 10, 0}, []float64{answer.Backends[0].Percent, answer.Backends[1].Percent, answer.Backends[2].Percent})
	require.Equal(t, []string{"next-1 10.0.0.1:81"}, chosenOf(ask(schemas.TrafficQuestion{URL: "www.test/a/../api", Site: "harbour", Headers: []string{"X-Next: 1"}})))

	reports[1].Down = []routing.Down{{Pool: "acme/web/web", Task: "web-2", Reason: "it refuses connections"}}
	require.Equal(t, "harbour/g", ask(near).Gateway)
	answer = ask(schemas.TrafficQuestion{URL: "www.test", Site: "hill"})
	require.Equal(t, []string{"web-1 relay", "next-1 relay"}, chosenOf(answer))
	require.Equal(t, "out of traffic: it refuses connections", answer.Backends[0].Tasks[1].Why)

	db := schemas.TrafficQuestion{URL: "tcp://any:5432", Site: "harbour"}
	require.Equal(t, []string{"web-2 relay"}, chosenOf(ask(db)))
	reports[0].Standby = []string{"acme/db"}
	require.Equal(t, []string{"web-1 10.0.0.1:80"}, chosenOf(ask(db)))

	for url, want := range map[string]string{"https://www.test": "has no certificate", "other.test": "No Route has the host other.test", "udp://any:5432": "the port 5432/UDP"} {
		answer = ask(schemas.TrafficQuestion{URL: url})
		require.False(t, answer.Served)
		require.Contains(t, answer.Summary, want)
	}
}

func TestAnExplanationTellsATenantNothingOfAnothersHosts(t *testing.T) {
	c, reports := explained(t)
	held, _ := routing.NewSteering(c).Explain(reports, schemas.TrafficQuestion{URL: "www.test"}, "rival")
	free, _ := routing.NewSteering(routing.Empty()).Explain(reports, schemas.TrafficQuestion{URL: "www.test"}, "rival")
	require.Equal(t, free, held)
}

func TestAQuestionThatCannotBeReadIsRefused(t *testing.T) {
	c, reports := explained(t)
	for want, q := range map[string]schemas.TrafficQuestion{
		"is not a URL": {URL: "http://"}, "is not a scheme": {URL: "ftp://www.test"}, "has no port": {URL: "tcp://www.test"},
		"is not an address": {URL: "www.test", From: "here"}, "has no colon": {URL: "www.test", Headers: []string{"a"}}, "has no gateway": {URL: "www.test", Site: "x"},
	} {
		_, err := routing.NewSteering(c).Explain(reports, q, "")
		require.ErrorContains(t, err, want)
	}
}
