package routing

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// request is a TrafficQuestion that has been read.
type request struct {
	protocol           schemas.RouteProtocol
	secure             bool
	host, path, method string
	port               int
	headers            map[string][]string
	from               netip.Addr
}

func readQuestion(q schemas.TrafficQuestion) (r request, err error) {
	const example = "write one such as https://www.example.com/path, or tcp://HOST:PORT"
	if !strings.Contains(q.URL, "://") {
		q.URL = "http://" + q.URL
	}
	target, err := url.Parse(q.URL)
	if err != nil || target.Host == "" {
		return r, fmt.Errorf("%.80q is not a URL; %s", q.URL, example)
	}
	r = request{host: HostName(target.Host), path: CleanPath(target.EscapedPath()), method: strings.ToUpper(cmp.Or(q.Method, "GET")), headers: map[string][]string{}}
	r.port, _ = strconv.Atoi(target.Port())
	switch r.protocol = schemas.RouteProtocol(strings.ToUpper(target.Scheme)); r.protocol {
	case "HTTP", "WS", "HTTPS", "WSS":
		r.protocol, r.secure = schemas.RouteHTTP, r.protocol == "HTTPS" || r.protocol == "WSS"
	case schemas.RouteTCP, schemas.RouteUDP:
		if r.port == 0 {
			return r, fmt.Errorf("%.80q has no port; %s", q.URL, example)
		}
	default:
		return r, fmt.Errorf("%.80q is not a scheme that gateways serve; %s", target.Scheme, example)
	}
	if r.from, err = netip.ParseAddr(q.From); err != nil && q.From != "" {
		return r, fmt.Errorf("from: %.80q is not an address; write one such as 203.0.113.9", q.From)
	}
	for _, header := range q.Headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return r, fmt.Errorf("header: %.80q has no colon; write NAME: VALUE", header)
		}
		name = textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(name))
		r.headers[name] = append(r.headers[name], strings.TrimSpace(value))
	}
	return r, nil
}

// explainer works out one answer.
type explainer struct {
	schemas.TrafficAnswer
	request
	*Steering
	reports []Report
	// tenant is that of the one who asks, if it has one.
	tenant string
	// gateway is the report of the one that the request comes to, or stands for that.
	gateway Report
}

// Explain follows a request by the Config and by what the gateways have reported. With a tenant, it knows only that one's Routes.
func (s *Steering) Explain(reports []Report, q schemas.TrafficQuestion, tenant string) (schemas.TrafficAnswer, error) {
	r, err := readQuestion(q)
	if err != nil {
		return schemas.TrafficAnswer{}, err
	}
	e := &explainer{request: r, Steering: s, tenant: tenant, reports: slices.DeleteFunc(slices.Clone(reports), func(r Report) bool { return r.Type != schemas.GatewayBuiltIn })}
	host, route := e.find()
	if route == nil || tenant != "" && route.Tenant != tenant {
		what := "the host " + r.host
		if r.protocol != schemas.RouteHTTP {
			what = fmt.Sprintf("the port %d/%s", r.port, r.protocol)
		}
		if tenant != "" {
			return schemas.TrafficAnswer{Summary: "No Route of the tenant " + tenant + " has " + what + "."}, nil
		}
		return schemas.TrafficAnswer{Summary: "No Route has " + what + "."}, nil
	}
	if err := e.arrive(q.Site, route.Tenant, len(reports) > 0); err != nil {
		return schemas.TrafficAnswer{}, err
	}
	rule := &route.Rules[0]
	if host != nil {
		if route, rule = e.match(host); rule == nil {
			return e.TrafficAnswer, nil
		}
	}
	e.Route = route.ID
	e.choose(route, rule)
	return e.TrafficAnswer, nil
}

func (e *explainer) notef(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// find returns the Route for a port, or a host and any of its Routes.
func (e *explainer) find() (*Host, *Route) {
	var host *Host
	if e.protocol == schemas.RouteHTTP {
		host = NewTable(e.config.Routes).Host(e.host)
	}
	for _, route := range e.config.Routes {
		if route.Protocol == e.protocol && (host != nil && slices.Contains(route.Hosts, host.Name) || route.Port != 0 && route.Port == e.port) {
			return host, route
		}
	}
	return nil, nil
}

// match returns no rule if the gateway answers by itself.
func (e *explainer) match(host *Host) (*Route, *Rule) {
	e.Host = host.Name
	certified := host.Certificate(e.config) != ""
	if e.secure && !certified {
		e.Summary = "The host " + host.Name + " has no certificate, so the TLS handshake fails; see skerry get routes."
		return nil, nil
	}
	var effort Effort
	for _, entry := range host.Entries {
		tried := schemas.RuleTried{Route: entry.Route.ID, Field: entry.Rule.Field, Match: entry.Rule.String(), Unmet: entry.Unmet(e.method, e.path, e.headers, &effort)}
		if effort.Exceeded() {
			e.Summary = "The path or headers are too long to match against the rules for " + host.Name + ", so a gateway answers 431."
			return nil, nil
		}
		if tried.Unmet != "" && tried.Unmet != "path" && tried.Unmet != "method" {
			tried.Unmet = "header " + strings.ToLower(tried.Unmet)
		}
		if e.Rules = append(e.Rules, tried); tried.Unmet != "" {
			continue
		}
		if entry.Route.HTTPSRedirect && certified && !e.secure && e.gateway.HTTPSPort != 0 {
			e.Route, e.Summary = entry.Route.ID, "The route "+entry.Route.ID+" redirects it to HTTPS; ask about that URL."
			return nil, nil
		}
		return entry.Route, entry.Rule
	}
	e.Summary = "No rule for " + host.Name + " matches, so a gateway answers 404."
	return nil, nil
}

// String has the rule's conditions.
func (r *Rule) String() string {
	words := func(m schemas.TextMatch) string {
		switch {
		case m.Exact != "":
			return " is " + m.Exact
		case m.Prefix != "":
			return " begins with " + m.Prefix
		case m.Regex != "":
			return " matches " + m.Regex
		}
		return " is present"
	}
	var conditions []string
	if r.Path != (schemas.TextMatch{}) {
		conditions = append(conditions, "path"+words(r.Path))
	}
	if len(r.Methods) > 0 {
		conditions = append(conditions, "method is "+strings.Join(r.Methods, " or "))
	}
	for _, header := range r.Headers {
		conditions = append(conditions, header.Name+words(header.Text()))
	}
	return cmp.Or(strings.Join(conditions, ", "), "any request")
}
