//go:build !windows

package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/flagenv"
	"github.com/skerry-edge/skerry/internal/health"
	"github.com/skerry-edge/skerry/internal/server"
)

const clusterAgentHealth = "127.0.0.1:7404"

func (c *cli) clusterAgent() *cobra.Command {
	var config server.ClusterAgent
	var joinFile, healthListen string
	var logging flagenv.Logging
	command := &cobra.Command{
		Use: "cluster-agent --join TOKEN", Short: "Link a Kubernetes cluster to the centre", Args: cobra.NoArgs,
		Long: "Link a Kubernetes cluster to the centre. The agent only dials out, through HTTPS_PROXY if that is set, and the\n" +
			"cluster's credentials stay with it. skerry cluster add prints a manifest that runs it in the cluster.\n\n" + flagenv.Help,
		Example: "  skerry cluster-agent --join \"$(skerry token create --role cluster --cluster north)\" --kubeconfig ~/.kube/config",
	}
	flags := command.Flags()
	flags.StringVar(&config.Token, "join", "", "the token from skerry token create --role cluster; needed at every start")
	flags.StringVar(&joinFile, "join-file", "", "a file that holds that token, which keeps it out of the process list")
	flags.StringVar(&config.Kubeconfig, "kubeconfig", "", "how it reaches the cluster (default: the service account of its Pod)")
	flags.StringVar(&config.Name, "name", "", "its name in skerry get clusters (default: the machine's or the Pod's)")
	flags.BoolVar(&config.TunnelOnly, "tunnel-only", false, "only pass users' requests on: apply nothing, and report no load")
	flags.StringVar(&healthListen, "health-listen", "", "the address of /healthz, /readyz and /metrics, or off (default "+clusterAgentHealth+", or a free port if that is taken)")
	logging.AddFlags(flags, "info")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		ctx := command.Context()
		if err = flagenv.Apply(flags); err != nil {
			return err
		}
		if config.Log, err = logging.Logger(); err != nil {
			return err
		}
		if config.Token, err = joinToken(config.Token, joinFile, "--role cluster --cluster NAME"); err != nil {
			return err
		}
		agent, err := config.Open(ctx)
		if err != nil {
			return err
		}
		stop, err := health.Serve(ctx, healthListen, clusterAgentHealth, health.NewRegistry(), agent.Ready, config.Log)
		if err != nil {
			return fmt.Errorf("--health-listen: %w", err)
		}
		defer stop()
		return agent.Run(ctx)
	}
	return command
}
