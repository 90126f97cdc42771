package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) network() *cobra.Command {
	var q schemas.NetworkQuestion
	check := c.tenanted(c.brief(&cobra.Command{
		Use: "check A B", Short: "Say whether A may connect to B, and by which rule", Args: arguments(2, 2),
		Long: `Say whether A may connect to B, and by which rule. It reads the rules, and sends no packet.

Each end is an app (APP or TENANT/APP), a task, an IPv4 address, or internet. B may also be a node
(SITE/HOST) or a name as A would look it up, and may end in :PORT. The exit status is 0 for either answer.`,
		Example: "  skerry network check web db --port 5432\n  skerry network check internet acme/web\n  skerry network check web 192.168.1.20:53/udp",
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		q.From, q.To, q.Tenant = args[0], args[1], c.tenant()
		answer, err := centre.CheckNetwork(ctx, q)
		if err != nil {
			return err
		}
		return show(c, answer, func(p *page) { p.answer(&answer) })
	}))
	check.Flags().StringVar(&q.Port, "port", "", "the port, as in 80 or 53/udp; without it, the open ports are listed")
	check.Flags().StringVar(&q.Site, "site", "", "the one site to look at")
	return group("network", "Ask about tenants' networks", check)
}

func verdict(allowed bool) string {
	if allowed {
		return "allowed"
	}
	return "denied"
}

func (p *page) answer(a *schemas.NetworkAnswer) {
	line := verdict(a.Allowed) + ": " + a.From + " to " + a.To
	switch {
	case a.Port != "":
		line += " on " + a.Port
	case a.Allowed:
		line += " on " + portsInWords(a.Ports)
	default:
		line += " on every port"
	}
	if !a.Enforced {
		line += " (by the rules, which are not enforced there)"
	}
	p.row(line)
	for i, path := range a.Paths {
		alike := func(other schemas.NetworkPath) bool { return other.Via == path.Via }
		if slices.ContainsFunc(a.Paths[:i], alike) || slices.ContainsFunc(a.Paths[i+1:], alike) {
			p.linef("%s in %s, as from %s to %s:", verdict(path.Allowed), path.Site, orTask(path.FromTask, a.From), orTask(path.ToTask, a.To))
		}
		p.path(path, "through ")
	}
	for _, path := range a.Published {
		p.path(path, "open through ")
	}
	for _, note := range a.Notes {
		p.row("note: " + note)
	}
}

func orTask(id, other string) string {
	if id == "" {
		return other
	}
	return "task " + id
}

func portsInWords(ports []string) string {
	return strings.Replace(strings.Join(ports, ", "), "any", "any port", 1)
}

func (p *page) path(path schemas.NetworkPath, lead string) {
	if path.Via != "" {
		p.row(lead + path.Via + ":")
	}
	for i, ruling := range []schemas.NetworkRuling{path.Egress, path.Ingress} {
		reason := ruling.Reason
		if len(ruling.Rules) > 0 {
			reason += ", on " + portsInWords(ruling.Ports)
		}
		if p.row([]string{"  egress", "  ingress"}[i], verdict(ruling.Allowed), reason); ruling.Remedy != "" {
			p.row("", "remedy", ruling.Remedy)
		}
	}
}
