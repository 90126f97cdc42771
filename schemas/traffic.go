package schemas

// The kinds with which an operator sets up gateways.
const (
	KindTrafficMap        = "TrafficMap"
	KindDNSZone           = "DNSZone"
	KindCertificateIssuer = "CertificateIssuer"
)

// LabelCapacity is a site's weight among sites that are equally near. The default is its nodes' CPU cores.
const LabelCapacity = "skerry/capacity"

// LabelDirect is true of a site whose nodes' private addresses are those by which the centre's network knows them.
const LabelDirect = "skerry/direct"

// TrafficMapSpec says where clients are. Of all the maps' ranges, the longest that has a client's address counts.
type TrafficMapSpec struct {
	Clients []ClientRange `json:"clients"`
}

// ClientRange is some clients, and how to choose a site for them.
type ClientRange struct {
	CIDRs []string `json:"cidrs"`
	// ISP has them given gateways' addresses on lines of that name.
	ISP string `json:"isp,omitempty"`
	// Sites are tried in order, and then the others by their latency from the first.
	Sites []string `json:"sites,omitempty"`
	// Probe, as IP:PORT, is near those clients. Sites are ordered by how soon it answers their TCP handshake.
	Probe string `json:"probe,omitempty"`
}

// DNSZoneSpec is a domain that is delegated to the gateways.
type DNSZoneSpec struct {
	Domain      string       `json:"domain"`
	Nameservers []Nameserver `json:"nameservers"`
	// TTL is that of the answers for Routes' hosts.
	TTL string `json:"ttl,omitempty"`
}

// Nameserver is one of a zone's. It has Addresses if its name is within the zone.
type Nameserver struct {
	Name      string   `json:"name"`
	Addresses []string `json:"addresses,omitempty"`
}

// CertificateIssuerSpec is an ACME server. Applying it accepts that server's terms.
type CertificateIssuerSpec struct {
	Directory string `json:"directory"`
	Email     string `json:"email,omitempty"`
	// CABundle, in PEM, is trusted for the Directory in place of the system's authorities.
	CABundle string `json:"caBundle,omitempty"`
}
