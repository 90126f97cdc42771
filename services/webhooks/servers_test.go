package webhooks_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// backlog has an event refused, and leaves that to be tried again only by another courier.
func (h *hook) backlog(name string) {
	h.answerWith(status(http.StatusTooManyRequests, "Retry-After", "3600"))
	before := len(h.attempts(&h.refused, 0))
	h.cause(name)
	h.attempts(&h.refused, before+1)
	h.answerWith(nil)
}

func TestAPositionOutlastsAFailoverARestartAndTheFeed(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	first := servertest.Start(t, config)
	h := newHook(t, first, "acme").apply("")
	h.cause("a")
	h.gets("a")
	config.DataDir, config.Join = t.TempDir(), first.Token(schemas.TokenRequest{Role: schemas.RoleServer}).Token
	h.centre = servertest.Start(t, config)
	h.backlog("b")
	first.Stop()
	h.gets("a", "b")

	b, err := bus.Connect(config.NATS, servertest.Logger(t))
	require.NoError(t, err)
	defer b.Close()
	dropFeed := func() {
		end, err := b.FeedEnd(t.Context())
		require.NoError(t, err)
		require.NoError(t, b.Purge(t.Context(), schemas.StreamFeed, "", end.Seq))
	}
	h.backlog("c")
	h.centre.Stop()
	dropFeed()
	h.centre = servertest.Start(t, h.centre.Config)
	h.gets("a", "b", "c")

	// Only what neither the feed nor the log has is skipped, and that is said.
	h.backlog("archived")
	_, err = h.centre.Archive(t.Context())
	require.NoError(t, err)
	h.centre.Stop()
	dropFeed()
	h.centre = servertest.Start(t, h.centre.Config)
	h.cause("d")
	h.gets("a", "b", "c", "d")
	require.Contains(t, h.settles(4).Skipped, "has been archived")
}

func TestARestoreSendsWhatWasLeftAndNoHistory(t *testing.T) {
	t.Parallel()
	centre := servertest.Start(t, servertest.Defaults(t))
	ahead, behind := newHook(t, centre, "ahead").apply(""), newHook(t, centre, "behind").apply("")
	ahead.cause("a")
	behind.cause("a")
	behind.gets("a")
	behind.backlog("left")
	backup, err := centre.Backup(t.Context(), true)
	require.NoError(t, err)
	taken, err := io.ReadAll(backup)
	require.NoError(t, err)
	ahead.cause("lost-1", "lost-2", "lost-3")
	ahead.gets("a", "lost-1", "lost-2", "lost-3")
	ahead.settles(4)
	_, err = centre.Restore(t.Context(), bytes.NewReader(taken))
	require.NoError(t, err)
	behind.gets("a", "left")
	await.NoError(t, "it is ready", func() error { return centre.Server.Ready(t.Context()) })
	ahead.cause("b")
	ahead.gets("a", "lost-1", "lost-2", "lost-3", "b")
}

func TestAPositionMovesToThreeServers(t *testing.T) {
	t.Parallel()
	member := func(join string) server.Config {
		config := servertest.Defaults(t)
		for _, address := range []*string{&config.Listen, &config.ClusterListen} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer func() { _ = listener.Close() }()
			*address = listener.Addr().String()
		}
		config.Join = join
		return config
	}
	centre := servertest.Start(t, member(""))
	h := newHook(t, centre, "acme").apply("")
	h.cause("a")
	h.settles(1)
	h.backlog("b")
	join := centre.Token(schemas.TokenRequest{Role: schemas.RoleServer, Uses: 2}).Token
	var starting sync.WaitGroup
	for range 2 {
		config := member(join)
		starting.Go(func() { servertest.Start(t, config) })
	}
	starting.Wait()
	await.NoError(t, "the three take changes", func() error {
		_, err := centre.Apply(t.Context(), servertest.Read(t, h.object("ConfigMap", "c", "")))
		return err
	})
	// An election among the three may repeat what came after the move.
	names := await.True(t, "the last has come", func() (bool, []string) {
		var names []string
		for _, a := range h.attempts(&h.accepted, 3) {
			names = append(names, a.Data.Name)
		}
		return slices.Contains(names, "c"), names
	})
	require.Equal(t, []string{"a", "b"}, names[:2])
	require.NotContains(t, names[1:], "a")
	require.Len(t, centre.History(client.EventFilter{Tenant: "acme", Type: "configmap"}), 3)
}
