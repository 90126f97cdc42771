package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// wildcardOver is the wildcard that stands for a host in a certificate or an Ingress: for its first label alone.
func wildcardOver(host string) string {
	_, parent, _ := strings.Cut(host, ".")
	return "*." + parent
}

// certificates gives each of the Route's hosts that of the first entry which names it; else of one whose
// wildcard covers it; else of one with no hosts. An Ingress's entries may overlap, and name further hosts.
func (r *route) certificates(list, issuer *field) {
	var unnamed *field
	var entries []*field
	named := map[string]*field{}
	for _, entry := range list.parts {
		if entry.take().at("secretName").value == "" && issuer == nil {
			entry.lose(loss{instead: "it has no secretName, and gateways have no default certificate", remedy: "name a Secret of the type " + schemas.SecretTLS})
			continue
		}
		if entries = append(entries, entry); len(entry.at("hosts").parts) == 0 {
			unnamed = cmp.Or(unnamed, entry)
		}
		for _, from := range entry.at("hosts").parts {
			host := hostOf(from)
			if named[host] = cmp.Or(named[host], entry); r.hosts[host] == nil && (!strings.HasPrefix(host, "*.") || r.hosts[schemas.AnyHost] != nil) {
				r.addCertified(from)
			}
		}
	}

	// An issuer writes each Secret once, so the entries that share one are joined.
	bySecret, used := map[string]int{}, map[*field]bool{}
	for _, host := range r.Hosts {
		entry := cmp.Or(named[host], named[wildcardOver(host)], unnamed)
		if entry == nil || host == schemas.AnyHost && issuer != nil {
			continue
		}
		secret, origins := entry.at("secretName").value, r.object.origins
		i, known := bySecret[secret]
		if !known {
			i, bySecret[secret], r.TLS = len(r.TLS), len(r.TLS), append(r.TLS, schemas.RouteTLS{SecretName: secret})
		}
		at, tls := specPath.Field("tls").Index(i), &r.TLS[i]
		if origins[at] = cmp.Or(origins[at], entry); issuer != nil {
			tls.Issuer, origins[at.Field("issuer")] = issuer.value, issuer
		}
		origins[at.Field("hosts").Index(len(tls.Hosts))] = r.hosts[host]
		tls.Hosts, used[entry] = append(tls.Hosts, host), true
	}
	for _, entry := range entries {
		if !used[entry] {
			entry.lose(loss{instead: "no host of the rules gets its certificate", remedy: "list in its hosts one that a rule has, and no earlier entry"})
		}
	}
	if issuer != nil && len(list.parts) == 0 {
		issuer.lose(loss{instead: "there is no entry in spec.tls to get a certificate for", remedy: "add one, with hosts and a secretName"})
	}
}

// addCertified adds a host that only a certificate names, with the rules that its requests would meet.
func (r *route) addCertified(from *field) {
	like := wildcardOver(hostOf(from))
	if r.hosts[like] == nil {
		like = schemas.AnyHost
	}
	if r.hosts[like] == nil {
		from.lose(loss{instead: fmt.Sprintf("no rule is for %.80q", from.value), remedy: "add a rule for it, or remove it"})
		return
	}
	host := r.addHost(from)
	for i := 0; i < len(r.Rules) && len(r.Hosts) <= maxHosts; i++ {
		if rule := &r.Rules[i]; rule.Hosts[0] == like {
			r.object.origins[specPath.Field("rules").Index(i).Field("hosts").Index(len(rule.Hosts))] = from
			rule.Hosts = append(rule.Hosts, host)
		}
	}
}

// maxHosts is more than a Route may have.
const maxHosts = 128

// redirect refuses to serve in the clear what an Ingress serves only by HTTPS.
func (r *route) redirect(asked annotated) {
	r.HTTPSRedirect = len(r.TLS) > 0 && (asked.redirect || asked.onlyHTTPS != nil)
	if asked.onlyHTTPS == nil {
		return
	}
	certified := map[string]bool{}
	for _, tls := range r.TLS {
		for _, host := range tls.Hosts {
			certified[host] = true
		}
	}
	if i := slices.IndexFunc(r.Hosts, func(host string) bool { return !certified[host] }); i >= 0 {
		asked.onlyHTTPS.lose(loss{refused: true, instead: fmt.Sprintf("%.80q has no certificate, and would be served by plain HTTP", r.Hosts[i]), remedy: "add it to spec.tls, or remove the annotation"})
	}
}
