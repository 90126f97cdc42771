package routing

import "net/netip"

// Choose is ChooseHost for one Route.
func (s *Steering) Choose(route *Route, client netip.Addr, home string, health Health) Choice {
	return s.Answer(Question{Routes: []*Route{route}, Match: s.Match(client), Home: home}, health)
}
