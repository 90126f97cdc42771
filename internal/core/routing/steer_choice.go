package routing

import (
	"net/netip"
	"slices"
	"time"
)

// Choice is where a client is sent, and why.
type Choice struct {
	Match
	// Route is the ID of the one that decides.
	Route string
	// Tiers has every site with a gateway, the most wanted first.
	Tiers []ChoiceTier
	// Candidates share the clients. There are none only if no gateway has an address.
	Candidates []Candidate
}

// ChoiceTier is some sites that are equally good for a client.
type ChoiceTier struct {
	Sites []SiteChoice
	// Standby is set for the standby sites of a failover, and OnLine for sites that answer on a line to the client's ISP.
	Standby, OnLine bool
	// Basis says what gives the tier its place, as in "by the round trip from harbour".
	Basis string
}

// SiteChoice is how one site has fared.
type SiteChoice struct {
	Site     string
	Capacity int
	// Trip is the round trip that the tier's Basis speaks of, if it is Known.
	Trip   time.Duration
	Known  bool
	Chosen bool
	// Why is a sentence on why it is chosen or passed over.
	Why string
}

// Candidate is a chosen site, with those of its gateways, by ID, and of their addresses that the client may be given.
type Candidate struct {
	Site      string
	Weight    int
	Gateways  []string
	Addresses []netip.Addr
}

// ChooseHost picks sites for a client of a HostName, as DNS does. home is the site of the gateway that is asked.
// It reports whether any Route has that name.
func (s *Steering) ChooseHost(name string, client netip.Addr, home string, health Health) (Choice, bool) {
	routes := s.Routes(name)
	if len(routes) == 0 {
		return Choice{}, false
	}
	return s.Answer(Question{Routes: routes, Match: s.Match(client), Home: home}, health), true
}

// Question is all that a Choice depends on, apart from health.
type Question struct {
	// Routes has at least one, and the first leads.
	Routes []*Route
	Match  Match
	Home   string
	// OnlyIPv4 leaves out every other address, and the gateways that then have none.
	OnlyIPv4 bool
}

// Answer chooses, of the sites that are fittest, those in the first tier that has any.
func (s *Steering) Answer(q Question, health Health) Choice {
	offers, best := make(map[string]*offer, len(s.sites)), unfit
	var sites []string
	for _, site := range s.sites {
		if o := offerOf(site, &q, health); len(o.Addresses) > 0 {
			o.Weight = max(s.config.Fleet.Capacity[site.name], 1)
			offers[site.name], best, sites = o, max(best, o.fitness), append(sites, site.name)
		}
	}
	lead := q.Routes[0]
	onStandby := len(lead.Policy.Primary) > 0 && health.OnStandby(lead.ID)
	choice := Choice{Match: q.Match, Route: lead.ID, Tiers: s.tiers(&q, sites, offers, onStandby)}
	var winner *ChoiceTier
	for i := range choice.Tiers {
		tier := &choice.Tiers[i]
		for j := range tier.Sites {
			site := &tier.Sites[j]
			o := offers[site.Site]
			// Where nothing answers, the fault may well be the asker's, so none is left out.
			if site.Chosen = o.fitness == best && (winner == nil || winner == tier || best <= silent); site.Chosen {
				winner, choice.Candidates = tier, append(choice.Candidates, o.Candidate)
			}
			site.Capacity, site.Why = o.Weight, why(o, best, tier, winner)
		}
	}
	return choice
}

func why(o *offer, best fitness, tier, winner *ChoiceTier) string {
	switch {
	case o.fitness < best:
		return passedOver[o.fitness]
	case tier == winner && tier.Standby && best == serving:
		return "It is a standby that serves the Route, and no primary site has been well for long enough."
	case tier == winner:
		return chosen[best]
	case winner.Standby && !tier.Standby && !o.barred:
		return "It is a primary site, and has the traffic back once it has been well for failbackAfter."
	case tier.Standby && !winner.Standby:
		return "It is a standby, and a primary site can take the traffic."
	case winner.OnLine && !tier.OnLine:
		return "It does not answer on a line to the client's ISP, and another site does."
	}
	return "It could take the traffic, but a site before it can too."
}

var (
	chosen = [...]string{
		unfit:       "No gateway listens for HTTP, so all are given.",
		silent:      "No gateway answers, so all are given.",
		relaying:    "No site has both a healthy task and a gateway that answers, so this gateway passes the traffic on.",
		servingSome: "No site serves the Route that leads, and this one serves another of the host's.",
		serving:     "It is in the first tier with a gateway that answers and has a healthy task in its site.",
	}
	passedOver = [...]string{
		unfit:       "Its gateways do not listen for HTTP.",
		silent:      "Its gateways do not answer.",
		relaying:    "It has no healthy task that may serve the Route.",
		servingSome: "It serves another of the host's Routes, but not the one that leads.",
	}
)

// Draw picks a candidate by weight, given a random number. It reports whether there is any.
func Draw(candidates []Candidate, random uint64) (Candidate, bool) {
	var total uint64
	for i := range candidates {
		total += uint64(candidates[i].Weight)
	}
	random %= max(total, 1)
	for _, candidate := range candidates {
		if random < uint64(candidate.Weight) {
			return candidate, true
		}
		random -= uint64(candidate.Weight)
	}
	return Candidate{}, false
}

// InFamily returns the candidates that have addresses of IPv6, or else of IPv4, with only those.
func InFamily(candidates []Candidate, v6 bool) (kept []Candidate) {
	for _, c := range candidates {
		if c.Addresses = slices.DeleteFunc(slices.Clone(c.Addresses), func(a netip.Addr) bool { return a.Is6() != v6 }); len(c.Addresses) > 0 {
			kept = append(kept, c)
		}
	}
	return kept
}
