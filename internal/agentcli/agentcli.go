// Package agentcli is the command line of skerry-agent. It is apart from package cli so that the agent stays small.
package agentcli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/flagenv"
	"github.com/skerry-edge/skerry/internal/health"
	"github.com/skerry-edge/skerry/internal/nodenet/mesh"
	"github.com/skerry-edge/skerry/internal/runtimes/choose"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/version"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/executor"
)

const defaultListen = "127.0.0.1:7401"

type options struct {
	config                            executor.Config
	joinFile, listen                  string
	labels, lines, resources, routers []string
	logging                           flagenv.Logging
}

// Main runs the agent, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := Command().ExecuteContext(ctx); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "skerry-agent:", err)
		return 1
	}
	return 0
}

// Command is the agent's command line.
func Command() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "skerry-agent --join TOKEN",
		Short: "Run this machine as a node of a Skerry fleet",
		Long: "Run this machine as a node of a Skerry fleet. The agent only dials out, and its\n" +
			"tasks keep running while it, or its link, is down.\n\n" + flagenv.Help,
		Example: "  skerry-agent --join \"$TOKEN\" --host dock-1 --label rack=a \\\n" +
			"    --isp telecom,interface=eth1,public=203.0.113.7,bandwidth=1G,ports=20000-29999",
		Version: version.String(), Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return readVariables(command) },
		RunE:              func(command *cobra.Command, _ []string) error { return o.run(command.Context()) },
	}
	flags := command.Flags()
	flags.StringVar(&o.config.Token, "join", "", "the token from skerry token create --role node; needed at the first start")
	flags.StringVar(&o.joinFile, "join-file", "", "a file that holds that token, which keeps it out of the process list")
	flags.StringVar(&o.config.Node.Site, "site", "", "this node's site (default: the token's)")
	flags.StringVar(&o.config.Node.Host, "host", "", "this node's name within its site (default: the machine's)")
	command.AddCommand(status(&o.config.DataDir), logs(&o.config.DataDir), reset(&o.config.DataDir), doctorCommand(&o.config.DataDir), versionCommand(), Watchdog())
	command.PersistentFlags().StringVar(&o.config.DataDir, "data-dir", settings.DataDir("agent"), "where the node's key and command are kept")
	flags.StringVar(&o.config.Runtime, "runtime", choose.Docker, "docker, process or sim")
	flags.StringArrayVar(&o.labels, "label", nil, "KEY=VALUE; may be repeated")
	flags.StringArrayVar(&o.resources, "resource", nil, "an extended resource that tasks can reserve, such as nvidia.com/gpu=2; may be repeated")
	flags.StringArrayVar(&o.lines, "isp", nil, "NAME[,interface=I][,public=IP][,gateway=IP][,bandwidth=1G][,ports=20000-29999]; may be repeated")
	flags.StringVar((*string)(&o.config.Network.Mode), "network", "", "routed, which isolates tenants, or shared, which does not (default: routed with --runtime docker)")
	flags.StringVar(&o.config.Network.LAN, "lan", "", "this node's ADDRESS or INTERFACE on the site's LAN (default: the address on the route to the centre)")
	flags.StringArrayVar(&o.routers, "router", nil, "a router of the site to peer with, as ADDRESS,as=N[,local-as=N][,password-file=F][,port=N]; may be repeated")
	flags.StringVar(&o.listen, "listen", "", "the address of /healthz, /readyz and /metrics, or off (default "+defaultListen+", or a free port if that is taken)")
	o.logging.AddFlags(flags, "info")
	return command
}

func (o *options) complete() (err error) {
	c := &o.config
	if c.Log, err = o.logging.Logger(); err != nil {
		return err
	}
	if o.joinFile != "" && c.Token == "" {
		token, err := os.ReadFile(o.joinFile)
		if err != nil {
			return fmt.Errorf("--join-file: %w", err)
		}
		c.Token = string(token)
	}
	c.Labels = map[string]string{}
	for _, label := range o.labels {
		key, value, ok := strings.Cut(label, "=")
		if _, twice := c.Labels[key]; !ok || twice {
			return fmt.Errorf("--label is %q; write KEY=VALUE, once for each key", label)
		}
		c.Labels[key] = value
	}
	c.Extended = map[string]int64{}
	for _, resource := range o.resources {
		name, count, _ := strings.Cut(resource, "=")
		amount, err := strconv.ParseInt(count, 10, 64)
		if _, twice := c.Extended[name]; err != nil || twice {
			return fmt.Errorf("--resource is %q; write NAME=COUNT, such as nvidia.com/gpu=2, once for each name", resource)
		}
		c.Extended[name] = amount
	}
	for _, text := range o.lines {
		line, err := executor.ParseLine(text)
		if err != nil {
			return err
		}
		c.Lines = append(c.Lines, line)
	}
	for _, text := range o.routers {
		router, err := mesh.ParseRouter(text)
		if err != nil {
			return fmt.Errorf("--router: %w", err)
		}
		c.Network.Routers = append(c.Network.Routers, router)
	}
	if (c.Runtime == choose.Process || c.Runtime == choose.Sim) && (c.Network.Mode == schemas.NetworkRouted || len(o.routers) > 0) {
		return fmt.Errorf("the tasks of the %s runtime have no network of their own; use --runtime docker, or leave out --network routed and --router", c.Runtime)
	}
	c.OpenRuntime, c.Simulated = choose.Opener(c.Runtime, c.DataDir), c.Runtime == choose.Sim
	if c.Watchdog, err = WatchdogCommand(); err != nil {
		return err
	}
	return choose.Check(c.Runtime)
}

func (o *options) run(ctx context.Context) error {
	if err := o.complete(); err != nil {
		return err
	}
	metrics := health.NewRegistry()
	o.config.Metrics = metrics
	agent, err := executor.New(o.config)
	if err != nil {
		return err
	}
	stop, err := health.Serve(ctx, o.listen, defaultListen, metrics, agent.Ready, o.config.Log)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer stop()
	go health.Await(ctx, agent.Ready, health.Starting())
	return agent.Run(ctx)
}
