package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// ingress has the fields of every version of Ingress.
type ingress struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            struct {
		Class          string                    `json:"ingressClassName"`
		DefaultBackend ingressBackend            `json:"defaultBackend"`
		Backend        ingressBackend            `json:"backend"`
		TLS            []networkingv1.IngressTLS `json:"tls"`
		Rules          []struct {
			Host string `json:"host"`
			HTTP struct {
				Paths []struct {
					Path     string         `json:"path"`
					PathType string         `json:"pathType"`
					Backend  ingressBackend `json:"backend"`
				} `json:"paths"`
			} `json:"http"`
		} `json:"rules"`
	} `json:"spec"`
}

type ingressBackend struct {
	networkingv1.IngressBackend `json:",inline"`

	ServiceName string             `json:"serviceName"`
	ServicePort intstr.IntOrString `json:"servicePort"`
}

// route is what an Ingress becomes.
type route struct {
	schemas.RouteSpec
	batch  *batch
	object *object
	// hosts has the field that first names each of Hosts.
	hosts map[string]*field
	// protocol is that of every backend.
	protocol string
	// followed has the backends whose Services have been looked for.
	followed map[schemas.Backend]bool
}

func (b *batch) ingress(o *object) {
	o.metadata()
	o.dropDots("a Route's")
	from := o.at("spec")
	from.failHoles()
	r := &route{batch: b, object: o, hosts: map[string]*field{}, followed: map[schemas.Backend]bool{}}
	o.origins[specPath], o.origins["spec.hosts"] = from, from.at("rules")
	ingressClass(from.at("ingressClassName"))
	asked := r.annotations(o.at("metadata", "annotations"))

	for _, rule := range from.at("rules").parts {
		host := r.addHost(rule.at("host"))
		for _, path := range rule.at("http", "paths").parts {
			r.addRule(host, path)
		}
	}
	// Beside rules, it is for their hosts. To claim all others too would take "*" from every other tenant.
	if fallback := either(from.at("defaultBackend"), from.at("backend")); fallback.present {
		if r.Backends = r.backends(fallback, "spec.backends"); len(r.Hosts) == 0 {
			r.addHost(from.at("rules", "host"))
		}
	}
	if len(r.Backends)+len(r.Rules) == 0 {
		if from.take(); len(o.Errors)+len(o.Refusals) == 0 {
			from.fail("leads to no Service", "add rules with http.paths, or a defaultBackend")
		}
		return
	}
	r.certificates(from.at("tls"), asked.issuer)
	r.redirect(asked)
	for i := range r.Rules {
		if len(r.Rules[i].Hosts) == len(r.Hosts) {
			r.Rules[i].Hosts = nil
		}
	}
	if o.admit(schemas.KindRoute, &r.RouteSpec); b.planning {
		o.Manifest = nil
	}
}

// either is today's field, unless only that of an older version is there.
func either(today, older *field) *field {
	if !today.present && older.present {
		return older
	}
	return today
}

