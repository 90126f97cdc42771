package postgres

import (
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

func TestAPrivateServerKeepsItsDataAndOutlivesKill9(t *testing.T) {
	dir := t.TempDir()
	start := func() *Private {
		p, err := StartPrivate(t.Context(), dir, slog.New(slog.DiscardHandler))
		if errors.Is(err, ErrNotInstalled) {
			need.Missing(t, "a Postgres server")
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(p.Close)
		return p
	}
	run := func(url, sql string) error {
		conn, err := pgx.Connect(t.Context(), url)
		if err != nil {
			return err
		}
		_, err = conn.Exec(t.Context(), sql)
		return errors.Join(err, conn.Close(t.Context()))
	}
	first := start()
	if err := run(first.URL(), "CREATE TABLE kept ()"); err != nil {
		t.Fatal(err)
	}
	if err := run(strings.Replace(first.URL(), first.settings.Password, "guess", 1), "SELECT"); !strings.HasPrefix(Code(err), classAuthorization) {
		t.Errorf("a wrong password gave %v", err)
	}
	first.Close()

	second := start()
	await.NoError(t, "the server is up", func() error { return run(first.URL(), "TABLE kept") })
	text, _ := os.ReadFile(second.cluster.path("data", "postmaster.pid"))
	pid, _ := strconv.Atoi(strings.SplitN(string(text), "\n", 2)[0])
	if pid <= 1 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Fatalf("cannot kill the server in %q", text)
	}
	await.NoError(t, "the server is back at the same URL", func() error { return run(first.URL(), "TABLE kept") })
}

func TestDataOfAnotherVersionIsNotGivenUpWithoutAWordOfTheUsage(t *testing.T) {
	_, err := chooseInstall([]install{{major: 17}}, 15, "DIR")
	if err == nil || !strings.Contains(err.Error(), "install version 15, or move that folder aside") || !strings.Contains(err.Error(), "without the usage") {
		t.Errorf("got %v", err)
	}
}
