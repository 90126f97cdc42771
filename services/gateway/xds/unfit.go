package xds

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

// Envoy needs each rule spelt out for each of its hosts, and up to three times, in one resource that all tenants share.
const (
	maxTenantBytes = 16 << 20
	// matchBytes is about what one such route takes, apart from its text.
	matchBytes = 450
)

// unfit says why a Route must be left out, lest the client reject the config of all, or is "".
// It notes the Route's regexes, and adds its size to what its tenant has spent.
func (w *world) unfit(route *routing.Route, known map[string]regex, spent map[string]int) string {
	if route.Protocol == schemas.RouteTCP && slices.Contains([]int{w.place.httpPort, w.place.httpsPort, w.place.adminPort}, route.Port) {
		return fmt.Sprintf("spec.port: %d is one of Envoy's own; choose another", route.Port)
	}
	total := spent[route.Tenant]
	for i := range route.Rules {
		rule := &route.Rules[i]
		bytes, texts := matchBytes, []schemas.TextMatch{rule.Path, {Regex: methodsRegex(rule.Methods)}}
		for _, header := range rule.Headers {
			bytes, texts = bytes+len(header.Name), append(texts, header.Text())
		}
		for _, target := range rule.Targets {
			bytes += len(target.Pool)
		}
		for _, text := range texts {
			if bytes += len(text.Exact) + len(text.Prefix); text.Regex == "" {
				continue
			}
			r, found := known[text.Regex]
			if !found {
				r = newRegex(text.Regex)
			}
			if w.regexes[text.Regex] = r; r.size > w.place.regexSize {
				return fmt.Sprintf("spec.%s: the regex %.40q may come to %d steps in Envoy, whose limit is %d; simplify it", rule.Field, text.Regex, r.size, w.place.regexSize)
			}
			bytes += r.size
		}
		total += 3 * bytes * cmp.Or(len(rule.Hosts), len(route.Hosts))
	}
	if total > maxTenantBytes {
		return fmt.Sprintf("with it, the tenant's rules for each of their hosts come to over %d MiB in Envoy; use fewer, or wildcards for the hosts", maxTenantBytes>>20)
	}
	spent[route.Tenant] = total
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
