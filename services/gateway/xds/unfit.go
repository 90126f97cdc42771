package xds

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

// maxMatches bounds a Route's rules times their hosts, as Envoy needs each spelt out, in a resource that all tenants share.
const maxMatches = 2048

// unfit says why a Route must be left out, lest the client reject the config of all, or is "". It notes the Route's regexes.
func (w *world) unfit(route *routing.Route, known map[string]regex) string {
	if route.Protocol == schemas.RouteTCP && slices.Contains([]int{w.place.httpPort, w.place.httpsPort, w.place.adminPort}, route.Port) {
		return fmt.Sprintf("spec.port: %d is one of Envoy's own; choose another", route.Port)
	}
	matches := 0
	for i := range route.Rules {
		rule := &route.Rules[i]
		matches += cmp.Or(len(rule.Hosts), len(route.Hosts))
		texts := []string{rule.Path.Regex, methodsRegex(rule.Methods)}
		for _, header := range rule.Headers {
			texts = append(texts, header.Regex)
		}
		for _, text := range texts {
			if text == "" {
				continue
			}
			r, found := known[text]
			if !found {
				r = newRegex(text)
			}
			if w.regexes[text] = r; r.size > w.place.regexSize {
				return fmt.Sprintf("spec.%s: the regex %.40q may come to %d steps in Envoy, whose limit is %d; simplify it", rule.Field, text, r.size, w.place.regexSize)
			}
		}
	}
	if matches > maxMatches {
		return fmt.Sprintf("its rules for each of its hosts come to %d, and the limit for Envoy is %d; split it", matches, maxMatches)
	}
	return ""
}

// shortfall says what Envoy cannot do of a Route that it serves all the same, or is "".
func (w *world) shortfall(route *routing.Route) string {
	for _, host := range route.Hosts {
		if key := route.TLS[host]; w.unusable[key] != nil {
			return fmt.Sprintf("Envoy would refuse the certificate %s: %v", key, w.unusable[key])
		}
	}
	switch limit := route.Policy.RateLimit; {
	case route.Protocol == schemas.RouteUDP && shares(route):
		return "spec.backends: Envoy cannot split UDP, and sends all to the heaviest; use one backend, such as a Service"
	case route.Protocol == schemas.RouteUDP && limit.RequestsPerSecond > 0, route.Protocol == schemas.RouteTCP && limit.PerClient:
		return "spec.rateLimit: Envoy cannot limit UDP, or TCP for each client, and lets all through; remove it, or use the built-in gateway"
	}
	return ""
}
