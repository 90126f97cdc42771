package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) trafficGetters() []*cobra.Command {
	return []*cobra.Command{
		c.getRoutes(), c.getGateways(),
		getOfFleet(c, schemas.KindTrafficMap, "List the tables of where clients are", "No trafficmaps.", []string{"MAP", "RANGES", "SITES", "ISPS"}, mapCells),
		getOfFleet(c, schemas.KindDNSZone, "List the domains that gateways answer for", "No dnszones.", []string{"ZONE", "DOMAIN", "NAMESERVERS", "TTL"}, zoneCells),
		getOfFleet(c, schemas.KindCertificateIssuer, "List the ACME servers", "No certificateissuers.", []string{"ISSUER", "DIRECTORY"},
			func(spec *schemas.CertificateIssuerSpec) []string { return []string{spec.Directory} }),
	}
}

func mapCells(spec *schemas.TrafficMapSpec) []string {
	var ranges int
	var sites, isps []string
	for _, clients := range spec.Clients {
		if ranges, sites = ranges+len(clients.CIDRs), append(sites, clients.Sites...); clients.ISP != "" {
			isps = append(isps, clients.ISP)
		}
	}
	distinct := func(names []string) string { return firstFew(slices.Compact(slices.Sorted(slices.Values(names)))) }
	return []string{strconv.Itoa(ranges), distinct(sites), distinct(isps)}
}

func zoneCells(spec *schemas.DNSZoneSpec) []string {
	var names []string
	for _, server := range spec.Nameservers {
		names = append(names, server.Name)
	}
	return []string{spec.Domain, firstFew(names), cmp.Or(spec.TTL, routing.DefaultTTL.String())}
}

func (c *cli) getRoutes() *cobra.Command {
	return c.listing(c.brief(&cobra.Command{
		Use: "routes [NAME]", Aliases: []string{"route", "ingress", "ingresses"}, Short: "List Routes", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		routes, err := allOrNamed(ctx, c, args, centre.Routes, centre.Route)
		if err != nil {
			return err
		}
		if c.format == formatYAML && len(routes) > 0 {
			var manifests []schemas.Manifest
			for _, route := range routes {
				manifests = append(manifests, route.Manifest)
			}
			return writeManifests(c.out, manifests...)
		}
		header := c.tenantColumn("TENANT", "ROUTE", "HOSTS", "BACKENDS (READY)", "TLS", "AGE", "TROUBLE")
		return showTable(c, routes, c.noneOf("routes"), header, func(r schemas.Route) []string { return c.tenantColumn(routeCells(r)...) })
	}))
}

func routeCells(route schemas.Route) []string {
	var spec schemas.RouteSpec
	_ = json.Unmarshal(route.Manifest.Spec, &spec) // the centre encoded it
	if spec.Port != 0 {
		spec.Hosts = append([]string{fmt.Sprintf(":%d/%s", spec.Port, spec.Protocol)}, spec.Hosts...)
	}
	var backends, certificates []string
	for _, backend := range route.Backends {
		backends = append(backends, fmt.Sprintf("%s (%d)", backend.Backend, backend.Ready))
	}
	for _, certificate := range route.Certificates {
		certificates = append(certificates, validity(certificate))
	}
	return []string{route.Tenant, route.Name, firstFew(spec.Hosts), firstFew(backends), firstFew(certificates), age(route.Created), firstTrouble(route.Troubles)}
}

func (c *cli) describeRoute(ctx context.Context, centre *client.Client, arg string) error {
	tenant, name := c.appNamed(arg)
	route, err := centre.Route(ctx, tenant, name)
	if err != nil {
		return err
	}
	var spec schemas.RouteSpec
	_ = json.Unmarshal(route.Manifest.Spec, &spec) // the centre encoded it
	compiled, _ := routing.NewRoute(tenant, name, &spec)
	return show(c, route, func(p *page) {
		p.field("Route", compiled.ID)
		if p.field("Hosts", strings.Join(spec.Hosts, ", ")); spec.Port != 0 {
			p.field("Port", fmt.Sprintf("%d/%s", spec.Port, spec.Protocol))
		}
		p.field("Primary sites", strings.Join(compiled.Policy.Primary, ", "))
		p.field("Standby sites", strings.Join(compiled.Policy.Standby, ", "))
		for _, certificate := range route.Certificates {
			p.field("Certificate", certificate.Secret+", "+validity(certificate)+", for "+strings.Join(certificate.Hosts, ", "))
		}
		for _, backend := range route.Backends {
			p.field("Backend", fmt.Sprintf("%s, with %s ready in %s", backend.Backend, units.Count(backend.Ready, "task"), units.Count(backend.Sites, "site")))
		}
		for _, trouble := range route.Troubles {
			p.field("Trouble", trouble)
		}
		p.heading("Rules")
		for _, rule := range compiled.Rules {
			var targets []string
			for _, target := range rule.Targets {
				targets = append(targets, strings.TrimSuffix(fmt.Sprintf("%s (weight %d)", strings.TrimPrefix(target.Pool, compiled.ID+"/"), target.Weight), " (weight 1)"))
			}
			p.row("  "+rule.Field, strings.TrimPrefix(strings.Join(rule.Hosts, ",")+": "+rule.String(), ": "), strings.Join(targets, ", "))
		}
	})
}

