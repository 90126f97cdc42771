package postgres

import (
	"errors"
	"io/fs"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/migrations"
)

func TestAQueryDoesNotRunForEver(t *testing.T) {
	private, err := StartPrivate(t.Context(), t.TempDir(), slog.New(slog.DiscardHandler))
	if errors.Is(err, ErrNotInstalled) {
		need.Missing(t, "a Postgres server")
	} else if err != nil {
		t.Fatal(err)
	}
	defer private.Close()
	conn, err := pgx.Connect(t.Context(), private.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close(t.Context()) }()
	names, _ := fs.Glob(migrations.Files, "*.sql")
	for _, name := range names {
		sql, _ := fs.ReadFile(migrations.Files, name)
		if _, err := conn.Exec(t.Context(), "CREATE SCHEMA IF NOT EXISTS projection;\n"+string(sql)); err != nil {
			t.Fatal(err)
		}
	}
	_, _ = conn.Exec(t.Context(), "INSERT INTO projection.checkpoints (stream, life, position) VALUES ('EVENTS', 'log', 1)")
	if _, err := EnsureReaderRole(t.Context(), conn); err != nil {
		t.Fatal(err)
	}
	reader, _ := NewReader(private.URL())
	defer reader.Close()
	reader.timeout = time.Second
	_, err = reader.Query(t.Context(), "WITH RECURSIVE r AS (SELECT 1 UNION ALL TABLE r) SELECT count(*) FROM r", "acme", Checkpoint{Log: "log"})
	if err == nil || !strings.Contains(err.Error(), "stopped after 1s") {
		t.Errorf("got %v", err)
	}
}
