package xds_test

import (
	"encoding/json"
	"net/netip"
	"testing"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	envoytls "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/skerry-edge/skerry/services/gateway/xds"
)

// readBootstrap fails for a field that Envoy's API lacks, and for one that its rules refuse.
func readBootstrap(t testing.TB, o xds.BootstrapOptions) *bootstrap.Bootstrap {
	t.Helper()
	text, err := xds.Bootstrap(o)
	require.NoError(t, err)
	var loose map[string]any
	require.NoError(t, yaml.Unmarshal(text, &loose))
	text, err = json.Marshal(loose)
	require.NoError(t, err)
	parsed := &bootstrap.Bootstrap{}
	require.NoError(t, protojson.Unmarshal(text, parsed))
	require.NoError(t, validate(parsed))
	return parsed
}

func TestTheBootstrapIsValidAndSaysWhatItWasGiven(t *testing.T) {
	t.Parallel()
	o := xds.BootstrapOptions{
		URLs: []string{"https://centre.test", "https://[2001:db8::1]:7400"}, CA: []byte(certificateFor(t, "ca").Chain), Token: `a"b\c}#`, Site: "no", Name: "007",
		Address: netip.IPv6Unspecified(), HTTPPort: 80, HTTPSPort: 443, Admin: netip.MustParseAddrPort("[::1]:9901"),
	}
	b := readBootstrap(t, o)
	require.Equal(t, []string{"007", "no"}, []string{b.Node.Id, b.Node.Locality.Zone})
	require.Equal(t, map[string]any{"address": "::", "httpPort": 80.0, "httpsPort": 443.0, "adminPort": 9901.0, "regexProgramSize": 20000.0}, b.Node.Metadata.AsMap())
	require.EqualValues(t, 20000, b.LayeredRuntime.Layers[0].GetStaticLayer().AsMap()["re2.max_program_size.error_level"])
	require.Equal(t, "Bearer "+o.Token, b.DynamicResources.AdsConfig.GrpcServices[0].InitialMetadata[0].Value)
	centre := b.StaticResources.Clusters[0]
	servers := centre.LoadAssignment.Endpoints[0].LbEndpoints
	require.Equal(t, []string{"centre.test:443", "2001:db8::1:7400"}, []string{addressOf(servers[0]), addressOf(servers[1])})
	var secured envoytls.UpstreamTlsContext
	require.NoError(t, centre.TransportSocket.GetTypedConfig().UnmarshalTo(&secured))
	require.Equal(t, string(o.CA), secured.CommonTlsContext.GetValidationContext().TrustedCa.GetInlineString())

	o.Admin = netip.AddrPort{}
	require.Nil(t, readBootstrap(t, o).Admin)
}

func TestABadBootstrapIsRefusedWithARemedy(t *testing.T) {
	t.Parallel()
	ca := []byte(certificateFor(t, "ca").Chain)
	for says, spoil := range map[string]func(*xds.BootstrapOptions){
		"token create":      func(o *xds.BootstrapOptions) { o.Token = "a\nb" },
		"https://HOST:PORT": func(o *xds.BootstrapOptions) { o.URLs = []string{"http://a"} },
		"is not a name":     func(o *xds.BootstrapOptions) { o.Name = "a: b" },
		"name of a site":    func(o *xds.BootstrapOptions) { o.Site = "a/b" },
		"use envoy or grpc": func(o *xds.BootstrapOptions) { o.Format = "nginx" },
		"from a file":       func(o *xds.BootstrapOptions) { o.Format = xds.FormatGRPC },
		"from 1 to 65535":   func(o *xds.BootstrapOptions) { o.HTTPPort = -1 },
		"give each its own": func(o *xds.BootstrapOptions) { o.Admin = netip.MustParseAddrPort("127.0.0.1:8080") },
		"PEM":               func(o *xds.BootstrapOptions) { o.CA = nil },
	} {
		o := xds.BootstrapOptions{URLs: []string{"https://a"}, CA: ca, Token: "a", Name: "a"}
		spoil(&o)
		_, err := xds.Bootstrap(o)
		require.ErrorContains(t, err, says)
	}
}
