package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// flagValues has what a flag of that name takes, written as in a usage.
var flagValues = map[string]string{
	"namespace": "TENANT", "tenant": "TENANT", "site": "SITE", "node": "NODE", "app": "APP", "cluster": "CLUSTER",
	"data-dir": "DIR", "archive-dir": "DIR", "policy": "DIR",
	"output": "text|json|yaml", "log-level": "debug|info|warn|error", "log-format": "text|json", "network": "routed|shared", "runtime": "docker|process|sim",
	"role": strings.Join([]string{
		schemas.RoleAdmin, schemas.RoleOperator, schemas.RoleDeployer, schemas.RoleViewer, schemas.RoleNode, schemas.RoleServer, schemas.RoleGateway, schemas.RoleCluster,
	}, "|"),
}

// completing has each command under one complete its arguments, by its usage, and its flags, by their names.
func (c *cli) completing(command *cobra.Command) {
	if command.ValidArgsFunction == nil && command.ValidArgs == nil {
		command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			return c.complete(command.Context(), nextArgument(command, args), typed)
		}
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if values, known := flagValues[flag.Name]; known {
			// It fails only for a flag that has a completion of its own.
			_ = command.RegisterFlagCompletionFunc(flag.Name, func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
				return c.complete(command.Context(), values, typed)
			})
		}
	})
	for _, sub := range command.Commands() {
		c.completing(sub)
	}
}

// nextArgument says what comes after args: words, or in capitals the kinds of which it is a name, with bars between.
func nextArgument(command *cobra.Command, args []string) string {
	words := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(command.Use))[1:]
	switch command.Name() {
	case "exec":
		words = []string{"APP|TASK"}
	case "check":
		if command.Parent().Name() == "network" {
			words = []string{"APP", "APP"}
		}
	}
	if end := slices.IndexFunc(words, func(word string) bool { return word == "|" || word[0] == '-' }); end >= 0 {
		words = words[:end]
	}
	if len(words) == 0 || len(args) >= len(words) && !strings.HasSuffix(words[len(words)-1], "...") {
		return ""
	}
	switch word := strings.TrimSuffix(words[min(len(args), len(words)-1)], "..."); {
	case word == "NAME" && len(words) > 1 && len(args) > 0: // as after delete KIND
		return strings.ToUpper(args[0])
	case word == "NAME" && command.Name() == "kubeconfig":
		return "CLUSTER"
	case word == "NAME" && command.Parent().Name() == "git":
		return "GITSOURCE"
	case word == "NAME" && (command.Parent().Name() == "get" || command.Parent().Name() == "delete"):
		return strings.ToUpper(command.Name())
	case word == "NAME" && command.Name() != "add", word == "ID", word == "SITE/NAME":
		return strings.ToUpper(command.Parent().Name())
	default:
		return word
	}
}

// complete lists what has been begun of all that is wanted. Without a centre in reach, that has no names.
func (c *cli) complete(ctx context.Context, wanted, typed string) ([]string, cobra.ShellCompDirective) {
	var found, named []string
	for word := range strings.SplitSeq(wanted, "|") {
		switch word {
		case "FILE", "ARCHIVE":
			return nil, cobra.ShellCompDirectiveDefault
		case "DIR":
			return nil, cobra.ShellCompDirectiveFilterDirs
		case "KIND":
			for _, kind := range kinds.All() {
				found = append(found, strings.ToLower(kind.Name))
			}
		case "":
		case strings.ToLower(word):
			found = append(found, word)
		default:
			named = append(named, strings.ToLower(word))
		}
	}
	if len(named) > 0 {
		_ = glance(ctx, func(ctx context.Context, centre *client.Client) error { // a shell has nowhere to show an error
			for _, kind := range named {
				found = append(found, c.names(ctx, centre, kind)...)
			}
			return nil
		})
	}
	return slices.DeleteFunc(found, func(word string) bool { return !strings.HasPrefix(word, typed) }), cobra.ShellCompDirectiveNoFileComp
}

func namesOf[T any](name func(T) string) func([]T, error) []string {
	return func(items []T, _ error) (names []string) {
		for _, item := range items {
			names = append(names, name(item))
		}
		return names
	}
}

// names lists those of a kind, which may be in the plural.
func (c *cli) names(ctx context.Context, centre *client.Client, kind string) []string {
	tenant := c.tenant()
	switch strings.TrimSuffix(kind, "s") {
	case "app":
		return namesOf(func(a schemas.App) string { return a.Name })(centre.Apps(ctx, tenant))
	case "task":
		return namesOf(func(t schemas.Task) string { return t.ID })(centre.Tasks(ctx, client.TaskFilter{Tenant: tenant}))
	case "node":
		return namesOf(func(n schemas.Node) string { return n.Site + "/" + n.Name })(centre.Nodes(ctx, ""))
	case "site":
		return namesOf(func(s schemas.Site) string { return s.Name })(centre.Sites(ctx))
	case "tenant":
		return namesOf(func(t schemas.Tenant) string { return t.Name })(centre.Tenants(ctx))
	case "cluster":
		return namesOf(func(c schemas.Cluster) string { return c.Name })(centre.Clusters(ctx))
	case "route":
		return namesOf(func(r schemas.Route) string { return r.Name })(centre.Routes(ctx, tenant))
	case "gitsource":
		return namesOf(func(g schemas.GitSource) string { return g.Name })(centre.GitSources(ctx, tenant))
	case "propagation":
		return namesOf(func(p schemas.Propagation) string { return p.Name })(centre.Propagations(ctx))
	case "metriclabel":
		return namesOf(func(m schemas.MetricLabel) string { return m.Name })(centre.MetricLabels(ctx))
	case "volume":
		return namesOf(func(v schemas.Volume) string { return v.Name })(centre.Volumes(ctx, tenant))
	case "gateway":
		return namesOf(func(g schemas.Gateway) string { return g.ID() })(centre.Gateways(ctx))
	case "token":
		return namesOf(func(t schemas.Token) string { return t.ID })(centre.Tokens(ctx))
	}
	switch declared, known := kinds.Lookup(kind); {
	case !known:
		return nil
	case declared.Name == schemas.KindConfigMap || declared.Name == schemas.KindSecret:
		return namesOf(func(c schemas.Config) string { return c.Name })(centre.Configs(ctx, declared.Plural, tenant))
	case declared.Tenanted:
		return namesOf(func(d schemas.Declared) string { return d.Name })(centre.Declared(ctx, declared.Plural, tenant))
	default:
		return namesOf(func(d schemas.Declared) string { return d.Name })(centre.Declared(ctx, declared.Plural, ""))
	}
}
