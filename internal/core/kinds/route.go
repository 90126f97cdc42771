package kinds

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/skerry-edge/skerry/schemas"
)

// The most rules of a Route, and backends of a rule.
const (
	MaxRouteRules = 256
	MaxBackends   = 16
)

const (
	maxRouteHosts    = 100
	maxHostLabels    = 16
	maxHeaderMatches = 16
	maxShare         = 1_000_000
	maxHeaderName    = 256
	maxMatchBytes    = 1024
	// maxRegexSteps bounds the program of a regex, and so what it costs for each byte of a request.
	maxRegexSteps = 200
)

var (
	claimForm  = regexp.MustCompile(`^(forwarded|x[-_]real[-_]ip|x[-_]forwarded[-_].*)$`)
	methodForm = regexp.MustCompile(`^[A-Z][-A-Z]{0,31}$`)
	pathForm   = regexp.MustCompile(`^/([-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9A-Fa-f]{2})*$`)
)

func admitRoute(name string, spec *schemas.RouteSpec, errs *FieldErrors) {
	admitHosts("spec.hosts", &spec.Hosts, nil, errs)
	switch spec.Protocol {
	case "", schemas.RouteHTTP:
		spec.Protocol = ""
		if len(spec.Hosts) == 0 {
			errs.add("spec.hosts", "is required", `name the hosts, such as [www.example.com], or ["*"] for all that no other Route has`)
		}
		if spec.Port != 0 {
			errs.add("spec.port", "is for TCP and UDP, as HTTP comes to the gateway's own ports", "remove it, or set protocol; a task's port belongs in backends")
		}
	case schemas.RouteTCP, schemas.RouteUDP:
		checkPlainRoute(spec, errs)
	default:
		errs.add("spec.protocol", fmt.Sprintf("%.80q is not known", spec.Protocol), "use HTTP, which includes gRPC and WebSocket, TCP or UDP")
	}
	if len(spec.Backends)+len(spec.Rules) == 0 {
		errs.add("spec.backends", "is required", "name an app, as in [{app: web, port: http}]")
	}
	admitBackends("spec.backends", spec.Backends, spec.Protocol, errs)
	eachOf("spec.rules", spec.Rules, MaxRouteRules, errs, func(path Path, rule *schemas.RouteRule) { admitRouteRule(path, rule, spec, errs) })
	admitRouteTLS(name, spec, errs)
	admitRoutePolicy(spec, errs)
}

func checkPlainRoute(spec *schemas.RouteSpec, errs *FieldErrors) {
	if spec.Port == 0 {
		errs.add("spec.port", "is required for "+string(spec.Protocol), "say where gateways are to listen, such as 5432")
	} else {
		errs.checkRange("spec.port", spec.Port, 1, lastPort)
	}
	if slices.Contains(spec.Hosts, schemas.AnyHost) {
		errs.add("spec.hosts", `"*" is for HTTP, as other hosts are only names in DNS`, "remove it")
	}
	fields := []string{"rules", "tls", "httpsRedirect", "timeouts.response", "retries.statuses", "retries.perTryTimeout", "outlierDetection"}
	for _, field := range given(fields, len(spec.Rules) > 0, len(spec.TLS) > 0, spec.HTTPSRedirect, spec.Timeouts.Response != "",
		len(spec.Retries.Statuses) > 0, spec.Retries.PerTryTimeout != "", spec.OutlierDetection != schemas.OutlierDetection{}) {
		errs.add(Path("spec."+field), "has no effect with "+string(spec.Protocol), "remove it")
	}
	if spec.Protocol == schemas.RouteUDP && spec.HealthCheck != nil {
		errs.add("spec.healthCheck", "cannot try a UDP port", "remove it, and give the app a readinessProbe")
	}
}

// admitHosts leaves them in lower case and in order. If among is not nil, each must be one of those.
func admitHosts(list Path, hosts *[]string, among []string, errs *FieldErrors) {
	eachOf(list, *hosts, maxRouteHosts, errs, func(path Path, host *string) {
		if err := checkRouteHost(*host); err != nil {
			errs.check(path, err)
		} else if *host = strings.TrimSuffix(strings.ToLower(*host), "."); among != nil && !slices.Contains(among, *host) {
			errs.add(path, *host+" is not one of the Route's hosts", "add it to spec.hosts")
		}
	})
	*hosts = asSet(*hosts)
}

