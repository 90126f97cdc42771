package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/backup"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	boundEvery = 5 * time.Second
	// archiveLag is how long readers get to pass the records that are to go.
	archiveLag = 2 * time.Second
	// archiveRetry is the wait after an archive that failed.
	archiveRetry = time.Minute
)

// Archive implements api.Keeper. Records leave the log only once their file has been read back.
func (l *life) Archive(ctx context.Context, actor string) (schemas.Archived, error) {
	if !l.keeping.TryLock() {
		return schemas.Archived{}, errors.New("this server is busy with another archive or a restore; try again")
	}
	defer l.keeping.Unlock()
	through, err := l.view.Seal(ctx)
	if err != nil {
		return schemas.Archived{}, err
	}
	passed := time.Now().Add(archiveLag)
	extent, err := l.view.Log().Extent(ctx)
	if err == nil {
		err = os.MkdirAll(l.ArchiveDir, 0o700)
	}
	if err != nil {
		return schemas.Archived{}, err
	}
	var fleet state.Fleet
	l.view.Read(func(s *state.State) { fleet = s.Fleet })
	archived := schemas.Archived{First: extent.FirstSeq, Last: through, Server: l.place.Self.URL}
	if archived.File, err = filepath.Abs(filepath.Join(l.ArchiveDir, fmt.Sprintf("%012d-%012d.%s.tar.gz", archived.First, through, fleet.Log))); err != nil {
		return archived, err
	}
	err = atomicfile.Fill(archived.File, func(file *os.File) error {
		if err := l.source(l.view.Log(), fleet.ID).Archive(ctx, file, archived.First, through); err != nil {
			return err
		}
		_, err := backup.Verify(file.Name())
		return err
	})
	if err != nil {
		return archived, err
	}
	err = l.api.Intents().Record(ctx, actor, state.Event{Type: schemas.EventLogArchived, Through: through, EventData: schemas.EventData{
		Message: fmt.Sprintf("records %d to %d are in %s, on %s", archived.First, through, archived.File, archived.Server),
	}})
	if err != nil {
		return archived, err
	}
	wake.Sleep(ctx, time.Until(passed))
	return archived, l.bus.Purge(ctx, schemas.StreamEvents, "", through)
}

// boundLog archives the log whenever it has outgrown its limit, until ctx ends.
func (l *life) boundLog(ctx context.Context) error {
	for wake.Sleep(ctx, boundEvery) {
		if extent, err := l.view.Log().Extent(ctx); err != nil || extent.Bytes <= l.LogBytes {
			continue
		}
		if archived, err := l.Archive(ctx, intent.Server); err == nil {
			l.Log.Info("archived the log", "file", archived.File)
		} else if ctx.Err() == nil {
			l.Log.Warn("cannot archive the log, which is over --log-limit", "error", err)
			wake.Sleep(ctx, archiveRetry)
		}
	}
	return ctx.Err()
}