func validity(certificate schemas.CertificateStatus) string {
	if certificate.Expires.IsZero() {
		return "none yet"
	}
	return "until " + certificate.Expires.UTC().Format(time.DateOnly)
}

func firstTrouble(troubles []string) string {
	if len(troubles) > 1 {
		return fmt.Sprintf("%s (and %d more)", troubles[0], len(troubles)-1)
	}
	return strings.Join(troubles, "")
}

func (c *cli) getGateways() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "gateways", Aliases: []string{"gateway"}, Short: "List gateways, and the Envoys that are connected", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		gateways, err := centre.Gateways(ctx)
		if err != nil {
			return err
		}
		const none = "No gateways. Start the centre with --gateway-listen, or run skerry gateway --join in a site."
		return showTable(c, gateways, none, []string{"GATEWAY", "TYPE", "STATE", "ADDRESSES", "PORTS", "TROUBLE"}, func(g schemas.Gateway) []string {
			return []string{g.ID(), g.Type, g.State(), addressesOf(g.GatewayInfo), orDash(portsOf(g.GatewayInfo)), firstTrouble(g.Troubles)}
		})
	})
}

func addressesOf(info schemas.GatewayInfo) string {
	var addresses []string
	for _, address := range info.Addresses {
		addresses = append(addresses, strings.TrimPrefix(address.ISP+"="+address.IP.String(), "="))
	}
	return firstFew(addresses)
}

func portsOf(info schemas.GatewayInfo) string {
	var ports []string
	for i, port := range []int{info.HTTPPort, info.HTTPSPort, info.DNSPort} {
		if port != 0 {
			ports = append(ports, fmt.Sprintf("%s:%d", []string{"http", "https", "dns"}[i], port))
		}
	}
	return strings.Join(ports, ",")
}

// warnOfRoutes speaks of those of an apply or whose certificates it changes, as a Route may be applied before what it needs.
func (c *cli) warnOfRoutes(ctx context.Context, centre *client.Client, changes []schemas.Change) {
	applied := map[schemas.ObjectRef]bool{}
	for _, change := range changes {
		if change.Kind == schemas.KindRoute || change.Kind == schemas.KindSecret && change.Outcome == schemas.OutcomeConfigured {
			applied[change.Ref()] = true
		}
	}
	if len(applied) == 0 {
		return
	}
	routes, err := centre.Routes(ctx, "")
	if err != nil {
		c.sayf("warning: could not see whether the routes work: %v", err)
	}
	said := map[string]bool{}
	for _, route := range routes {
		touched := applied[route.Manifest.Ref()] || slices.ContainsFunc(route.Certificates, func(c schemas.CertificateStatus) bool {
			return applied[schemas.ObjectRef{Kind: schemas.KindSecret, Tenant: route.Tenant, Name: c.Secret}]
		})
		for _, trouble := range route.Troubles {
			if touched && !said[trouble] {
				c.sayf("warning: route %s/%s: %s", route.Tenant, route.Name, printable(trouble))
				said[trouble] = true
			}
		}
	}
}

func (c *cli) removeGateway() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "remove SITE/NAME", Short: "Forget a gateway that has been stopped for good", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		site, name, ok := strings.Cut(args[0], "/")
		if !ok {
			return fmt.Errorf("%.80q does not name a gateway; write SITE/NAME, as in skerry get gateways", args[0])
		}
		gone, err := centre.RemoveGateway(ctx, site, name)
		if err != nil {
			return err
		}
		return show(c, gone, func(p *page) { p.row("gateway " + gone.ID() + " removed") })
	})
}
