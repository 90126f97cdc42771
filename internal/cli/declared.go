package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) networkGetters() []*cobra.Command {
	return []*cobra.Command{
		getDeclared(c, schemas.KindNetworkPolicy, "netpol", "List NetworkPolicies", []string{"POLICY", "APPS", "INGRESS", "EGRESS", "UNENFORCED"}, policyCells),
		getDeclared(c, schemas.KindService, "svc", "List Services", []string{"SERVICE", "APPS", "PORTS", "ALIASES"}, serviceCells),
		getOfFleet(c, schemas.KindAddressPool, "List the ranges from which tasks get their addresses",
			"No addresspools, so tasks get their addresses from the built-in ranges.", []string{"POOL", "CIDR", "SITES"}, poolCells),
	}
}

func getDeclared[Spec any](c *cli, name, alias, short string, header []string, cells func(schemas.Declared, *Spec) []string) *cobra.Command {
	kind, _ := kinds.Lookup(name)
	return c.listing(c.brief(&cobra.Command{
		Use: kind.Plural + " [NAME]", Aliases: []string{strings.ToLower(name), alias}, Short: short, Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) (err error) {
		found := make([]schemas.Declared, 1)
		if len(args) == 0 {
			found, err = centre.Declared(ctx, kind.Plural, c.tenant())
		} else {
			tenant, name := c.appNamed(args[0])
			found[0], err = centre.OneDeclared(ctx, kind.Plural, tenant, name)
		}
		if err != nil {
			return err
		}
		return showDeclared(c, found, c.noneOf(kind.Plural), c.tenantColumn(append([]string{"TENANT"}, header...)...), func(d schemas.Declared, spec *Spec) []string {
			return c.tenantColumn(append([]string{d.Tenant, d.Name}, cells(d, spec)...)...)
		})
	}))
}

func showDeclared[Spec any](c *cli, found []schemas.Declared, none string, header []string, cells func(schemas.Declared, *Spec) []string) error {
	if c.format == formatYAML && len(found) > 0 {
		var manifests []schemas.Manifest
		for _, d := range found {
			manifests = append(manifests, d.Manifest)
		}
		return writeManifests(c.out, manifests...)
	}
	return showTable(c, found, none, append(header, "AGE"), func(d schemas.Declared) []string {
		var spec Spec
		_ = json.Unmarshal(d.Manifest.Spec, &spec) // the centre encoded it
		return append(cells(d, &spec), age(d.Created))
	})
}

func policyCells(d schemas.Declared, spec *schemas.NetworkPolicySpec) []string {
	rules := func(direction schemas.PolicyType, count int) string {
		switch {
		case !slices.Contains(spec.PolicyTypes, direction):
			return "-"
		case count == 0:
			return "none allowed"
		case count == 1:
			return "1 rule"
		}
		return fmt.Sprintf("%d rules", count)
	}
	return []string{firstFew(d.Apps), rules(schemas.Ingress, len(spec.Ingress)), rules(schemas.Egress, len(spec.Egress)), strconv.Itoa(d.Unenforced)}
}

func serviceCells(d schemas.Declared, spec *schemas.ServiceSpec) []string {
	var ports []string
	for _, port := range spec.Ports {
		text := fmt.Sprintf("%d/%s", port.Port, port.Protocol)
		if target, _ := port.TargetPort.Int(); target != port.Port {
			text += "->" + string(port.TargetPort)
		}
		ports = append(ports, text)
	}
	if spec.ExternalName != "" {
		d.Apps = []string{"(" + spec.ExternalName + ")"}
	}
	return []string{firstFew(d.Apps), firstFew(ports), firstFew(spec.Aliases)}
}

func poolCells(spec *schemas.AddressPoolSpec) []string {
	if len(spec.Sites) == 0 {
		spec.Sites = []string{"(every other)"}
	}
	return []string{spec.CIDR, firstFew(spec.Sites)}
}

// getOfFleet lists a kind that belongs to no tenant.
func getOfFleet[Spec any](c *cli, name, short, none string, header []string, cells func(*Spec) []string) *cobra.Command {
	kind, _ := kinds.Lookup(name)
	return c.brief(&cobra.Command{
		Use: kind.Plural + " [NAME]", Aliases: []string{strings.ToLower(name)}, Short: short, Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		found, err := centre.Declared(ctx, kind.Plural, "")
		if err != nil {
			return err
		}
		if len(args) > 0 {
			if found = slices.DeleteFunc(found, func(d schemas.Declared) bool { return d.Name != args[0] }); len(found) == 0 {
				return fmt.Errorf("%s %.80q not found; see skerry get %s", strings.ToLower(name), args[0], kind.Plural)
			}
		}
		return showDeclared(c, found, none, header, func(d schemas.Declared, spec *Spec) []string { return append([]string{d.Name}, cells(spec)...) })
	})
}

// warnOfUnenforced speaks of the policies of an apply, as those move no task.
func (c *cli) warnOfUnenforced(ctx context.Context, centre *client.Client, changes []schemas.Change) {
	applied := map[schemas.ObjectRef]bool{}
	for _, change := range changes {
		if change.Kind == schemas.KindNetworkPolicy {
			applied[change.Ref()] = true
		}
	}
	if len(applied) == 0 {
		return
	}
	policies, err := centre.Declared(ctx, "networkpolicies", "")
	if err != nil {
		c.sayf("warning: could not see whether the policies are enforced: %v", err)
	}
	for _, d := range policies {
		if d.Unenforced > 0 && applied[d.Manifest.Ref()] {
			c.sayf("warning: networkpolicy %s/%s does not bind %d of the tasks that it selects, as they use hostNetwork or their nodes are not routed; see skerry get nodes", d.Tenant, d.Name, d.Unenforced)
		}
	}
}
