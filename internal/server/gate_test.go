package server

import (
	"crypto/tls"
	"fmt"
	"net"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestTheGateIsBackloggedForAsLongAsAnAgentIsKeptWaiting(t *testing.T) {
	g, open := newGate(), make(chan struct{})
	go func() { _ = g.run(t.Context(), open) }()
	agent, centre := net.Pipe()
	defer func() { _ = agent.Close() }()
	go func() { _ = tls.Server(centre, &tls.Config{GetConfigForClient: g.admit}).HandshakeContext(t.Context()) }()
	go func() {
		_ = tls.Client(agent, &tls.Config{ServerName: "centre", NextProtos: []string{fmt.Sprint(schemas.ProtocolWait, 60_000)}}).HandshakeContext(t.Context())
	}()
	await.True(t, "it is backlogged", func() (bool, int64) { return g.backlogged(), g.late.Load() })
	close(open)
	await.True(t, "it has let the agent in", func() (bool, int64) { return !g.backlogged(), g.late.Load() })
}
