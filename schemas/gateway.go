package schemas

import (
	"net/netip"
	"time"
)

// RoleGateway is that of a token with which gateways and Envoys follow the Routes.
const RoleGateway = "gateway"

// The events of gateways and their certificates.
const (
	EventGatewayJoined  EventType = "gateway.joined" // also when it has changed
	EventGatewayRemoved EventType = "gateway.removed"
	// EventTaskDrained says that gateways send a stopping task nothing more, so that its node may stop it.
	EventTaskDrained EventType = "task.drained"

	EventCertificateOrdered    EventType = "certificate.ordered"
	EventCertificateChallenged EventType = "certificate.challenged"
	EventCertificateIssued     EventType = "certificate.issued"
	EventCertificateFailed     EventType = "certificate.failed"
)

// CentreSite stands for the site of a gateway that is in none, as the centre's own.
const CentreSite = "_centre"

// GatewayInfo is what a gateway says of itself.
type GatewayInfo struct {
	Site string `json:"site"`
	Name string `json:"name"`
	// Addresses are where clients and other gateways reach it. DNS answers with them.
	Addresses []GatewayAddress `json:"addresses"`
	// A port is 0 if it does not listen there.
	HTTPPort  int `json:"httpPort,omitempty"`
	HTTPSPort int `json:"httpsPort,omitempty"`
	DNSPort   int `json:"dnsPort,omitempty"`
}

// ID is SITE/NAME.
func (g *GatewayInfo) ID() string { return g.Site + "/" + g.Name }

// GatewayAddress is a gateway's on the line to one ISP, or to any if that is empty.
type GatewayAddress struct {
	ISP string     `json:"isp,omitempty"`
	IP  netip.Addr `json:"ip"`
}

// The types of a Gateway.
const (
	GatewayBuiltIn = "built-in"
	GatewayXDS     = "xds"
)

// Gateway is a built-in gateway that has joined, or an xDS client while it is connected.
type Gateway struct {
	GatewayInfo
	Type      string `json:"type"`
	Connected bool   `json:"connected"`
	// Current is set if it serves the latest config.
	Current bool      `json:"current"`
	Since   time.Time `json:"since"`
	// Troubles has what it cannot do, such as a port that is taken, or why it has rejected its config.
	Troubles []string `json:"troubles,omitempty"`
}

// State is away, behind or current.
func (g *Gateway) State() string {
	switch {
	case !g.Connected:
		return "away"
	case !g.Current:
		return "behind"
	}
	return "current"
}

// Route is a Route as the centre holds it, and how it is doing.
type Route struct {
	Tenant       string              `json:"tenant"`
	Name         string              `json:"name"`
	Created      time.Time           `json:"created"`
	Backends     []BackendStatus     `json:"backends"`
	Certificates []CertificateStatus `json:"certificates,omitempty"`
	// Troubles has all that keeps it from working in full, each with a remedy.
	Troubles []string `json:"troubles,omitempty"`
	Manifest Manifest `json:"manifest"`
}

// BackendStatus counts the tasks in traffic for one backend, as APP:PORT or service/NAME:PORT.
type BackendStatus struct {
	Backend string `json:"backend"`
	Ready   int    `json:"ready"`
	Sites   int    `json:"sites"`
}

// CertificateStatus is that of one entry in a Route's tls. Expires is zero while there is no usable certificate.
type CertificateStatus struct {
	Secret  string    `json:"secret"`
	Hosts   []string  `json:"hosts"`
	Issuer  string    `json:"issuer,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}
