package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

func bootstrap(t *testing.T, args ...string) (out []byte, complaint string) {
	t.Helper()
	var messages bytes.Buffer
	command := exec.CommandContext(t.Context(), "skerry", append([]string{"gateway", "bootstrap"}, args...)...)
	command.Stderr = &messages
	out, err := command.Output()
	require.Equal(t, err != nil, messages.Len() > 0, "%v: %s", err, &messages)
	return out, messages.String()
}

func TestABootstrapAdmitsItsClientUntilTheTokenIsRevoked(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Put("{apiVersion: skerry/v1, kind: Route, metadata: {name: shop}, spec: {hosts: [shop.test], backends: [{app: web}]}}")
	token, ca := c.Token(schemas.TokenRequest{Role: schemas.RoleGateway, Site: "eu-1"}), filepath.Join(t.TempDir(), "ca.pem")
	out, complaint := bootstrap(t, "--join", token.Token, "--name", "edge", "--format", "grpc", "--ca-file", ca)
	require.Empty(t, complaint)
	var file struct {
		Servers []struct {
			URI string `json:"server_uri"`
		} `json:"xds_servers"`
		Node json.RawMessage
	}
	node := &core.Node{}
	require.NoError(t, json.Unmarshal(out, &file))
	require.NoError(t, protojson.Unmarshal(file.Node, node))
	require.Equal(t, "eu-1", node.Locality.Zone)

	trust, err := credentials.NewClientTLSFromFile(ca, "")
	require.NoError(t, err)
	connection, err := grpc.NewClient(file.Servers[0].URI, grpc.WithTransportCredentials(trust))
	require.NoError(t, err)
	defer func() { _ = connection.Close() }()
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(connection).StreamAggregatedResources(t.Context())
	require.NoError(t, err)
	request := &discovery.DiscoveryRequest{Node: node, TypeUrl: "type.googleapis.com/envoy.config.cluster.v3.Cluster"}
	for answer := ""; !strings.Contains(answer, "default/shop/web"); {
		require.NoError(t, stream.Send(request))
		response, err := stream.Recv()
		require.NoError(t, err)
		answer, request.ResponseNonce = response.String(), response.Nonce
	}
	_, err = c.RevokeToken(t.Context(), token.ID)
	require.NoError(t, err)
	_, err = stream.Recv()
	require.Equal(t, codes.Unauthenticated, status.Code(err), err)
}

func TestTheEnvoyExampleIsAdmittedAndPlaced(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	node := c.Join("eu-1/a")
	out, complaint := bootstrap(t, "--join", c.Token(schemas.TokenRequest{Role: schemas.RoleGateway}).Token, "--site", "any", "--name", "any")
	require.Empty(t, complaint)
	require.Contains(t, string(out), "BEGIN CERTIFICATE")
	quoted, _ := json.Marshal(string(out))
	c.Put("{apiVersion: skerry/v1, kind: Secret, metadata: {name: envoy}, spec: {stringData: {envoy.yaml: " + string(quoted) + "}}}")
	example, err := os.ReadFile("../../examples/traffic/envoy.yaml")
	require.NoError(t, err)
	c.Put(string(example))
	node.AwaitRunning(t, 1)
}

func TestABootstrapThatCouldNotWorkIsRefused(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	anySite := c.Token(schemas.TokenRequest{Role: schemas.RoleGateway}).Token
	limited := c.Token(schemas.TokenRequest{Role: schemas.RoleGateway, Site: "eu-1"}).Token
	foreign, err := identity.ParseToken(limited)
	require.NoError(t, err)
	foreign.Pin = "another"
	for says, args := range map[string][]string{
		"--join is missing":   {},
		"--join:":             {"--join", "nonsense"},
		"say which with":      {"--join", anySite},
		`only for "eu-1"`:     {"--join", limited, "--site", "us-1"},
		"go together":         {"--join", limited, "--format", "grpc"},
		"give each its own":   {"--join", limited, "--name", "a", "--http-port", "8443"},
		"not from the centre": {"--join", foreign.String()},
	} {
		out, complaint := bootstrap(t, args...)
		require.Empty(t, out)
		require.Contains(t, complaint, says)
	}
}
