package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) route() *cobra.Command {
	var q schemas.TrafficQuestion
	explain := c.brief(&cobra.Command{
		Use: "explain URL", Short: "Say where a request would go, and why", Args: arguments(1, 1),
		Long: `Say where a request would go, and why: the site that DNS gives the client, the rule that matches,
and the tasks that the gateway chooses. It sends no request. The exit status is 0 whether or not one would be served.`,
		Example: "  skerry route explain https://www.example.com/api --from 203.0.113.9\n  skerry route explain www.example.com -H 'x-canary: yes'\n  skerry route explain tcp://db.example.com:5432 --site harbour",
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		q.URL = args[0]
		answer, err := centre.ExplainRequest(ctx, q)
		if err != nil {
			return err
		}
		return show(c, answer, func(p *page) { p.traffic(&answer) })
	})
	flags := explain.Flags()
	flags.StringVar(&q.From, "from", "", "the client's address")
	flags.StringVar(&q.Site, "site", "", "the site whose gateway the request comes to (default: the one that DNS gives)")
	flags.StringVarP(&q.Method, "method", "X", "", "the request's method (default GET)")
	flags.StringArrayVarP(&q.Headers, "header", "H", nil, "NAME: VALUE; may be repeated")
	return group("route", "Ask about Routes", explain)
}

func percent(share float64) string {
	if share == 0 {
		return "-"
	}
	return fmt.Sprintf("%.3g%%", share)
}

func (p *page) traffic(a *schemas.TrafficAnswer) {
	p.row(a.Summary)
	if dns := a.DNS; dns != nil {
		title := "DNS"
		if dns.Range != "" {
			title += ", for a client in " + strings.TrimSuffix(dns.Range+" on "+dns.ISP, " on ")
		}
		p.heading(title)
		for _, site := range dns.Sites {
			p.row("  "+site.Site, percent(site.Percent), orDash(strings.Join(site.Addresses, ",")), site.Why)
		}
	}
	if len(a.Rules) > 0 {
		p.heading("Rules for " + a.Host)
	}
	for _, rule := range a.Rules {
		verdict := "matches"
		if rule.Unmet != "" {
			verdict = "not by its " + rule.Unmet
		}
		p.row("  "+rule.Route+" "+rule.Field, rule.Match, verdict)
	}
	for _, backend := range a.Backends {
		p.heading(strings.TrimSuffix(fmt.Sprintf("Backend %s, %.3g%%, from the gateway %s", backend.Backend, backend.Percent, a.Gateway), ", from the gateway "))
		for _, task := range backend.Tasks {
			mark := "  "
			if task.Chosen {
				mark = "* "
			}
			p.row(mark+task.Task, strings.TrimSuffix(task.Site+"/"+task.Node, "/"), task.Via, task.Why)
		}
		if len(backend.Tasks) == 0 {
			p.row("  It has no task that is ready.")
		} else if backend.More > 0 {
			p.linef("  and %d more", backend.More)
		}
	}
	if len(a.Notes) > 0 {
		p.row()
	}
	for _, note := range a.Notes {
		p.row("note: " + note)
	}
}
