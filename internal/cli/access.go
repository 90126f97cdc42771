package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) token() *cobra.Command {
	var request schemas.TokenRequest
	var life time.Duration
	create := c.brief(&cobra.Command{
		Use: "create --role ROLE", Short: "Print a new token, which cannot be shown again", Args: arguments(0, 0),
		Example: "  skerry token create --role node --site harbour --uses 5 --expires 2h\n  skerry token create --role deployer --tenant acme --name ci --expires 90d",
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		if request.Role == "" {
			return errors.New("--role is missing; use node, server, gateway or cluster for --join, or admin, operator, deployer or viewer for skerry login")
		}
		request.ExpiresInSeconds = int64(life.Seconds())
		token, err := centre.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		return show(c, token, func(p *page) { p.row(token.Token) })
	})
	flags := create.Flags()
	flags.StringVar(&request.Role, "role", "", "admin, operator, deployer or viewer; or node, server, gateway or cluster, to join with")
	flags.StringVar(&request.Tenant, "tenant", "", "the tenant of a deployer or viewer")
	flags.StringVar(&request.Name, "name", "", "who holds it, for the audit trail")
	flags.StringVar(&request.Site, "site", "", "the only site that a node's token admits")
	flags.StringVar(&request.Cluster, "cluster", "", "the cluster whose agents it admits")
	flags.IntVar(&request.Uses, "uses", 0, "how many may join with it (default: any number)")
	flags.Var((*span)(&life), "expires", "how long it lasts, such as 2h or 90d (default: until it is revoked)")

	list := c.brief(&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List tokens", Args: arguments(0, 0)}, func(ctx context.Context, centre *client.Client, _ []string) error {
		tokens, err := centre.Tokens(ctx)
		if err != nil {
			return err
		}
		return showTable(c, tokens, "No tokens.", []string{"ID", "ROLE", "FOR", "NAME", "AGE", "JOINS", "STATE"}, func(t schemas.Token) []string {
			joins := "-"
			if t.Role == schemas.RoleNode || t.Role == schemas.RoleServer {
				joins = strings.TrimSuffix(fmt.Sprintf("%d/%d", t.Used, t.Uses), "/0")
			}
			return []string{t.ID, t.Role, orDash(t.Tenant + t.Site + t.Cluster), orDash(t.Name), age(t.Created), joins, tokenState(t)}
		})
	})
	revoke := c.brief(&cobra.Command{
		Use: "revoke ID", Short: "End a token, and what it has under way; nodes that joined with it stay", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		if _, err := identity.ParseToken(args[0]); err == nil {
			return errors.New("give the token's ID, not the token; see skerry token list, or skerry whoami with it in $SKERRY_TOKEN")
		}
		token, err := centre.RevokeToken(ctx, args[0])
		if err != nil {
			return err
		}
		return show(c, token, func(p *page) { p.linef("%s token %s revoked", token.Role, token.ID) })
	})
	return group("token", "Make, list and revoke tokens for nodes and people", create, list, revoke)
}

func tokenState(t schemas.Token) string {
	switch {
	case t.Revoked:
		return "revoked"
	case !t.Expires.IsZero() && time.Now().After(t.Expires):
		return "expired"
	case t.Uses > 0 && t.Used >= t.Uses:
		return "used up"
	case !t.Expires.IsZero():
		return "valid until " + t.Expires.Local().Format(time.DateTime)
	}
	return "valid"
}

func describeHolder(t schemas.Token) string {
	text := t.Role
	if t.Name != "" {
		text = t.Name + ", " + text
	}
	if t.Tenant != "" {
		text += " of " + t.Tenant
	}
	return text
}

func (c *cli) whoami() *cobra.Command {
	return c.brief(&cobra.Command{Use: "whoami", Short: "Show the token in use", Args: arguments(0, 0)}, func(ctx context.Context, centre *client.Client, _ []string) error {
		own, err := centre.Identity(ctx)
		if err != nil {
			return err
		}
		return show(c, own, func(p *page) { p.linef("%s; token %s, %s", describeHolder(own.Token), own.ID, tokenState(own.Token)) })
	})
}

func (c *cli) getTenants() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: "tenants", Aliases: []string{"tenant"}, Short: "List tenants, with their use and quotas", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		tenants, err := centre.Tenants(ctx)
		if err != nil {
			return err
		}
		columns := []string{kinds.Apps, kinds.Tasks, kinds.CPU, kinds.Memory}
		return showTable(c, tenants, "No tenants. One appears with its first app.", []string{"TENANT", "APPS", "TASKS", "CPU", "MEMORY", "OTHER"}, func(t schemas.Tenant) []string {
			cells, usage := []string{t.Name}, map[string]string{}
			for _, u := range t.Usage {
				if text := kinds.Format(u.Name, u.Used); u.Quota != nil {
					usage[u.Name] = text + "/" + kinds.Format(u.Name, *u.Quota)
				} else if u.Used > 0 {
					usage[u.Name] = text
				}
			}
			for _, name := range columns {
				cells = append(cells, cmp.Or(usage[name], "0"))
				delete(usage, name)
			}
			return append(cells, orDash(pairs(usage)))
		})
	})
}
