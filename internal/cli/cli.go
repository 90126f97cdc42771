// Package cli is the command line of skerry. Data goes to standard output, and all else to standard error.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/version"
	"github.com/skerry-edge/skerry/schemas"
)

// requestTimeout bounds a command that makes a few short requests.
const requestTimeout = time.Minute

// interrupted is the exit code after Ctrl-C.
const interrupted = 130

// failsWith is the annotation of a command whose errors have another exit code than 1.
const failsWith = "failsWith"

// exitCode is an error that ends the program with that status, and no message.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// cli is one run of the command line.
type cli struct {
	out, messages io.Writer
	format        string
	namespace     string
	allTenants    bool
	dryRun        bool
}

// Main runs the command line, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	c := &cli{out: os.Stdout, messages: os.Stderr}
	command, err := c.root().ExecuteContextC(ctx)
	switch code, silent := errors.AsType[exitCode](err); {
	case err == nil:
		return 0
	case silent:
		return int(code)
	case ctx.Err() != nil:
		return interrupted
	case errors.Is(err, client.ErrUnreachable) && !errors.Is(err, client.ErrWrongCentre):
		c.sayf("skerry: %v; is it running?", err)
	default:
		c.sayf("skerry: %v", err)
	}
	code, _ := strconv.Atoi(command.Annotations[failsWith])
	return max(code, 1)
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use: "skerry", Short: "Run containers across many small sites, over links that fail",
		Version: version.String(), SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return c.checkFlags(command) },
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
	})
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Start:", []*cobra.Command{c.dev(), c.server(), c.gateway(), c.login(), c.whoami(), c.token()}},
		{"Run apps:", slices.Concat([]*cobra.Command{c.plan(), c.diff(), c.apply(), c.convert(), c.scale(), c.delete()}, c.rolling(), c.configuring())},
		{"Look:", append([]*cobra.Command{c.dashboard(), c.status(), c.dated(c.get()), c.dated(c.describe()), c.dated(c.explain()), c.network(), c.route(), c.events(), c.logs(), c.report(), c.sql()}, c.debugging()...)},
		{"Operate:", append([]*cobra.Command{c.policy(), c.replay(), c.image(), c.node(), c.site()}, c.balancing()...)},
		{"Clusters and Git:", append(c.clustering(), c.git())},
		{"Keep:", []*cobra.Command{c.backup(), c.restore(), c.log(), c.projection()}},
		{"Set up:", []*cobra.Command{c.doctor(), c.version()}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		for _, command := range section.commands {
			command.GroupID = section.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(hiddenCommands()...)
	root.SetCompletionCommandGroupID("Set up:")
	c.completing(root)
	return root
}

func (c *cli) checkFlags(command *cobra.Command) error {
	switch rows := command.Annotations[takesCSV] != ""; {
	case slices.Contains([]string{"", formatJSON, formatText, formatYAML}, c.format), rows && (c.format == formatCSV || c.format == "table"):
	case rows:
		return fmt.Errorf("-o is %q; use %s, %s or %s", c.format, formatText, formatJSON, formatCSV)
	default:
		return fmt.Errorf("-o is %q; use %s or %s, or %s for manifests", c.format, formatJSON, formatText, formatYAML)
	}
	if c.format == formatYAML && command.Flags().Lookup("follow") != nil {
		return fmt.Errorf("%s prints a line at a time, which YAML cannot; use -o %s", command.Name(), formatJSON)
	}
	if c.namespace == "" {
		return nil
	}
	if c.allTenants {
		return errors.New("-n names one tenant and -A asks for all; give one of them")
	}
	if err := schemas.CheckName(c.namespace); err != nil {
		return fmt.Errorf("-n: %w", err)
	}
	return nil
}

// group is a command that only has subcommands. Given anything else, it fails.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short, RunE: func(command *cobra.Command, args []string) error {
		var names []string
		for _, sub := range command.Commands() {
			names = append(names, sub.Name())
		}
		if len(args) > 0 {
			return fmt.Errorf("%s %q is not known; use one of: %s", name, args[0], strings.Join(names, ", "))
		}
		return fmt.Errorf("%s needs one of: %s", name, strings.Join(names, ", "))
	}}
	parent.FParseErrWhitelist.UnknownFlags = true
	parent.AddCommand(commands...)
	return parent
}

// arguments checks their number, and shows the usage if it is wrong.
func arguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; write %s", strings.TrimSuffix(command.UseLine(), " [flags]"))
		}
		return nil
	}
}

// action is the work of a command that talks to the centre.
type action func(ctx context.Context, centre *client.Client, args []string) error

// local completes a command that prints data, and needs no centre or finds one itself.
func (c *cli) local(command *cobra.Command, act func(ctx context.Context, args []string) error) *cobra.Command {
	command.Flags().StringVarP(&c.format, "output", "o", "", "json, yaml or text")
	command.RunE = func(command *cobra.Command, args []string) error { return act(command.Context(), args) }
	return command
}

func connected(ctx context.Context, act func(context.Context, *client.Client) error) error {
	config, err := settings.Find()
	if err != nil {
		return err
	}
	centre, err := client.New(config)
	if err != nil {
		return err
	}
	defer centre.Close()
	return act(ctx, centre)
}

// briefly is connected for what should not hang on a centre that does.
func briefly(ctx context.Context, act func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return connected(ctx, act)
}

// remote completes a command that prints data from the centre, and may take as long as it likes.
func (c *cli) remote(command *cobra.Command, act action) *cobra.Command {
	return c.local(command, func(ctx context.Context, args []string) error {
		return connected(ctx, func(ctx context.Context, centre *client.Client) error { return act(ctx, centre, args) })
	})
}

// brief is remote for a command that makes a few short requests.
func (c *cli) brief(command *cobra.Command, act action) *cobra.Command {
	return c.local(command, func(ctx context.Context, args []string) error {
		return briefly(ctx, func(ctx context.Context, centre *client.Client) error { return act(ctx, centre, args) })
	})
}

// tenanted adds -n.
func (c *cli) tenanted(command *cobra.Command) *cobra.Command {
	command.Flags().StringVarP(&c.namespace, "namespace", "n", "", "the tenant")
	return command
}

// listing adds -n and -A.
func (c *cli) listing(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVarP(&c.allTenants, "all-namespaces", "A", false, "all tenants")
	return c.tenanted(command)
}

// ownTenant is that of a deployer's or viewer's token, or empty.
func ownTenant() string {
	config, _ := settings.Find() // whatever then needs the centre says what is wrong
	token, _ := identity.ParseToken(config.Token)
	return token.Tenant
}

// manifests is a set for the tenant that a command is about.
func (c *cli) manifests() manifest.Set { return manifest.Set{Tenant: c.namespace, Usual: ownTenant()} }

// tenant is the one that a command is about, or empty for all.
func (c *cli) tenant() string {
	if c.allTenants {
		return ""
	}
	return cmp.Or(c.namespace, ownTenant(), schemas.DefaultTenant)
}

// appNamed reads APP or TENANT/APP.
func (c *cli) appNamed(arg string) (tenant, name string) {
	if tenant, name, qualified := strings.Cut(arg, "/"); qualified {
		return tenant, name
	}
	return cmp.Or(c.namespace, ownTenant(), schemas.DefaultTenant), arg
}
