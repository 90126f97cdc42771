//go:build !windows

package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/agentcli"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/flagenv"
	"github.com/skerry-edge/skerry/internal/health"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/runtimes/choose"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
	"k8s.io/apimachinery/pkg/api/resource"
)

const leastLogLimit = 64 << 10

// centreCommand adds the flags that dev and server share, and reads their variables before it runs.
func centreCommand(command *cobra.Command, config *server.Config, listen, logLevel string) {
	var logging flagenv.Logging
	flags := command.Flags()
	flags.StringVar(&config.DataDir, "data-dir", settings.DataDir(command.Name()), "where the keys, the log and the admin's settings are kept")
	flags.StringVar(&config.Listen, "listen", listen, "the one address of the API, agents, health and metrics")
	flags.StringSliceVar(&config.Advertise, "advertise", nil, "the URL at which agents reach this server (default: this machine's addresses)")
	flags.StringVar(&config.Postgres, "postgres", "", "a Postgres URL, or off (default: a private server, if Postgres is installed)")
	var heartbeat timings
	heartbeat.addFlags(flags)
	flags.DurationVar(&config.UsageEvery, "usage-every", schemas.DefaultUsageEvery, "the period for which nodes total what tasks use; it is cut to 60 times --offer-every")
	config.KeyLife, config.History, config.SampleHistory = server.DefaultKeyLife, server.DefaultHistory, server.DefaultSampleHistory
	flags.Var((*span)(&config.KeyLife), "credential-life", "how long a node's key lasts; it is renewed after a third of that")
	flags.Var((*span)(&config.History), "history", "how long Postgres keeps events, updates and ended tasks")
	flags.Var((*span)(&config.SampleHistory), "sample-history", "how long it keeps samples of usage, whose totals stay")
	logLimit := resource.QuantityValue{Quantity: *resource.NewQuantity(server.DefaultLogBytes, resource.BinarySI)}
	flags.Var(&logLimit, "log-limit", "the size at which the log is archived")
	flags.StringVar(&config.ArchiveDir, "archive-dir", "", "where archives of the log go (default: archive in the data folder)")
	flags.BoolVar(&config.Salvage, "salvage", false, "if the log is damaged, go on from what is sound of it, as after a restore")
	flags.IntVar(&config.RequestsPerSecond, "requests-per-second", server.DefaultRequestsPerSecond, "the most that one token may make")
	flags.StringVar(&config.Gateway.Listen, "gateway-listen", "", "where a gateway in this process serves the Routes over HTTP, such as :80")
	flags.StringVar(&config.Gateway.TLSListen, "gateway-tls-listen", "", "where it serves HTTPS, such as :443")
	completeGateway := gatewayFlags(flags, "gateway-", &config.Gateway)
	logging.AddFlags(flags, logLevel)
	command.Long += "\n\n" + flagenv.Help
	command.Args = cobra.NoArgs
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		if err := flagenv.Apply(flags); err != nil {
			return err
		}
		if config.LogBytes = uint64(logLimit.Value()); logLimit.Value() < leastLogLimit {
			return fmt.Errorf("--log-limit is %s; give a size of at least 64Ki, such as 2Gi", logLimit.String())
		}
		heartbeat.fit(flags.Changed)
		config.OfferEvery, config.SilentAfter, config.LostAfter = heartbeat.offerEvery, heartbeat.silentAfter, heartbeat.lostAfter
		config.Log, err = logging.Logger()
		return cmp.Or(err, completeGateway())
	}
}

func (c *cli) server() *cobra.Command {
	var config server.Config
	command := &cobra.Command{
		Use: "server", Short: "Run a centre, or some of its services",
		Long: "Run a centre, or some of its services. With the api service, it writes an admin's\nsettings to config.yaml in its data folder.",
		RunE: func(command *cobra.Command, _ []string) error {
			started := health.Starting()
			s, err := server.Start(command.Context(), config)
			if err != nil {
				return err
			}
			go s.TrimMemory()
			if s.AwaitReady() {
				log := config.Log.With("url", s.URL, "services", strings.Join(config.Services, ","))
				if s.Admin.Server != "" {
					log = log.With("settings", filepath.Join(config.DataDir, settings.FileName))
					if s.NoSQL != nil {
						log = log.With("sql", "off: "+s.NoSQL.Error())
					}
				}
				log.Info("ready")
				started()
			}
			return s.Wait()
		},
	}
	centreCommand(command, &config, ":7400", "info")
	flags := command.Flags()
	flags.StringVar(&config.NATS, "nats", "", "the URL of a NATS server with JetStream (default: an embedded one)")
	flags.StringSliceVar(&config.Services, "services", server.AllServices(), "the services that this process runs")
	flags.StringVar(&config.Join, "join", "", "a token from skerry token create --role server, to become one of a centre's servers")
	flags.StringVar(&config.ClusterListen, "cluster-listen", "", "where the embedded NATS meets those of the other servers (default: two ports above --listen)")
	flags.StringVar(&config.ClusterAdvertise, "cluster-advertise", "", "the HOST:PORT at which they reach that (default: the host of --advertise)")
	flags.StringVar(&config.JoinTokenFile, "join-token-file", "", "a file to keep a join token in, for an agent's --join-file")
	return command
}

