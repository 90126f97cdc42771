package kinds

import (
	"crypto/x509"
	"fmt"
	"net/mail"
	"net/netip"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxClientRanges = 2000
	maxClientCIDRs  = 25_000
	maxNameservers  = 13
)

func admitTrafficMap(_ string, spec *schemas.TrafficMapSpec, errs *FieldErrors) {
	if len(spec.Clients) == 0 {
		errs.add("spec.clients", "is required", "add one such as {cidrs: [203.0.113.0/24], sites: [harbour]}")
	}
	seen := map[netip.Prefix]bool{}
	eachOf("spec.clients", spec.Clients, maxClientRanges, errs, func(path Path, clients *schemas.ClientRange) {
		if len(clients.CIDRs) == 0 {
			errs.add(path.Field("cidrs"), "is required", "list the clients' ranges, such as [203.0.113.0/24]")
		}
		eachOf(path.Field("cidrs"), clients.CIDRs, maxClientCIDRs, errs, func(path Path, text *string) {
			prefix := admitCIDR(path, text, errs)
			if prefix.IsValid() && seen[prefix] {
				errs.add(path, prefix.String()+" is listed twice", "remove one")
			}
			seen[prefix] = true
		})
		if clients.ISP != "" {
			errs.check(path.Field("isp"), schemas.CheckName(clients.ISP))
		}
		listed := map[string]bool{}
		eachOf(path.Field("sites"), clients.Sites, maxSites, errs, func(path Path, site *string) {
			errs.check(path, schemas.CheckName(*site))
			listOnce(path, *site, listed, errs)
		})
		switch target, err := netip.ParseAddrPort(clients.Probe); {
		case clients.Probe == "" && clients.ISP == "" && len(clients.Sites) == 0:
			errs.add(path, "is incomplete", "add isp, sites or probe")
		case clients.Probe == "":
		case len(clients.Sites) > 0:
			errs.add(path.Field("probe"), "cannot be set together with sites", "keep one of them")
		case err != nil || target.Port() == 0 || !isMachine(target.Addr()):
			errs.add(path.Field("probe"), fmt.Sprintf("%.80q is not a machine's address and port", clients.Probe), "write one such as 203.0.113.1:443")
		default:
			clients.Probe = netip.AddrPortFrom(target.Addr().Unmap(), target.Port()).String()
		}
	})
}

func listOnce(path Path, name string, listed map[string]bool, errs *FieldErrors) {
	if listed[name] {
		errs.add(path, fmt.Sprintf("%.80q is listed twice", name), "remove one")
	}
	listed[name] = true
}

// isMachine is false of an address that is link-local, multicast or unspecified.
func isMachine(address netip.Addr) bool {
	return address.Zone() == "" && (address.IsGlobalUnicast() || address.IsLoopback())
}

func admitDNSZone(_ string, spec *schemas.DNSZoneSpec, errs *FieldErrors) {
	admitDomain("spec.domain", &spec.Domain, errs)
	if len(spec.Nameservers) == 0 {
		errs.add("spec.nameservers", "is required", "list those that the zone is delegated to, such as [{name: ns1.example.net}]")
	}
	listed := map[string]bool{}
	eachOf("spec.nameservers", spec.Nameservers, maxNameservers, errs, func(path Path, server *schemas.Nameserver) {
		admitDomain(path.Field("name"), &server.Name, errs)
		listOnce(path.Field("name"), server.Name, listed, errs)
		switch within := strings.HasSuffix("."+server.Name, "."+spec.Domain); {
		case within && len(server.Addresses) == 0:
			errs.add(path.Field("addresses"), "is required, as the name is within the zone", "list the addresses of its gateways")
		case !within && len(server.Addresses) > 0:
			errs.add(path.Field("addresses"), "has no effect, as the name is outside the zone", "remove it, and give them in that name's own zone")
		}
		eachOf(path.Field("addresses"), server.Addresses, maxNameservers, errs, func(path Path, text *string) {
			if address, err := netip.ParseAddr(*text); err != nil || !isMachine(address) {
				errs.add(path, fmt.Sprintf("%.80q is not a machine's address", *text), "write one such as 203.0.113.1")
			} else {
				*text = address.Unmap().String()
			}
		})
	})
	admitGivenDuration("spec.ttl", &spec.TTL, 10*time.Second, time.Second, day, errs)
}

func admitIssuer(_ string, spec *schemas.CertificateIssuerSpec, errs *FieldErrors) {
	const remedy = "write its ACME directory, such as https://acme-v02.api.letsencrypt.org/directory"
	if u := checkURL("spec.directory", spec.Directory, remedy, errs); u != nil && u.Scheme != "https" {
		errs.add("spec.directory", "is plain HTTP, which ACME does not allow", remedy)
	}
	if address, err := mail.ParseAddress(spec.Email); spec.Email != "" && (err != nil || address.Address != spec.Email) {
		errs.add("spec.email", fmt.Sprintf("%.80q is not a mail address", spec.Email), "write one such as ops@example.com, or leave it out")
	}
	if spec.CABundle != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(spec.CABundle)) {
		errs.add("spec.caBundle", "holds no certificate", "give it in PEM, from its -----BEGIN line on")
	}
}
