package servertest

import (
	"errors"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// NATS starts a server with JetStream on a free port, and returns its URL.
func NATS(t testing.TB) string {
	t.Helper()
	s, err := natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return s.ClientURL()
}

// Postgres starts an empty server, and returns its superuser's URL.
func Postgres(t testing.TB) string {
	t.Helper()
	private, err := postgres.StartPrivate(t.Context(), t.TempDir(), Logger(t))
	if errors.Is(err, postgres.ErrNotInstalled) {
		need.Missing(t, "a Postgres server")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(private.Close)
	return private.URL()
}
