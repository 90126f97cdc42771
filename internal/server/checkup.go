package server

import (
	"errors"
	"syscall"

	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/schemas"
)

// Checkup implements api.Keeper.
func (l *life) Checkup() schemas.Checkup {
	var files syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) // it fails only for a limit that does not exist
	found := schemas.Checkup{Advertised: l.urls, DataDir: l.DataDir, FreeBytes: l.free(), FileLimit: files.Cur, ExternalNATS: l.NATS != ""}
	if l.noSQL == nil {
		return found
	}
	found.Postgres = schemas.PostgresCheckup{State: schemas.PostgresDown, Reason: l.noSQL.Error()}
	if l.Postgres == NoPostgres {
		found.Postgres.State = schemas.PostgresOff
	} else if errors.Is(l.noSQL, postgres.ErrNotInstalled) || !l.runs(Ingest) {
		found.Postgres.State = schemas.PostgresAbsent
	}
	return found
}