// hostOf leaves one that is not in ASCII as it is, to be refused.
func hostOf(from *field) string {
	host := cmp.Or(from.text(), schemas.AnyHost)
	if strings.ContainsFunc(host, func(r rune) bool { return r > '~' }) {
		return host
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

func (r *route) addHost(from *field) string {
	host := hostOf(from)
	if r.hosts[host] == nil {
		r.object.origins[specPath.Field("hosts").Index(len(r.Hosts))] = from
		r.Hosts, r.hosts[host] = append(r.Hosts, host), from
	}
	return host
}

func (r *route) addRule(host string, from *field) {
	at, text := specPath.Field("rules").Index(len(r.Rules)), cmp.Or(from.at("path").text(), "/")
	rule := schemas.RouteRule{Hosts: []string{host}, Path: schemas.TextMatch{Prefix: text}}
	switch from.at("pathType").choice("ImplementationSpecific", "Prefix", "Exact") {
	case "Exact":
		rule.Path = schemas.TextMatch{Exact: text}
	case "ImplementationSpecific":
		// The controllers of some clouds write a prefix so.
		if strings.HasSuffix(text, "/*") {
			rule.Path.Prefix = strings.TrimSuffix(text, "*")
		}
		if strings.ContainsAny(rule.Path.Prefix, `*+?$^|\()[]{}`) {
			from.take().at("path").lose(loss{refused: true, instead: "it looks like a pattern, and would be matched letter by letter", remedy: "use pathType: Prefix or Exact, or write a Route with path.regex"})
			return
		}
	}
	if rule.Backends = r.backends(from.at("backend"), at.Field("backends")); rule.Backends == nil {
		return
	}
	origins := r.object.origins
	origins[at], origins[at.Field("hosts").Index(0)] = from, r.hosts[host]
	origins[at.Field("path").Field("exact")], origins[at.Field("path").Field("prefix")] = from.at("path"), from.at("path")
	r.Rules = append(r.Rules, rule)
}

// backends has the one of an Ingress's backend, or none if it has said what is wrong with that.
func (r *route) backends(from *field, list kinds.Path) []schemas.Backend {
	if resource := from.at("resource"); resource.present {
		resource.lose(loss{refused: true, instead: "a gateway leads only to tasks", remedy: "serve it from an app, and name that one's Service"})
		return nil
	}
	name, ports := either(from.at("service", "name"), from.at("serviceName")), from.at("service", "port")
	port := either(either(ports.at("number"), ports.at("name")), from.at("servicePort"))
	switch {
	case name.text() == "":
		from.take()
		name.fail("is required", "name the Service that gets the requests")
		return nil
	case port.text() == "" || ports.at("number").present && ports.at("name").present:
		ports.fail("needs either a number or a name", "give one, of a port of the Service")
		return nil
	}
	backend := schemas.Backend{Service: name.value, Port: schemas.IntOrString(port.value), Protocol: r.protocol}
	origins, at := r.object.origins, list.Index(0)
	origins[list], origins[at], origins[at.Field("service")], origins[at.Field("port")] = from, from, name, port
	if !r.followed[backend] {
		r.followed[backend] = true
		r.publish(name, port)
	}
	return []schemas.Backend{backend}
}

// publish opens the ports that a backend leads to, as a gateway reaches a private one only through the centre.
func (r *route) publish(name, port *field) {
	service := r.batch.named[objectKey{"Service", r.object.tenant, name.value}]
	if service != nil && service.at("spec", "type").value == "ExternalName" {
		name.lose(loss{refused: true, instead: service.title() + " is an ExternalName, and a gateway leads only to tasks", remedy: "run a proxy for that host as an app, and name its Service"})
		return
	}
	if service == nil || len(service.targets) == 0 {
		name.warn("publishes no port, as it leads to no workload of this apply", "apply it together with the Service and its workload; a gateway reaches a private port only through the centre")
		return
	}
	found := false
	for _, target := range service.targets {
		if target.Protocol != schemas.TCP || target.Name != port.value && fmt.Sprint(target.Port) != port.value {
			continue
		}
		found = true
		ports := target.app.Ports
		if i := slices.IndexFunc(ports, func(p schemas.Port) bool { return p.ContainerPort == target.number && p.Protocol == schemas.TCP }); i >= 0 && ports[i].Private {
			ports[i].Private = false
			port.warn(fmt.Sprintf("publishes the port %d of %s for the gateways, so whoever reaches its nodes can call it with any path", target.number, target.app.object.title()),
				"to keep it private, apply the Ingress by itself, and its requests go through the centre")
		}
	}
	if !found {
		port.warn(fmt.Sprintf("%s has no TCP port %.80q that leads to a workload, so its requests will fail", service.title(), port.value), "use the name or number of one of its ports, and not a targetPort")
	}
}
