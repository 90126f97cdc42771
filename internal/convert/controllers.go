package convert

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// annotated is what an Ingress's annotations ask of its TLS.
type annotated struct {
	issuer, onlyHTTPS *field
	redirect          bool
}

const inRoute = "run skerry convert, and "

var notInternal = loss{refused: true, instead: "what is meant for a private network would be served by every gateway", remedy: "remove it, if the hosts may be public"}

// controllerLosses go by the name of an annotation after its domain, as controllers share their words. The first that matches counts.
var controllerLosses = []struct {
	name *regexp.Regexp
	loss
}{
	{regexp.MustCompile(`(^|[-.])(o?auth|oauth2|jwt|oidc|satisfy)([-.]|$)`), loss{refused: true, instead: "requests would reach the app without that check", remedy: "have the app or a sidecar make it, and remove the annotation"}},
	{regexp.MustCompile(`(white|black|allow|deny)-?list|source-range|-cidrs$|security-groups|^block-`), loss{refused: true, instead: "the hosts would be open to every client", remedy: "have the app or a sidecar refuse the others, and remove the annotation"}},
	{regexp.MustCompile(`modsecurity|owasp|waf|app-protect`), loss{refused: true, instead: "requests would reach the app unfiltered", remedy: "run the filter as a sidecar, and remove the annotation"}},
	{regexp.MustCompile(`snippet|middlewares|^plugins$|^policies$|^(actions|conditions)\.`), loss{refused: true, instead: "what it adds, which may guard access, would not run", remedy: "remove it, if the app can do without"}},
	{regexp.MustCompile(`rewrite|strip-path|path-prefix|replace-path|^rule-type$|^upstream-vhost$`), loss{refused: true, instead: "the app would get each request's path and host unchanged", remedy: "have the app serve them as they are, and remove the annotation"}},
	{regexp.MustCompile(`regex`), loss{refused: true, instead: "the paths would be matched letter by letter", remedy: "remove it, or write a Route with path.regex"}},
	{regexp.MustCompile(`^canary`), loss{refused: true, instead: "it would compete for all of the hosts' requests", remedy: "write one Route, with weights or headers for its backends"}},
	{regexp.MustCompile(`^(permanent|temporal|request)-redirect$|^redirect-to$|^app-root$`), loss{refused: true, instead: "the app would get the requests that are to be redirected", remedy: "have the app redirect them, and remove the annotation"}},
	{regexp.MustCompile(`ssl-passthrough|^(proxy-ssl-|secure-backends|server-ssl|ssl-services)`), loss{refused: true, instead: "the gateway would speak to the app without TLS", remedy: "write a Route with protocol: TCP, or have the app serve plain HTTP"}},
	{regexp.MustCompile(`^limit-|rate-limit`), loss{instead: "the requests are not limited", remedy: inRoute + "give the Route a rateLimit"}},
	{regexp.MustCompile(`timeout`), loss{instead: "the Route has the usual timeouts", remedy: inRoute + "set its timeouts"}},
	{regexp.MustCompile(`affinity|session-cookie|sticky|hash-by`), loss{instead: "each of a client's requests may go to another task", remedy: "keep sessions where every task finds them"}},
	{regexp.MustCompile(`^(issuer|tls-acme)$`), loss{instead: "nothing writes the Secrets of spec.tls", remedy: "name a CertificateIssuer in cert-manager.io/cluster-issuer, or apply the Secrets"}},
}

// annotations reads those that are meant for a controller. One without a domain is a note for people.
func (r *route) annotations(all *field) (asked annotated) {
	for _, a := range all.parts {
		_, name, meant := strings.Cut(a.name, "/")
		on, err := strconv.ParseBool(a.value)
		off := err == nil && !on
		switch {
		case !meant || a.value == "" || hasPrefix(a.name, serverAnnotations) || hasPrefix(a.name, []string{"helm.sh/", "skerry/"}):
		case a.name == issuerAnnotation:
			asked.issuer = a
		case name == "ingress.class":
			ingressClass(a)
		case name == "scheme" && a.value == "internal":
			a.lose(notInternal)
		case name == "ssl-redirect":
			asked.redirect = asked.redirect || !off // some controllers take a port
		case name == "force-ssl-redirect" && !off, name == "ingress.allow-http" && off:
			asked.onlyHTTPS = a
		case name == "backend-protocol":
			r.backendProtocol(a)
		case off && a.value != "0", name == "ingress.allow-http":
		default:
			a.lose(controllerLoss(name))
		}
	}
	return asked
}

func controllerLoss(name string) loss {
	for _, known := range controllerLosses {
		if known.name.MatchString(name) {
			return known.loss
		}
	}
	return loss{instead: "no gateway acts on it"}
}

func (r *route) backendProtocol(a *field) {
	switch strings.ToUpper(strings.TrimSpace(a.value)) {
	case "HTTP", "AUTO_HTTP", "H1":
	case "GRPC", "H2":
		r.protocol = schemas.BackendHTTP2
	default:
		a.lose(loss{refused: true, instead: fmt.Sprintf("the gateway would speak plain HTTP to the app, and not %.40q", a.value), remedy: "use HTTP or GRPC, or write a Route with protocol: TCP"})
	}
}

// ingressClass goes by the name alone to tell one that keeps an Ingress from the public.
func ingressClass(class *field) {
	switch {
	case strings.Contains(class.text(), "internal") || strings.Contains(class.value, "private"):
		class.lose(notInternal)
	case class.value != "":
		class.lose(loss{instead: "every gateway serves the Route, with none of that controller's defaults", remedy: "remove it; a redirect to HTTPS needs the annotation ssl-redirect"})
	}
}