func (c *cli) dev() *cobra.Command {
	var config server.DevConfig
	var policyDir string
	command := &cobra.Command{
		Use: "dev", Short: "Run a whole fleet in one process",
		Long: "Run a whole fleet in one process: a centre, and agents dealt over sites.\n" +
			"Tasks outlive it, as they do a real centre; skerry dev clean removes them.",
		RunE: func(command *cobra.Command, _ []string) error {
			if policyDir != "" {
				if _, err := manifest.ReadPolicy(policyDir); err != nil {
					return fmt.Errorf("--policy: %w", err)
				}
			}
			if !command.Flags().Changed("usage-every") {
				config.UsageEvery = devUsageEvery(config.OfferEvery)
			}
			var err error
			if config.Watchdog, err = agentcli.WatchdogCommand(); err != nil {
				return err
			}
			fleet, err := server.StartDev(command.Context(), config)
			if err != nil {
				return err
			}
			ready := fleet.AwaitReady()
			if ready {
				c.welcome(fleet, config)
			}
			if centre, err := client.New(fleet.Admin); err == nil && ready && policyDir != "" {
				go c.watchPolicy(command.Context(), centre, policyDir)
			}
			if err := fleet.Wait(); err != nil || !ready || fleet.Runtime == choose.Sim {
				return err
			}
			c.sayf("\nStopped. Any tasks run on, and the next start adopts them. To remove them and all data:\n  %s",
				strings.TrimSuffix("skerry dev clean --data-dir "+config.DataDir, " --data-dir "+settings.DataDir("dev")))
			return nil
		},
	}
	centreCommand(command, &config.Config, "127.0.0.1:7400", "warn")
	flags := command.Flags()
	flags.Lookup("usage-every").Usage += "; if that is under 5s, the default is 5 times it, and at least 2s"
	flags.StringVar(&config.Runtime, "runtime", choose.Auto, "auto (docker if it answers, else process), docker, process or sim")
	flags.IntVar(&config.Sites, "sites", 2, "the number of sites")
	flags.IntVar(&config.Nodes, "nodes", 4, "the number of nodes, in all")
	flags.StringVar(&policyDir, "policy", "", "a folder of Rego and data, which is applied whenever it changes")
	command.AddCommand(c.devClean())
	return command
}

// devUsageEvery lets a trial that runs faster than a real fleet see its usage within seconds.
func devUsageEvery(offerEvery time.Duration) time.Duration {
	if offerEvery >= schemas.DefaultTimings().OfferEvery() {
		return schemas.DefaultUsageEvery
	}
	return max(5*offerEvery, 2*time.Second)
}

func (c *cli) welcome(fleet *server.Dev, config server.DevConfig) {
	c.sayf("Skerry is ready at %s, with %s in %s.", strings.Replace(fleet.URL, "https", "http", 1),
		units.Count(config.Nodes, "node"), units.Count(min(config.Sites, config.Nodes), "site"))
	runtime := fleet.Runtime
	if runtime == choose.Process && config.Runtime == choose.Auto {
		runtime += " (Docker does not answer, so an app needs a command that this machine has)"
	}
	c.sayf("  runtime:  %s", runtime)
	if fleet.Gateway != nil {
		info := fleet.Gateway.Info()
		c.sayf("  gateway:  %s, on %s", addressesOf(info), portsOf(info))
	}
	if fleet.NoSQL != nil {
		c.sayf("  SQL:      off: %v", fleet.NoSQL)
	}
	c.sayf("  data:     %s\n\nIn another terminal:", config.DataDir)
	if found, _ := settings.Find(); found.Server != fleet.Admin.Server || found.Token != fleet.Admin.Token || os.Getenv("SKERRY_CONFIG") != "" {
		path, _ := filepath.Abs(filepath.Join(config.DataDir, settings.FileName))
		c.sayf("  export SKERRY_CONFIG=%s", path)
	}
	c.sayf("  skerry get nodes\n  skerry dashboard    # signs you in at %s/", strings.Replace(fleet.URL, "https", "http", 1))
}

func (c *cli) devClean() *cobra.Command {
	var dataDir string
	command := &cobra.Command{
		Use: "clean", Short: "Remove the tasks and the data of a dev that has stopped", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := flagenv.Apply(command.Flags()); err != nil {
				return err
			}
			removed, err := server.CleanDev(command.Context(), dataDir)
			if err == nil {
				c.sayf("Removed %s, and the data in %s.", units.Count(removed, "task"), dataDir)
			}
			return err
		},
	}
	command.Flags().StringVar(&dataDir, "data-dir", settings.DataDir("dev"), "the data folder")
	return command
}
