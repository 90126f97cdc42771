package gateway_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway"
)

// runDirect deploys an app whose host port is that of a server of the test's, which a gateway dials itself.
func (f *fleet) runDirect(app, address string) {
	_, port, _ := net.SplitHostPort(address)
	f.Deploy(app, "ports: [{name: http, containerPort: 80, hostPort: "+port+"}]")
}

func TestAGatewayServesItsLastConfigWithoutTheCentreAndAcrossItsOwnRestart(t *testing.T) {
	f := newFleet(t)
	f.runDirect("web", saying(t, "hello"))
	f.Put(route("web", "hosts: [web.test], backends: [{app: web}]"))
	g := start(t, f.siteConfig("harbour"))
	awaitPage(t, g.Info(), "http://web.test/", "200 hello")

	f.Stop()
	require.Equal(t, "200 hello", fetch(g.Info(), "http://web.test/"))
	g.stop()
	g = start(t, g.config)
	require.NoError(t, g.Ready(t.Context()))
	require.Equal(t, "200 hello", fetch(g.Info(), "http://web.test/"))

	f.Centre = servertest.Start(t, f.Config)
	f.Put(route("web", "hosts: [new.test], backends: [{app: web}]"))
	awaitPage(t, g.Info(), "http://new.test/", "200 hello")
	awaitPage(t, g.Info(), "http://web.test/", "404")
}

func TestAGatewayServesNoConfigUntilItHasCaughtUp(t *testing.T) {
	f := newFleet(t)
	f.runDirect("web", saying(t, "hello"))
	f.Put(route("web", "hosts: [web.test], backends: [{app: web}]"))
	config := f.siteConfig("harbour")
	require.NoError(t, os.WriteFile(filepath.Join(config.DataDir, "gateway.json"), []byte(`{"v": 1, "data": {"config": {"rou`), 0o600))
	f.Stop()

	g := start(t, config)
	require.Error(t, g.Ready(t.Context()))
	early, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(g.Info().HTTPPort))
	require.NoError(t, err)
	defer func() { _ = early.Close() }()
	_, err = io.WriteString(early, "GET / HTTP/1.1\r\nHost: web.test\r\nConnection: close\r\n\r\n")
	require.NoError(t, err)

	servertest.Start(t, f.Config)
	require.NoError(t, early.SetDeadline(time.Now().Add(time.Minute)))
	answer, _ := io.ReadAll(early)
	require.Contains(t, string(answer), "200 OK", "the first answer comes from the whole config")
}

func TestAConfigFromALaterReleaseIsLeftAlone(t *testing.T) {
	f := newFleet(t)
	config := f.siteConfig("harbour")
	require.NoError(t, os.WriteFile(filepath.Join(config.DataDir, "gateway.json"), []byte(`{"v": 99}`), 0o600))
	_, err := gateway.Open(config)
	require.ErrorContains(t, err, "a newer release wrote it")
}

func TestOnlyAGatewaysTokenGetsTheConfigAndOnlyUntilItIsRevoked(t *testing.T) {
	f := newFleet(t)
	config := f.siteConfig("harbour")
	for token, want := range map[string]string{f.JoinToken("harbour"): "--role gateway", config.Token: "only gateways of the site harbour"} {
		wrong := config
		wrong.Token, wrong.Site = token, "hill"
		require.ErrorContains(t, <-start(t, wrong).ended, want)
	}
	_, err := f.As(schemas.RoleOperator, "").CreateToken(t.Context(), schemas.TokenRequest{Role: schemas.RoleGateway})
	servertest.Refused(t, err, "forbidden")
	_, err = f.With(config.Token).Routes(t.Context(), "")
	servertest.Refused(t, err, "forbidden")

	token := f.Token(schemas.TokenRequest{Role: schemas.RoleGateway})
	config.Token, config.Site = token.Token, "hill"
	g := start(t, config)
	f.awaitGateway("hill/g", current)
	_, err = f.RemoveGateway(t.Context(), "hill", "g")
	servertest.Refused(t, err, "is connected")
	_, err = f.RevokeToken(t.Context(), token.ID)
	require.NoError(t, err)
	f.awaitGateway("hill/g", func(g schemas.Gateway) bool { return !g.Connected && len(g.Troubles) == 1 })
	status, err := f.Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, status.Gateways["away"])
	require.Contains(t, status.Warnings[0], "the gateway hill/g: its token was revoked")
	f.Put(route("web", "hosts: [web.test], backends: [{app: web}]"))
	awaitPage(t, f.own(), "http://web.test/", "503")
	require.Contains(t, fetch(g.Info(), "http://web.test/"), "404")
	_, err = f.RemoveGateway(t.Context(), "hill", "g")
	require.NoError(t, err)
}

func TestAGatewayFollowsARestoredLogOnlyOnTheOperatorsWord(t *testing.T) {
	for name, keep := range map[string]func(*fleet) (putBack func()){"a backup": backedUp, "a folder": copied} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			g := start(t, f.siteConfig("harbour"))
			f.run("web", saying(t, "hello"))
			putBack := keep(f)
			f.Put(route("web", "hosts: [web.test, new.test], backends: [{app: web}]"))
			awaitPage(t, g.Info(), "http://new.test/", "200 hello")

			putBack()
			held := func(g schemas.Gateway) bool {
				return g.Connected && strings.Contains(strings.Join(g.Troubles, ""), "skerry restore --resume")
			}
			f.awaitGateway("harbour/g", held)
			for range 20 {
				f.JoinToken("")
			}
			g.stop()
			g = start(t, g.config)
			awaitPage(t, g.Info(), "http://new.test/", "200 hello")
			f.awaitGateway("harbour/g", held)

			_, err := f.Resume(t.Context())
			require.NoError(t, err)
			awaitPage(t, g.Info(), "http://new.test/", "404")
			awaitPage(t, f.own(), "http://new.test/", "404")
			f.awaitGateway("harbour/g", func(g schemas.Gateway) bool { return current(g) && len(g.Troubles) == 0 })
		})
	}
}

const routeBefore = "hosts: [web.test], backends: [{app: web}]"

func backedUp(f *fleet) (restore func()) {
	f.Put(route("web", routeBefore))
	taken, err := f.Backup(f.t.Context(), true)
	require.NoError(f.t, err)
	backup, err := io.ReadAll(taken)
	require.NoError(f.t, err)
	return func() {
		_, err := f.Restore(f.t.Context(), bytes.NewReader(backup))
		require.NoError(f.t, err)
	}
}

// copied leaves a gateway ahead in a log of the same name, and no node.
func copied(f *fleet) (putBack func()) {
	f.Put(route("web", routeBefore))
	f.Stop()
	old := f.Config
	old.DataDir = f.t.TempDir()
	require.NoError(f.t, os.CopyFS(old.DataDir, os.DirFS(f.Config.DataDir)))
	f.Centre = servertest.Start(f.t, f.Config)
	for range 15 {
		f.JoinToken("")
	}
	return func() {
		f.Stop()
		f.Centre = servertest.Start(f.t, old)
	}
}
