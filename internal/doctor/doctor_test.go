package doctor_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/doctor"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

// text is the report as it is printed. It holds each finding to having a remedy, and the verdict to the findings.
func text(t *testing.T, findings []doctor.Finding) string {
	t.Helper()
	for _, finding := range findings {
		require.Equal(t, finding.Status == doctor.OK, finding.Remedy == "", "%+v", finding)
	}
	var printed strings.Builder
	report := doctor.NewReport(findings)
	require.NoError(t, doctor.Write(&printed, report))
	require.Equal(t, strings.Contains(printed.String(), "FAIL"), report.Err() != nil)
	return printed.String()
}

func examine(t *testing.T, dataDir string) string {
	t.Helper()
	return text(t, doctor.ExamineCentre(t.Context(), doctor.CentreOptions{DataDir: dataDir}))
}

func TestACentreIsFollowedFromHealthToItsStop(t *testing.T) {
	t.Parallel()
	database, err := postgres.StartPrivate(t.Context(), t.TempDir(), servertest.Logger(t))
	if err != nil {
		need.Missing(t, "a Postgres server: "+err.Error())
	}
	t.Cleanup(database.Close)
	config := servertest.Defaults(t)
	config.Postgres = database.URL()
	c := servertest.Start(t, config)
	require.Regexp(t, `WARN +nodes +none has joined`, examine(t, config.DataDir))
	c.Join("a/one")
	await.True(t, "all is well", func() (bool, string) {
		report := examine(t, config.DataDir)
		return strings.Contains(report, "1 node, all ready") && strings.Contains(report, "level with the log") && strings.Contains(report, "No faults"), report
	})

	lock, err := pgx.Connect(t.Context(), database.URL())
	require.NoError(t, err)
	_, err = lock.Exec(t.Context(), "BEGIN; LOCK projection.checkpoints IN EXCLUSIVE MODE")
	require.NoError(t, err)
	_, err = c.HoldSite(t.Context(), "a", time.Hour)
	require.NoError(t, err)
	require.Regexp(t, `(?s)WARN +postgres +it is \d+ records? behind.*WARN +status +the site a is held.*-> skerry site release a.*No faults`, examine(t, config.DataDir))
	require.NoError(t, lock.Close(t.Context()))

	database.Close()
	require.Regexp(t, `FAIL +postgres .*\n +-> start Postgres`, examine(t, config.DataDir))
	c.Stop()
	require.Regexp(t, `(?s)FAIL +reach +cannot connect.*FAIL +process +no server or dev is running.* disk `, examine(t, config.DataDir))
}

func TestSettingsThatDoNotLeadToTheCentreAreToldApart(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	other, err := identity.TransientAuthority()
	require.NoError(t, err)
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	revoked := c.Token(schemas.TokenRequest{Role: schemas.RoleOperator})
	_, err = c.RevokeToken(t.Context(), revoked.ID)
	require.NoError(t, err)
	viewer := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "default"})

	for want, edit := range map[string]func(*client.Config){
		`FAIL +reach .* does not match the pin`:                      func(s *client.Config) { s.Pin = other.Pin() },
		`FAIL +reach .* is not a Skerry centre`:                      func(s *client.Config) { s.Server = stranger.URL },
		`FAIL +reach .*\n +-> check the address and its port`:        func(s *client.Config) { s.Server = strings.Replace(stranger.URL, "http", "https", 1) },
		`FAIL +token +the centre refuses it`:                         func(s *client.Config) { s.Token = revoked.Token },
		`FAIL +settings .* not a centre's address`:                   func(s *client.Config) { s.Server = "centre:7400" },
		`(?s)role viewer.*skipped +servers .*No faults`:              func(s *client.Config) { s.Token = viewer.Token },
		`(?s)WARN +advertise .*loopback.*skipped +postgres.*No faul`: func(*client.Config) {},
	} {
		dir, config := t.TempDir(), c.Server.Admin
		edit(&config)
		require.NoError(t, settings.Write(filepath.Join(dir, settings.FileName), config))
		report := examine(t, dir)
		require.Regexp(t, want, report)
		require.NotContains(t, report, config.Token)
	}
	dir := t.TempDir()
	require.Regexp(t, `FAIL +settings .*no such file`, examine(t, dir))
	require.NoError(t, os.WriteFile(filepath.Join(dir, settings.FileName), []byte("sever: x"), 0o600))
	require.Regexp(t, `FAIL +settings .*line 1.*\n +-> correct it`, examine(t, dir))
}

func TestAnExternalNATSMustSyncAndBeThere(t *testing.T) {
	t.Parallel()
	for always, want := range map[bool]string{false: `FAIL +nats .*\n +-> set sync_interval: always`, true: `ok +nats`} {
		nats, err := natsserver.NewServer(&natsserver.Options{
			Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, HTTPHost: "127.0.0.1", HTTPPort: natsserver.RANDOM_PORT,
			JetStream: true, SyncAlways: always, StoreDir: t.TempDir(), NoSigs: true,
		})
		require.NoError(t, err)
		nats.Start()
		t.Cleanup(func() { nats.Shutdown(); nats.WaitForShutdown() })
		require.True(t, nats.ReadyForConnections(time.Minute))
		config := servertest.Defaults(t)
		config.NATS = nats.ClientURL()
		servertest.Start(t, config)
		require.Regexp(t, `skipped +nats .*\n.*--nats-monitor`, examine(t, config.DataDir))
		require.Regexp(t, want, text(t, doctor.ExamineCentre(t.Context(), doctor.CentreOptions{DataDir: config.DataDir, NATSMonitor: "http://" + nats.MonitorAddr().String()})))
		nats.Shutdown()
		require.Regexp(t, `FAIL +ready +the centre is not ready`, examine(t, config.DataDir))
	}
}

// A process cannot have a clock of its own, so here a server tells another time.
func TestAClockThatDiffersFromTheCentresIsAWarning(t *testing.T) {
	t.Parallel()
	authority, err := identity.TransientAuthority()
	require.NoError(t, err)
	certificate, err := authority.ServerCertificate([]string{"127.0.0.1"})
	require.NoError(t, err)
	for skew, want := range map[time.Duration]string{0: `ok +clock`, time.Hour: `WARN +clock .* (59m5|1h0m).* behind`, -time.Hour: `WARN +clock .* (59m5|1h0m).* ahead`} {
		centre := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
			_, _ = fmt.Fprintln(w, "ok")
		}))
		centre.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		centre.StartTLS()
		e := doctor.Exam{Subject: doctor.Node}
		require.True(t, e.Reach(t.Context(), []string{centre.URL}, authority.Pin()))
		require.Regexp(t, want, text(t, e.Findings))
		centre.Close()
	}
}