func checkRouteHost(host string) error {
	if host == schemas.AnyHost {
		return nil
	}
	plain := strings.TrimSuffix(strings.TrimPrefix(host, "*."), ".")
	if _, err := netip.ParseAddr(plain); err == nil {
		return fmt.Errorf(`%.80q is an address; use a name, or "*" for requests that name no other Route's host`, host)
	}
	// Lower case would turn some letters of other alphabets into Latin ones.
	if strings.ContainsFunc(plain, func(r rune) bool { return r > '~' }) {
		return fmt.Errorf("%.80q is not in ASCII; write it in Punycode, as xn--", host)
	}
	tooLong := func(label string) bool { return len(label) > schemas.MaxNameLength }
	if len(host) > maxDomainBytes || validation.IsDNS1123Subdomain(strings.ToLower(plain)) != nil || slices.ContainsFunc(strings.Split(plain, "."), tooLong) {
		return fmt.Errorf("%.80q is not a host name; write one such as www.example.com or *.example.com, with no scheme, port or path", host)
	}
	if labels := strings.Count(plain, ".") + 1; labels > maxHostLabels {
		return fmt.Errorf("%.80q has %d labels; use at most %d", host, labels, maxHostLabels)
	}
	if strings.HasSuffix("."+strings.ToLower(plain), ".invalid") {
		return fmt.Errorf("%.80q is under .invalid, which gateways keep for themselves; use .test or .localhost", host)
	}
	return nil
}

func admitRouteRule(path Path, rule *schemas.RouteRule, spec *schemas.RouteSpec, errs *FieldErrors) {
	admitHosts(path.Field("hosts"), &rule.Hosts, spec.Hosts, errs)
	checkTextMatch(path.Field("path"), rule.Path, errs)
	checkMatchedPath(path.Field("path").Field("exact"), rule.Path.Exact, errs)
	checkMatchedPath(path.Field("path").Field("prefix"), rule.Path.Prefix, errs)
	if strings.ContainsFunc(rule.Path.Regex, func(r rune) bool { return r > unicode.MaxASCII }) {
		errs.add(path.Field("path").Field("regex"), "is not in ASCII, and a path is matched in its escaped form", "write other characters as %XX in capitals, such as %C3%A9")
	}
	rule.Path.Prefix = strings.TrimRight(rule.Path.Prefix, "/")
	eachOf(path.Field("methods"), rule.Methods, maxHeaderMatches, errs, func(path Path, method *string) {
		if !methodForm.MatchString(*method) {
			errs.add(path, fmt.Sprintf("%.80q is not a method", *method), "write one in capitals, such as GET")
		}
	})
	rule.Methods = asSet(rule.Methods)
	eachOf(path.Field("headers"), rule.Headers, maxHeaderMatches, errs, func(path Path, header *schemas.HeaderMatch) {
		if len(header.Name) > maxHeaderName || !headerName.MatchString(header.Name) {
			errs.add(path.Field("name"), fmt.Sprintf("%.80q is not the name of a header", header.Name), "write one such as x-canary")
		} else if header.Name = strings.ToLower(header.Name); header.Name == "host" {
			errs.add(path.Field("name"), "the host is not matched as a header", "use the rule's hosts")
		} else if claimForm.MatchString(header.Name) {
			errs.add(path.Field("name"), "gateways remove "+header.Name+" before they match, as a client can forge it", "match another header")
		}
		checkTextMatch(path, header.Text(), errs)
	})
	if len(rule.Backends) == 0 {
		errs.add(path.Field("backends"), "is required", "name an app, as in [{app: web, port: http}]")
	}
	admitBackends(path.Field("backends"), rule.Backends, spec.Protocol, errs)
}

func checkTextMatch(path Path, match schemas.TextMatch, errs *FieldErrors) {
	fields, texts := []string{"exact", "prefix", "regex"}, []string{match.Exact, match.Prefix, match.Regex}
	if match != (schemas.TextMatch{}) {
		errs.checkOne(path, fields, match.Exact != "", match.Prefix != "", match.Regex != "")
	}
	for i, text := range texts {
		if len(text) > maxMatchBytes || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			errs.add(path.Field(fields[i]), "is too long, or holds a control character", fmt.Sprintf("use one line of up to %d bytes", maxMatchBytes))
			return
		}
	}
	if match.Regex == "" {
		return
	}
	parsed, err := syntax.Parse(match.Regex, syntax.Perl)
	if err == nil {
		_, err = syntax.Parse("^(?:"+match.Regex+")$", syntax.Perl) // an open \Q would swallow the end
	}
	if err != nil {
		errs.add(path.Field("regex"), fmt.Sprintf("%.200s", strings.TrimPrefix(err.Error(), "error parsing regexp: ")), "write it in RE2's syntax")
	} else if program, _ := syntax.Compile(parsed.Simplify()); len(program.Inst) > maxRegexSteps {
		errs.add(path.Field("regex"), fmt.Sprintf("comes to %d steps, and the limit is %d", len(program.Inst), maxRegexSteps), "simplify it, or use several rules")
	}
}

func checkMatchedPath(path Path, text string, errs *FieldErrors) {
	dots := func(segment string) bool { return segment == "." || segment == ".." }
	if text != "" && (!pathForm.MatchString(text) || strings.Contains(text, "//") || slices.ContainsFunc(strings.Split(text, "/"), dots)) {
		errs.add(path, fmt.Sprintf("%.80q is not a plain path", text), "write one such as /api, with no query, // or .., and with other characters as %XX")
	}
}

