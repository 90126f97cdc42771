package api_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestPeersAreThoseThatRoutedNodesLastReported(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS, config.SilentAfter = servertest.NATS(t), time.Second
	c, ctx := servertest.Start(t, config), t.Context()
	b, err := bus.Connect(config.NATS, config.Log)
	require.NoError(t, err)
	defer b.Close()
	n := c.Join("a/1")
	id := n.Config.Node

	// A simulated node has no sessions, so these reports go where the door would put them.
	stored := await.True(t, "the node has said what it has", func() (bool, *bus.Message) {
		m, _ := b.Last(ctx, schemas.StreamLatest, id.LatestSubject(schemas.ReportResource))
		return m != nil, m
	})
	first, err := report.Decode(schemas.ReportResource, stored.Data)
	require.NoError(t, err)
	send := func(r schemas.Report) {
		first.Stamp.Boot++
		r.Version, r.Stamp = first.Version, first.Stamp
		data, _ := json.Marshal(r)
		for _, subject := range []string{id.LatestSubject(r.Kind()), id.ReportSubject(r.Kind())} {
			_, err := b.JS.Publish(ctx, subject, data)
			require.NoError(t, err)
		}
	}
	operator := c.As(schemas.RoleOperator, "")
	expect := func(site string, want ...schemas.NodePeer) {
		t.Helper()
		await.True(t, "the peers are as reported", func() (bool, []schemas.NodePeer) {
			got, err := operator.Peers(ctx, site)
			require.NoError(t, err)
			return slices.Equal(got, want), got
		})
	}
	peer := schemas.NodePeer{Site: "a", Node: "1", Peer: schemas.Peer{Kind: schemas.PeerNode, Host: "2", Address: "10.0.0.2:179", State: schemas.PeerEstablished, Accepted: 1}}
	send(schemas.Report{Peers: &schemas.Peers{Peers: []schemas.Peer{peer.Peer}}})
	expect("")
	first.Resource.Network = &schemas.NodeNetwork{Mode: schemas.NetworkRouted, Address: "10.0.0.1/24", Port: 179, Key: make([]byte, 32)}
	send(schemas.Report{Resource: first.Resource})
	expect("", peer)
	expect("a", peer)
	expect("b")
	expect("a.>")
	_, err = c.As(schemas.RoleDeployer, "acme").Peers(ctx, "")
	require.ErrorContains(t, err, "operator")

	n.Stop()
	peer.Stale = true
	expect("", peer)
}
