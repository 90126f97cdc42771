package routing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// reported is the Health that a gateway which serves DNS would have, as far as the centre can tell.
type reported struct {
	config *Config
	// asked is that gateway's report, or nil if there is none.
	asked *Report
	byID  map[string]*Report
}

func (h reported) Up(id string) bool {
	if h.asked != nil {
		return !slices.Contains(h.asked.Unanswered, id)
	}
	return h.byID[id] != nil
}

func (h reported) Serves(id, route string) bool {
	site, _, _ := strings.Cut(id, "/")
	for _, rule := range h.config.Routes[route].Rules {
		for _, target := range rule.Targets {
			if slices.ContainsFunc(h.config.Pools[target.Pool].Endpoints, func(e Endpoint) bool { return e.Site == site && h.byID[id].down(target.Pool, e.Task) == "" }) {
				return true
			}
		}
	}
	return false
}

func (h reported) OnStandby(route string) bool {
	return h.asked != nil && slices.Contains(h.asked.Standby, route)
}

// down says why the gateway, which may be nil, keeps a task out of traffic.
func (r *Report) down(pool, task string) string {
	if r != nil {
		if i := slices.IndexFunc(r.Down, func(d Down) bool { return d.Pool == pool && d.Task == task }); i >= 0 {
			return r.Down[i].Reason
		}
	}
	return ""
}

// arrive finds the gateway that the request comes to: one of a site's, or else the likeliest that DNS gives.
func (e *explainer) arrive(site, tenant string, anyConnected bool) error {
	health, home := reported{config: e.config, byID: map[string]*Report{}}, schemas.CentreSite
	for i := range e.reports {
		if r := &e.reports[i]; health.asked == nil && r.DNSPort != 0 {
			health.asked, home = r, r.Site
		}
		health.byID[e.reports[i].ID()] = &e.reports[i]
	}
	gateways := slices.DeleteFunc(slices.Clone(e.config.Fleet.Gateways), func(g schemas.GatewayInfo) bool { return site != "" && g.Site != site })
	if len(gateways) == 0 {
		if site != "" {
			return fmt.Errorf("site: %.80q has no gateway; see skerry get gateways", site)
		}
		if e.gateway.Vantage = (Vantage{Site: schemas.CentreSite, Inside: true, Local: true}); !anyConnected {
			e.notef("There is no gateway, so this is as one in the centre would see it.")
		}
		return nil
	}
	// With one gateway and no DNS, there is no choice to tell of.
	if routes := e.Routes(e.host); site == "" && (health.asked != nil || len(gateways) > 1) && len(routes) > 0 && routes[0].Tenant == tenant {
		choice, _ := e.ChooseHost(e.host, e.from, home, health)
		if likeliest := e.addDNS(choice); likeliest != "" {
			gateways = slices.DeleteFunc(gateways, func(g schemas.GatewayInfo) bool { return g.ID() != likeliest })
		}
		if health.asked == nil {
			e.notef("No gateway that is connected serves DNS, so that part is how one in the centre would answer.")
		} else if choice.Clients == nil && len(e.config.Fleet.Gateways) > 1 {
			e.notef("The client is in no TrafficMap, so the answer depends on the gateway that is asked. This is that of %s.", health.asked.ID())
		}
	}
	first := gateways[max(0, slices.IndexFunc(gateways, func(g schemas.GatewayInfo) bool { return health.byID[g.ID()] != nil }))]
	if e.Gateway = first.ID(); health.byID[e.Gateway] != nil {
		e.gateway = *health.byID[e.Gateway]
		return nil
	}
	e.gateway.GatewayInfo, e.gateway.Vantage = first, Vantage{Site: first.Site}
	e.notef("The gateway %s is away from the centre. It serves the last config that it had, and what it has found is unknown.", e.Gateway)
	return nil
}

// addDNS returns a gateway of the site with the largest share.
func (e *explainer) addDNS(choice Choice) (likeliest string) {
	e.DNS = &schemas.DNSChoice{ISP: choice.ISP, Sites: []schemas.SiteChoice{}}
	if choice.Range.IsValid() {
		e.DNS.Range = choice.Range.String()
	}
	total, most := 0, 0
	for _, candidate := range choice.Candidates {
		if total += candidate.Weight; candidate.Weight > most {
			most, likeliest = candidate.Weight, candidate.Gateways[0]
		}
	}
	for _, tier := range choice.Tiers {
		for _, site := range tier.Sites {
			basis := tier.Basis
			if site.Trip > 0 {
				basis += ", " + site.Trip.Round(100*time.Microsecond).String()
			}
			if e.tenant == "" {
				basis += fmt.Sprint("; capacity ", site.Capacity)
			}
			row := schemas.SiteChoice{Site: site.Site, Why: site.Why + " (" + basis + ")"}
			if i := slices.IndexFunc(choice.Candidates, func(c Candidate) bool { return c.Site == site.Site }); i >= 0 {
				row.Percent = 100 * float64(choice.Candidates[i].Weight) / float64(total)
				for _, address := range choice.Candidates[i].Addresses {
					row.Addresses = append(row.Addresses, address.String())
				}
			}
			if len(e.DNS.Sites) < maxListed || site.Chosen {
				e.DNS.Sites = append(e.DNS.Sites, row)
			}
		}
	}
	return likeliest
}
