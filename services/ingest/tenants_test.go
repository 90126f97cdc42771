package ingest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestSQLShowsATenantOnlyItsOwnRows(t *testing.T) {
	f := start(t, servertest.Postgres(t))
	f.Join("a/1")
	f.Deploy("rival/classified", "replicas: 1")
	f.Deploy("acme/web", "replicas: 1")
	f.awaitRows("SELECT count(*) FROM report.containers", "[[2]]")
	acme := fleet{Centre: f.As(schemas.RoleViewer, "acme"), t: t}
	acme.awaitRows("SELECT app FROM tasks UNION SELECT app FROM apps UNION SELECT app FROM events UNION SELECT app FROM updates UNION SELECT object FROM audit", `[["web"]]`)
	acme.awaitRows("SELECT count(*) FROM containers", "[[1]]")

	views, err := f.Query(t.Context(), "SELECT viewname FROM pg_views WHERE schemaname = 'report'")
	if err != nil || len(views.Rows) < 9 {
		t.Fatal(views, err)
	}
	queries := []string{
		// An error would quote the row that caused it.
		"SELECT 1 FROM apps WHERE app <> 'web' AND app::int = 0", "SELECT 1 FROM tasks WHERE tenant <> 'acme' AND tenant::int = 0",
		"SELECT * FROM pg_stats WHERE schemaname = 'projection'", "SELECT query FROM pg_stat_activity", "SELECT rolname FROM pg_roles",
	}
	for _, view := range views.Rows {
		queries = append(queries, "SELECT v::text FROM report."+string(view[0])+" v")
	}
	f.own("ANALYZE")
	fleet{Centre: f.As(schemas.RoleViewer, "rival"), t: t}.awaitRows("SELECT app FROM apps", `[["classified"]]`)
	for _, sql := range queries {
		if got := acme.rows(sql); !strings.HasPrefix(got, "[") || strings.Contains(got, "rival") || strings.Contains(got, "classified") {
			t.Errorf("%s gives %s", sql, got)
		}
	}
	for sql, want := range map[string]string{
		"SELECT (SELECT count(*) FROM nodes) + (SELECT count(*) FROM offers) + (SELECT count(*) FROM images)": "[[0]]",
		"TABLE projection.apps":                                        "permission denied",
		"TABLE projection.tenant_readers":                              "permission denied",
		"SELECT set_config('session_authorization', 'skerry', false)":  "read-only",
		"SELECT set_config('statement_timeout', '0', false)":           "read-only",
		"SELECT query_to_xml('TABLE projection.apps', true, true, '')": "read-only",
		"SELECT pg_read_file('PG_VERSION')":                            "read-only",
		"SELECT pg_ls_dir('.')":                                        "read-only",
		"SELECT lo_import('PG_VERSION')":                               "read-only",
		"COPY apps TO PROGRAM 'true'":                                  "read-only",
		"SELECT current_setting('data_directory')":                     "pg_read_all_settings",
		"SELECT current_setting('statement_timeout')":                  `[["30s"]]`,
	} {
		if got := acme.rows(sql); !strings.Contains(got, want) {
			t.Errorf("%s: got %.200s, want %s", sql, got, want)
		}
	}
}

func TestTheAuditTrailSaysWhoDidWhatAndOutlastsTheRestOfHistory(t *testing.T) {
	config := servertest.Defaults(t)
	config.Postgres, config.History = servertest.Postgres(t), time.Second
	f := fleet{Centre: servertest.Start(t, config), t: t}
	f.Join("a/1")
	token := f.Token(schemas.TokenRequest{Role: schemas.RoleDeployer, Tenant: "acme", Name: "ci: main'; --"})
	deployer := f.With(token.Token)
	deployer.Deploy("acme/kept", "replicas: 1")
	deployer.Deploy("acme/web", "replicas: 1")
	if _, err := deployer.Delete(t.Context(), "apps", "acme", "web"); err != nil {
		t.Fatal(err)
	}
	if _, err := f.RevokeToken(t.Context(), token.ID); err != nil {
		t.Fatal(err)
	}
	f.awaitRows("SELECT app FROM tasks UNION ALL SELECT type FROM events WHERE actor = 'placement' UNION ALL SELECT task FROM updates", `[["kept"]]`)
	f.awaitRows("SELECT DISTINCT app, availability FROM availability", `[["kept",1]]`)
	f.awaitRows("SELECT role, name, action, object FROM audit WHERE token = '"+token.ID+"' AND object = 'web' ORDER BY time",
		`[["deployer","ci: main'; --","app.applied","web"],["deployer","ci: main'; --","app.deleted","web"]]`)
	f.awaitRows("SELECT role, action FROM audit WHERE object = '"+token.ID+"' ORDER BY time", `[["admin","token.created"],["admin","token.revoked"]]`)
}
