//go:build !windows

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/skerry-edge/skerry/internal/flagenv"
	"github.com/skerry-edge/skerry/internal/health"
	"github.com/skerry-edge/skerry/internal/nodenet/mesh"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway"
)

// gatewayFlags adds those that a gateway has both alone and in a centre. The result completes the config once they are read.
func gatewayFlags(flags *pflag.FlagSet, prefix string, config *gateway.Config) (complete func() error) {
	flags.StringVar(&config.DNSListen, prefix+"dns-listen", "", "where the gateway answers DNS for the Routes' hosts, such as :53")
	addresses := flags.StringArray(prefix+"address", nil, "[ISP=]IP, at which clients reach the gateway; may be repeated (default: one of this machine's)")
	ports := flags.String(prefix+"ports", fmt.Sprintf("%d-%d", gateway.DefaultPorts.First, gateway.DefaultPorts.Last), "the ports that Routes for TCP and UDP may take")
	accessLog := flags.String(prefix+"access-log", "", "a file to add a line of JSON to for each request, or - for standard output")
	return func() (err error) {
		for _, text := range *addresses {
			var address schemas.GatewayAddress
			ip := text
			if isp, rest, named := strings.Cut(text, "="); named {
				address.ISP, ip = isp, rest
			}
			if address.IP, err = netip.ParseAddr(ip); err != nil {
				return fmt.Errorf("--%saddress is %.80q; write IP or ISP=IP, such as telecom=203.0.113.7", prefix, text)
			}
			config.Addresses = append(config.Addresses, address)
		}
		from, to, _ := strings.Cut(*ports, "-")
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 16)
		if config.Ports = (schemas.PortRange{First: int(first), Last: int(last)}); firstErr != nil || lastErr != nil || first == 0 || first > last {
			return fmt.Errorf("--%sports is %.80q; write FIRST-LAST, from 1 to 65535", prefix, *ports)
		}
		switch *accessLog {
		case "":
		case "-":
			config.AccessLog = os.Stdout
		default:
			if config.AccessLog, err = os.OpenFile(*accessLog, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
				return fmt.Errorf("--%saccess-log: %w", prefix, err)
			}
		}
		return nil
	}
}

type gatewayOptions struct {
	config           gateway.Config
	joinFile, health string
	anycast, routers []string
	logging          flagenv.Logging
}

func (c *cli) gateway() *cobra.Command {
	var o gatewayOptions
	command := &cobra.Command{
		Use: "gateway --join TOKEN", Short: "Serve the Routes from this machine", Args: cobra.NoArgs,
		Long: "Serve the Routes from this machine. The gateway only dials out to the centre, prefers the tasks\n" +
			"of its own site, and goes on with its last config while the centre is away.\n\n" + flagenv.Help,
		Example: "  skerry gateway --join \"$(skerry token create --role gateway --site harbour)\" --address 203.0.113.7 --dns-listen :53",
	}
	flags := command.Flags()
	flags.StringVar(&o.config.Token, "join", "", "the token from skerry token create --role gateway; needed at every start")
	flags.StringVar(&o.joinFile, "join-file", "", "a file that holds that token, which keeps it out of the process list")
	flags.StringVar(&o.config.Site, "site", "", "this gateway's site (default: the token's)")
	flags.StringVar(&o.config.Name, "name", "", "its name within the site (default: the machine's)")
	flags.StringVar(&o.config.DataDir, "data-dir", settings.DataDir("gateway"), "where the last config is kept, with its certificates")
	flags.StringVar(&o.config.Listen, "listen", ":80", "where it serves HTTP")
	flags.StringVar(&o.config.TLSListen, "tls-listen", "", "where it serves HTTPS (default :443, unless --listen is given)")
	complete := gatewayFlags(flags, "", &o.config)
	flags.StringArrayVar(&o.anycast, "anycast", nil, "an address that several sites share, announced while this gateway is healthy; may be repeated")
	flags.StringArrayVar(&o.routers, "router", nil, "a router to announce that to, as ADDRESS,as=N[,local-as=N][,password-file=F][,port=N]; may be repeated")
	flags.StringVar(&o.health, "health-listen", "", "the address of /healthz, /readyz and /metrics, or off (default "+gatewayHealth+", or a free port if that is taken)")
	o.logging.AddFlags(flags, "info")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := flagenv.Apply(flags); err != nil {
			return err
		}
		if !flags.Changed("listen") && !flags.Changed("tls-listen") {
			o.config.TLSListen = ":443"
		}
		if err := cmp.Or(complete(), o.complete()); err != nil {
			return err
		}
		return o.run(command.Context())
	}
	command.AddCommand(c.gatewayBootstrap(), c.removeGateway())
	return command
}

const gatewayHealth = "127.0.0.1:7403"

// joinToken is that of --join or --join-file. flags are those that make one.
func joinToken(token, file, flags string) (string, error) {
	if file != "" && token == "" {
		read, err := os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("--join-file: %w", err)
		}
		token = string(read)
	}
	if token == "" {
		return "", errors.New("--join is missing; give it a token from skerry token create " + flags)
	}
	return token, nil
}

func (o *gatewayOptions) complete() (err error) {
	config := &o.config
	if config.Log, err = o.logging.Logger(); err != nil {
		return err
	}
	if config.Token, err = joinToken(config.Token, o.joinFile, "--role gateway --site SITE"); err != nil {
		return err
	}
	if config.Name == "" {
		host, _ := os.Hostname() // the lack of a name is refused with a remedy
		config.Name = strings.ToLower(host)
	}
	for _, text := range o.anycast {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return fmt.Errorf("--anycast is %.80q; write an address, such as 192.0.2.10", text)
		}
		config.Anycast = append(config.Anycast, address)
	}
	for _, text := range o.routers {
		router, err := mesh.ParseRouter(text)
		if err != nil {
			return fmt.Errorf("--router: %w", err)
		}
		config.Routers = append(config.Routers, router)
	}
	return nil
}

func (o *gatewayOptions) run(ctx context.Context) error {
	metrics := health.NewRegistry()
	o.config.Metrics = metrics
	g, err := gateway.Open(o.config)
	if err != nil {
		return err
	}
	stop, err := health.Serve(ctx, o.health, gatewayHealth, metrics, g.Ready, o.config.Log)
	if err != nil {
		g.Close()
		return fmt.Errorf("--health-listen: %w", err)
	}
	defer stop()
	go gateway.CollectSeldom(ctx)
	info := g.Info()
	o.config.Log.Info("listening", "gateway", info.ID(), "address", addressesOf(info), "ports", portsOf(info))
	if err := g.Run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}
