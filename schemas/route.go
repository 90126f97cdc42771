package schemas

// KindRoute is the kind whose spec is a RouteSpec.
const KindRoute = "Route"

// AnyHost stands, among a Route's hosts, for every name that no other Route has.
const AnyHost = "*"

// RouteProtocol is what a Route's clients speak.
type RouteProtocol string

// The protocols of a Route. HTTP, which is the default, includes HTTP/2, gRPC and WebSocket.
const (
	RouteHTTP RouteProtocol = "HTTP"
	RouteTCP  RouteProtocol = "TCP"
	RouteUDP  RouteProtocol = "UDP"
)

// RouteSpec leads the traffic for some host names, or for one port of the gateways, to a tenant's tasks.
// Its times are text such as 500ms or 1m.
type RouteSpec struct {
	// Hosts may begin with "*.", which stands for one label or more. For TCP and UDP they are only names in DNS.
	Hosts    []string      `json:"hosts,omitempty"`
	Protocol RouteProtocol `json:"protocol,omitempty"`
	// Port is where gateways listen for a TCP or UDP Route.
	Port int `json:"port,omitempty"`
	// Backends get what none of Rules matches.
	Backends []Backend   `json:"backends,omitempty"`
	Rules    []RouteRule `json:"rules,omitempty"`

	TLS []RouteTLS `json:"tls,omitempty"`
	// HTTPSRedirect sends a plain request to HTTPS, once its host has a certificate.
	HTTPSRedirect bool `json:"httpsRedirect,omitempty"`

	Timeouts         RouteTimeouts    `json:"timeouts,omitzero"`
	Retries          Retries          `json:"retries,omitzero"`
	RateLimit        *RateLimit       `json:"rateLimit,omitempty"`
	CircuitBreaker   CircuitBreaker   `json:"circuitBreaker,omitzero"`
	HealthCheck      *HealthCheck     `json:"healthCheck,omitempty"`
	OutlierDetection OutlierDetection `json:"outlierDetection,omitzero"`
	Failover         *Failover        `json:"failover,omitempty"`
}

// RouteRule is the requests that meet all of its conditions. Of those that match, the most specific rule wins.
type RouteRule struct {
	// Hosts narrows it to some of the Route's.
	Hosts    []string      `json:"hosts,omitempty"`
	Path     TextMatch     `json:"path,omitzero"`
	Methods  []string      `json:"methods,omitempty"`
	Headers  []HeaderMatch `json:"headers,omitempty"`
	Backends []Backend     `json:"backends"`
}

// TextMatch sets at most one of its fields. The Prefix of a path is whole segments, and a Regex (RE2) must match all of the text.
type TextMatch struct {
	Exact  string `json:"exact,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	Regex  string `json:"regex,omitempty"`
}

// HeaderMatch is a TextMatch for one header. With only a Name, the header must be present.
type HeaderMatch struct {
	Name   string `json:"name"`
	Exact  string `json:"exact,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	Regex  string `json:"regex,omitempty"`
}

// Text is what the header's value must match.
func (h HeaderMatch) Text() TextMatch {
	return TextMatch{Exact: h.Exact, Prefix: h.Prefix, Regex: h.Regex}
}

// BackendHTTP2 is the protocol of a Backend that speaks HTTP/2 without TLS. A gRPC call is always passed on so.
const BackendHTTP2 = "HTTP2"

// Backend is the ready tasks and Pods of an App or of the apps that a Service selects, or the ready Pods of a Service in attached clusters.
type Backend struct {
	App     string `json:"app,omitempty"`
	Service string `json:"service,omitempty"`
	// Port is the name of one, or its number in the container or the Service. It may be left out if there is only one.
	Port IntOrString `json:"port,omitempty"`
	// Weight is its share of the traffic, and 1 by default.
	Weight *int `json:"weight,omitempty"`
	// Protocol is empty for HTTP/1.1, or BackendHTTP2.
	Protocol string `json:"protocol,omitempty"`
	// ClusterService is NAMESPACE/NAME. It counts in the clusters whose ingressTenant has the Route, and where a marked Ingress names it with Port.
	ClusterService string `json:"clusterService,omitempty"`
	// Clusters narrows that to some of them.
	Clusters *ClusterSelector `json:"clusters,omitempty"`
}

// A Secret of the type SecretTLS has a chain of certificates and its key, in PEM.
const (
	SecretTLS      = "kubernetes.io/tls"
	KeyCertificate = "tls.crt"
	KeyPrivate     = "tls.key"
)

// AnnotationIssuer names the CertificateIssuer that filled a Secret.
const AnnotationIssuer = "skerry/issuer"

// RouteTLS gives some of a Route's hosts, or all, the certificate in a Secret.
type RouteTLS struct {
	Hosts      []string `json:"hosts,omitempty"`
	SecretName string   `json:"secretName,omitempty"`
	// Issuer names a CertificateIssuer. The centre then writes the Secret itself, by default as ROUTE-tls, and renews it.
	Issuer string `json:"issuer,omitempty"`
}

// RouteTimeouts bound how long a gateway waits.
type RouteTimeouts struct {
	// Connect is for one try to reach a task.
	Connect string `json:"connect,omitempty"`
	// Response is for the headers of a response, from the end of the request and over all tries. 0s is no limit.
	Response string `json:"response,omitempty"`
	// Idle ends a response, a connection or a flow that carries nothing for so long.
	Idle string `json:"idle,omitempty"`
}

// Retries says when a request goes to another task. One that may have arrived is repeated only if its method is idempotent.
type Retries struct {
	// Attempts counts the tries after the first.
	Attempts *int `json:"attempts,omitempty"`
	// Statuses are answers that count as a failed try.
	Statuses      []int  `json:"statuses,omitempty"`
	PerTryTimeout string `json:"perTryTimeout,omitempty"`
	// BudgetPercent bounds the retries, as a share of the requests.
	BudgetPercent int `json:"budgetPercent,omitempty"`
}

// RateLimit bounds the requests, connections or flows that each gateway lets through.
type RateLimit struct {
	RequestsPerSecond int `json:"requestsPerSecond"`
	Burst             int `json:"burst,omitempty"`
	// PerClient gives each client's address that much.
	PerClient bool `json:"perClient,omitempty"`
}

// CircuitBreaker bounds what each gateway has under way at one backend. What is beyond that is refused at once.
type CircuitBreaker struct {
	MaxRequests int `json:"maxRequests,omitempty"`
}

// HealthCheck has gateways try each task: with a GET of Path or, without one, by connecting.
type HealthCheck struct {
	Path               string `json:"path,omitempty"`
	Interval           string `json:"interval,omitempty"`
	Timeout            string `json:"timeout,omitempty"`
	UnhealthyThreshold int    `json:"unhealthyThreshold,omitempty"`
	HealthyThreshold   int    `json:"healthyThreshold,omitempty"`
}

// OutlierDetection takes a task that keeps answering with 5xx out of traffic for a time.
type OutlierDetection struct {
	// ConsecutiveErrors is 0 for never.
	ConsecutiveErrors *int   `json:"consecutiveErrors,omitempty"`
	EjectFor          string `json:"ejectFor,omitempty"`
	MaxEjectedPercent int    `json:"maxEjectedPercent,omitempty"`
}

// Failover keeps the traffic in the Primary sites while any of them can serve.
type Failover struct {
	Primary []string `json:"primary"`
	// Standby is every other site by default. If it is given, a site in neither list gets nothing.
	Standby []string `json:"standby,omitempty"`
	// FailbackAfter is how long a primary site must have been well before it has the traffic back.
	FailbackAfter string `json:"failbackAfter,omitempty"`
}
