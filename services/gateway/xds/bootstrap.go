package xds

import (
	"bytes"
	"cmp"
	"crypto/x509"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"text/template"
)

// Format is the kind of client that a bootstrap is for.
type Format string

// FormatEnvoy is YAML for envoy -c, and FormatGRPC is JSON for the file that GRPC_XDS_BOOTSTRAP names.
const (
	FormatEnvoy Format = "envoy"
	FormatGRPC  Format = "grpc"
)

// BootstrapOptions says how a client finds the centre, and who it is.
type BootstrapOptions struct {
	// Format is FormatEnvoy by default.
	Format Format
	// URLs are those of the centre's servers.
	URLs []string
	// CA is the centre's authority, in PEM. gRPC takes it only from a file, and CAFile is where the client will have that.
	CA     []byte
	CAFile string
	// Token is as Config.Admit gets it.
	Token string
	// Site may be left to the token.
	Site, Name string

	// The rest is for Envoy. It listens on 0.0.0.0 and the default ports unless they are set, and has no admin interface unless that is.
	Address             netip.Addr
	HTTPPort, HTTPSPort int
	Admin               netip.AddrPort
}

// envoyTemplate is text, since the bootstrap's own type would bring much more of Envoy's API into the program.
//
//go:embed bootstrap.yaml.tmpl
var envoyTemplate string

type centreAddress struct {
	Host string
	Port uint64
}

// Bootstrap returns the config with which a client follows the centre. It holds the token.
func Bootstrap(o BootstrapOptions) ([]byte, error) {
	if len(o.URLs) == 0 || o.Token == "" || strings.ContainsFunc(o.Token, func(r rune) bool { return r <= ' ' || r > '~' || r == '%' }) {
		return nil, errors.New("the token lacks the centre's address, or a secret of plain characters; make one with: skerry token create --role gateway")
	}
	if err := checkNode(o.Site, o.Name); err != nil {
		return nil, err
	}
	var servers []centreAddress
	for _, address := range o.URLs {
		parsed, err := url.Parse(address)
		var port uint64
		if err == nil {
			port, err = strconv.ParseUint(cmp.Or(parsed.Port(), "443"), 10, 16)
		}
		if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" {
			return nil, fmt.Errorf("%.80q is not an address of the centre; write one as https://HOST:PORT", address)
		}
		servers = append(servers, centreAddress{parsed.Hostname(), port})
	}
	switch cmp.Or(o.Format, FormatEnvoy) {
	case FormatEnvoy:
		return envoyBootstrap(o, servers)
	case FormatGRPC:
		return grpcBootstrap(o, servers)
	}
	return nil, fmt.Errorf("the format %.80q is not known; use %s or %s", o.Format, FormatEnvoy, FormatGRPC)
}

func envoyBootstrap(o BootstrapOptions, servers []centreAddress) ([]byte, error) {
	o.HTTPPort, o.HTTPSPort, o.Address = cmp.Or(o.HTTPPort, DefaultHTTPPort), cmp.Or(o.HTTPSPort, DefaultHTTPSPort), cmp.Or(o.Address, netip.IPv4Unspecified())
	if err := checkPorts(o.HTTPPort, o.HTTPSPort, int(o.Admin.Port())); err != nil {
		return nil, err
	}
	if o.Admin.IsValid() && o.Admin.Port() == 0 {
		return nil, errors.New("the admin address has the port 0; name one, as in 127.0.0.1:9901")
	}
	if !x509.NewCertPool().AppendCertsFromPEM(o.CA) {
		return nil, errors.New("the centre's authority is not a certificate in PEM")
	}
	var out bytes.Buffer
	err := template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.QuoteToASCII}).Parse(envoyTemplate)).Execute(&out, struct {
		BootstrapOptions
		Servers   []centreAddress
		Authority string
		RegexSize int
	}{o, servers, string(o.CA), raisedRegexSize})
	return out.Bytes(), err
}

func grpcBootstrap(o BootstrapOptions, servers []centreAddress) ([]byte, error) {
	if o.CAFile == "" {
		return nil, errors.New("gRPC reads the centre's authority from a file; name one")
	}
	type credentials struct {
		Type   string            `json:"type"`
		Config map[string]string `json:"config"`
	}
	type server struct {
		URI         string        `json:"server_uri"`
		Credentials []credentials `json:"channel_creds"`
		Features    []string      `json:"server_features"`
	}
	var file struct {
		Servers []server `json:"xds_servers"`
		Node    struct {
			ID       string            `json:"id"`
			Locality map[string]string `json:"locality"`
			Metadata map[string]string `json:"metadata"`
		} `json:"node"`
	}
	for _, s := range servers {
		file.Servers = append(file.Servers, server{
			URI: "dns:///" + net.JoinHostPort(s.Host, strconv.FormatUint(s.Port, 10)), Features: []string{"xds_v3"},
			Credentials: []credentials{{Type: "tls", Config: map[string]string{"ca_certificate_file": o.CAFile}}},
		})
	}
	file.Node.ID, file.Node.Locality, file.Node.Metadata = o.Name, map[string]string{"zone": o.Site}, map[string]string{keyToken: o.Token}
	out, err := json.MarshalIndent(file, "", "  ")
	return append(out, '\n'), err
}
