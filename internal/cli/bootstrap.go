package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/services/gateway/xds"
)

// handshakeTimeout is for each of the centre's servers.
const handshakeTimeout = 5 * time.Second

func (c *cli) gatewayBootstrap() *cobra.Command {
	var o xds.BootstrapOptions
	var join string
	command := &cobra.Command{
		Use: "bootstrap --join TOKEN", Short: "Print the config with which an Envoy or a gRPC client follows the Routes", Args: cobra.NoArgs,
		Long:    "Print the config with which an Envoy or a gRPC client follows the Routes. It holds the token, so keep it secret.",
		Example: "  skerry gateway bootstrap --join \"$(skerry token create --role gateway --site harbour)\" > envoy.yaml",
	}
	flags := command.Flags()
	flags.StringVar(&join, "join", "", "the token from skerry token create --role gateway")
	flags.StringVar(&o.Site, "site", "", "the client's site (default: the token's)")
	flags.StringVar(&o.Name, "name", "", "its name within the site (default: this machine's)")
	flags.StringVar((*string)(&o.Format), "format", string(xds.FormatEnvoy), "envoy, or grpc for the file that GRPC_XDS_BOOTSTRAP names")
	flags.StringVar(&o.CAFile, "ca-file", "", "for grpc: a file to write the centre's authority to, where the client will read it")
	flags.TextVar(&o.Address, "address", netip.IPv4Unspecified(), "the `IP` that Envoy listens on; :: is all of both families")
	flags.IntVar(&o.HTTPPort, "http-port", xds.DefaultHTTPPort, "where Envoy serves HTTP")
	flags.IntVar(&o.HTTPSPort, "https-port", xds.DefaultHTTPSPort, "where Envoy serves HTTPS")
	flags.TextVar(&o.Admin, "admin", netip.AddrPort{}, "the `IP:PORT` of Envoy's admin interface, which asks for no password (default: none)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if join == "" {
			return errors.New("--join is missing; give it a token from skerry token create --role gateway --site SITE")
		}
		if (o.Format == xds.FormatGRPC) != (o.CAFile != "") {
			return errors.New("--format grpc and --ca-file go together, as gRPC reads the centre's authority from a file; give both or neither")
		}
		token, err := identity.ParseToken(join)
		if err != nil {
			return fmt.Errorf("--join: %w", err)
		}
		return c.printBootstrap(command.Context(), token, o)
	}
	return command
}

func (c *cli) printBootstrap(ctx context.Context, token identity.Token, o xds.BootstrapOptions) (err error) {
	o.URLs, o.Token, o.Site = token.URLs, token.Secret, cmp.Or(o.Site, token.Site)
	if o.Site == "" {
		return errors.New("the token is for any site; say which with --site")
	}
	if token.Site != "" && o.Site != token.Site {
		return fmt.Errorf("--site is %.80q, but the token is only for %.80q; leave it out, or make another token", o.Site, token.Site)
	}
	if o.Name == "" {
		host, _ := os.Hostname() // the lack of a name is refused with a remedy
		o.Name = strings.ToLower(host)
	}
	if o.CAFile != "" {
		if o.CAFile, err = filepath.Abs(o.CAFile); err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
	}
	if o.CA, err = fetchAuthority(ctx, token); err != nil {
		return err
	}
	config, err := xds.Bootstrap(o)
	if err != nil {
		return err
	}
	if o.CAFile != "" {
		if err := os.WriteFile(o.CAFile, o.CA, 0o644); err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
	}
	_, err = c.out.Write(config)
	return err
}

// fetchAuthority returns, in PEM, the certificate that a token has only the pin of.
func fetchAuthority(ctx context.Context, token identity.Token) ([]byte, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakeTimeout}, Config: client.PinnedTLS(token.Pin)}
	var first error
	for _, address := range token.URLs {
		server, _ := url.Parse(address) // ParseToken has checked it
		connection, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")))
		if err != nil {
			first = cmp.Or(first, fmt.Errorf("%w at %s: %w", client.ErrUnreachable, address, err))
			continue
		}
		chain := connection.(*tls.Conn).ConnectionState().PeerCertificates
		_ = connection.Close()
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain[len(chain)-1].Raw}), nil
	}
	return nil, first
}