func admitBackends(list Path, backends []schemas.Backend, protocol schemas.RouteProtocol, errs *FieldErrors) {
	total, seen := 0, map[string]bool{}
	eachOf(list, backends, MaxBackends, errs, func(path Path, backend *schemas.Backend) {
		errs.checkOne(path, []string{"app", "service", "clusterService"}, backend.App != "", backend.Service != "", backend.ClusterService != "")
		admitClusterService(path, backend, protocol, errs)
		if backend.App != "" {
			errs.check(path.Field("app"), schemas.CheckName(backend.App))
		}
		if backend.Service != "" {
			errs.check(path.Field("service"), schemas.CheckName(backend.Service))
		}
		if number, numbered := backend.Port.Int(); backend.Port != "" && checkNumberOrName(path.Field("port"), backend.Port, errs) && numbered {
			backend.Port = schemas.IntOrString(strconv.Itoa(number))
		}
		switch {
		case backend.Protocol == "":
		case protocol != "":
			errs.add(path.Field("protocol"), "has no effect with "+string(protocol), "remove it")
		case backend.Protocol != schemas.BackendHTTP2:
			errs.add(path.Field("protocol"), fmt.Sprintf("%.80q is not known", backend.Protocol), "use HTTP2 for a task that speaks that without TLS, or leave it out for HTTP/1.1")
		}
		weight := *cmp.Or(backend.Weight, new(1))
		errs.checkRange(path.Field("weight"), weight, 0, maxShare)
		dropDefault(&backend.Weight, 1)
		same := fmt.Sprintf("%q %q %q %q %v", backend.App, backend.Service, backend.ClusterService, backend.Port, backend.Clusters)
		if seen[same] {
			errs.add(path, "is listed twice", "remove one, and add up their weights")
		}
		total, seen[same] = total+max(weight, -weight), true
	})
	if len(seen) > 0 && total == 0 {
		errs.add(list, "all have the weight 0, so none would get a request", "give one a weight")
	}
}

func admitClusterService(path Path, backend *schemas.Backend, protocol schemas.RouteProtocol, errs *FieldErrors) {
	if backend.ClusterService == "" {
		if backend.Clusters != nil {
			errs.add(path.Field("clusters"), "is for a clusterService", "remove it; an app's Pods are found in every cluster that runs it")
		}
		return
	}
	if namespace, name, _ := strings.Cut(backend.ClusterService, "/"); schemas.CheckName(namespace) != nil || schemas.CheckName(name) != nil {
		errs.add(path.Field("clusterService"), fmt.Sprintf("%.80q is not NAMESPACE/NAME", backend.ClusterService), "write one such as shop/web")
	}
	if backend.Port == "" {
		errs.add(path.Field("port"), "is required with a clusterService", "give the number or name by which the cluster's Ingress has it")
	}
	if protocol == schemas.RouteUDP {
		errs.add(path.Field("clusterService"), "cannot have UDP, as an Ingress names only TCP ports", "name an app")
	}
	if backend.Clusters != nil {
		admitClusterSelector(path.Field("clusters"), backend.Clusters, errs)
	}
}

func admitRouteTLS(name string, spec *schemas.RouteSpec, errs *FieldErrors) {
	covered, written := map[string]bool{}, map[string]bool{}
	eachOf("spec.tls", spec.TLS, maxRouteHosts, errs, func(path Path, entry *schemas.RouteTLS) {
		admitHosts(path.Field("hosts"), &entry.Hosts, spec.Hosts, errs)
		if entry.Issuer != "" {
			errs.check(path.Field("issuer"), schemas.CheckName(entry.Issuer))
			entry.SecretName = cmp.Or(entry.SecretName, name+"-tls")
		}
		if entry.SecretName == "" {
			errs.add(path, "is incomplete", "add secretName, or issuer for a certificate by ACME")
			return
		}
		errs.check(path.Field("secretName"), CheckConfigName(entry.SecretName))
		if issued, named := written[entry.SecretName]; named && (issued || entry.Issuer != "") {
			errs.add(path.Field("secretName"), entry.SecretName+" is also that of another entry, and an issuer writes it", "give each its own secretName")
		}
		written[entry.SecretName] = entry.Issuer != ""
		for _, host := range TLSHosts(spec, entry) {
			if covered[host] {
				errs.add(path.Field("hosts"), host+" has a certificate from an earlier entry", "list the hosts of each")
				return
			}
			if covered[host] = true; host == schemas.AnyHost && entry.Issuer != "" {
				errs.add(path.Field("hosts"), `no issuer certifies "*"`, "list the other hosts")
			}
		}
	})
	if spec.HTTPSRedirect && len(spec.TLS) == 0 {
		errs.add("spec.httpsRedirect", "needs a certificate", "add tls, or remove it")
	}
}

// TLSHosts has those that one of a Route's certificates is for.
func TLSHosts(spec *schemas.RouteSpec, entry *schemas.RouteTLS) []string {
	if len(entry.Hosts) > 0 {
		return entry.Hosts
	}
	return spec.Hosts
}
