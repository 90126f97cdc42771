package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/backup"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// A log is restored, salvaged or moved into a cluster in one way: a backup is staged in the data
// folder, and the next life loads it. A crash at any point leaves that to be done again.
const (
	stagedBackup  = "staged.tar.gz"
	stagedFile    = "staged.json"
	stagedVersion = 1
	// answerTime lets the request that staged a backup be answered.
	answerTime = 200 * time.Millisecond
)

// staged is written once the backup is whole.
type staged struct {
	// Name tells whether the stream has come of this one already.
	Name string `json:"name"`
	// Actor and Why are of a restore. A move has neither, and stays the same log.
	Actor string `json:"actor,omitempty"`
	Why   string `json:"why,omitempty"`
	// Aside is the folder to which the server's files have yet to be moved. Kept is the last record of the log that has been saved.
	Aside string `json:"aside,omitempty"`
	Kept  uint64 `json:"kept,omitempty"`
	// Webhooks has the positions that a move takes along.
	Webhooks bus.AllProgress `json:"webhooks,omitempty"`

	contents backup.Contents
}

// stage stores a backup and checks it. approve may still refuse it.
func stage(dataDir string, s *staged, write func(io.Writer) error, approve func(backup.Contents) error) (err error) {
	path := filepath.Join(dataDir, stagedBackup)
	err = atomicfile.Fill(path, func(file *os.File) error {
		if err := write(file); err != nil {
			return err
		}
		if s.contents, err = backup.Verify(file.Name()); err != nil {
			return err
		}
		if s.contents.Archive {
			return errors.New("that is an archive; give a file from skerry backup as well")
		}
		if _, err := identity.ParseAuthority(s.contents.Key); err != nil {
			return fmt.Errorf("the backup's key: %w", err)
		}
		return approve(s.contents)
	})
	if s.Name = intent.NewID(); err != nil {
		return err
	}
	return atomicfile.Save(filepath.Join(dataDir, stagedFile), stagedVersion, s)
}

func anyBackup(backup.Contents) error { return nil }

func restoring(actor string) *staged { return &staged{Actor: actor, Why: "from a backup"} }

func (s *staged) restored() schemas.Restored {
	return schemas.Restored{Fleet: s.contents.Fleet, Taken: s.contents.Taken, Last: s.contents.Last}
}

func asideName() string { return "before-restore-" + time.Now().UTC().Format("20060102-150405.000") }

// RestoreInto readies the data folder of a server that is not running. What it held is set aside in it.
func RestoreInto(dataDir string, write func(io.Writer) error) (schemas.Restored, error) {
	unlock, err := atomicfile.LockDir(dataDir)
	if err != nil {
		return schemas.Restored{}, err
	}
	defer unlock()
	s := restoring(intent.Server)
	s.Aside = asideName()
	if err := stage(dataDir, s, write, anyBackup); err != nil {
		return schemas.Restored{}, err
	}
	return s.restored(), clearTheWay(dataDir)
}

// clearTheWay sets aside what a backup that was staged into a stopped server replaces.
func clearTheWay(dataDir string) error {
	s, _, err := atomicfile.Load[staged](filepath.Join(dataDir, stagedFile), stagedVersion)
	if s.Aside == "" {
		return err
	}
	aside := filepath.Join(dataDir, s.Aside)
	for _, name := range []string{singleDir, clusterDir, placeFile, identity.KeyFile, markFile} {
		if _, err := os.Stat(filepath.Join(dataDir, name)); err == nil {
			if err := cmp.Or(os.MkdirAll(aside, 0o700), os.Rename(filepath.Join(dataDir, name), filepath.Join(aside, name))); err != nil {
				return err
			}
		}
	}
	s.Aside = ""
	return atomicfile.Save(filepath.Join(dataDir, stagedFile), stagedVersion, s)
}

// keepReplaced saves the log, without its history if that is damaged or there is no room for it.
func (l *life) keepReplaced(ctx context.Context, fleet string) (err error) {
	for _, history := range []bool{true, false} {
		err = atomicfile.Fill(l.path(asideName()+".tar.gz"), func(file *os.File) error {
			if err := l.source(l.view.Log(), fleet).Take(ctx, file, history); err != nil {
				return err
			}
			return l.bus.Room(bus.RoomForChanges)
		})
		if err == nil {
			break
		}
	}
	return err
}

func (l *life) source(log *eventlog.Log, fleet string) backup.Source {
	return backup.Source{Log: log, Fleet: fleet, Key: l.authority.PEM}
}

// Restore implements api.Keeper. The log that is replaced is kept as a backup.
func (l *life) Restore(ctx context.Context, upload io.Reader, actor string) (schemas.Restored, error) {
	if !l.keeping.TryLock() {
		return schemas.Restored{}, errors.New("this server is busy with an archive or another restore; try again")
	}
	var fleet string
	var several bool
	s := restoring(actor)
	l.view.Read(func(now *state.State) { fleet, several, s.Kept = now.Fleet.ID, len(now.Servers) > 1, now.Seq })
	err := stage(l.DataDir, s, func(w io.Writer) error {
		_, err := io.Copy(w, upload)
		return err
	}, func(c backup.Contents) error {
		if several && string(c.Key) != string(l.authority.PEM) {
			return errors.New("the backup has another centre's keys; restore it into one server, and have the others join that")
		}
		return cmp.Or(l.keepReplaced(ctx, fleet), ctx.Err())
	})
	if err != nil {
		l.keeping.Unlock()
		return schemas.Restored{}, err
	}
	l.group.Go(func() error {
		wake.Sleep(l.running, answerTime)
		return fmt.Errorf("%w, to restore a backup", errRestart)
	})
	return s.restored(), nil
}

// openKeys takes the keys of a staged backup, if there is one.
func (l *life) openKeys() (err error) {
	s, found, err := atomicfile.Load[staged](l.path(stagedFile), stagedVersion)
	if found {
		if s.contents, err = backup.Verify(l.path(stagedBackup)); err == nil {
			l.staged, err = &s, atomicfile.Write(l.path(identity.KeyFile), s.contents.Key)
		}
	}
	if err == nil {
		l.authority, err = identity.OpenAuthority(l.DataDir)
	}
	return err
}

// stageMove stages the log of a server that stood alone, while nothing can write to it.
func (l *life) stageMove(ctx context.Context) error {
	if _, err := os.Stat(l.path(singleDir)); errors.Is(err, fs.ErrNotExist) || l.staged != nil {
		return nil
	}
	single, err := bus.Embed(l.path(singleDir), nil, l.Log)
	if err != nil {
		return err
	}
	defer single.Close()
	b, err := single.Connect(l.Log)
	if err != nil {
		return err
	}
	defer b.Close()
	webhooks, err := b.ReadAllProgress(ctx)
	if err != nil {
		return err
	}
	l.staged = &staged{Webhooks: webhooks}
	return stage(l.DataDir, l.staged, func(w io.Writer) error { return l.source(eventlog.New(b), "").Take(ctx, w, true) }, anyBackup)
}

// salvage stages what is sound of a damaged log.
func (l *life) salvage(ctx context.Context) error {
	if !l.Salvage || l.staged != nil {
		return nil
	}
	s := &staged{Actor: intent.Server}
	err := stage(l.DataDir, s, func(w io.Writer) error {
		last, err := l.source(l.view.Log(), "").Salvage(ctx, w)
		s.Why = fmt.Sprintf("from what was sound of a damaged log; all after record %d is lost", last)
		return err
	}, anyBackup)
	if err == nil {
		l.staged = s
	}
	return err
}

func (l *life) load(ctx context.Context) error {
	s := l.staged
	if s == nil {
		return nil
	}
	log, err := l.bus.Stream(ctx, schemas.StreamEvents)
	if err != nil && s.Kept > 0 && !errors.Is(err, bus.ErrLoading) && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	if err != nil || bus.LoadOf(log) != s.Name {
		// Other servers go on taking changes until the load, however long this one was down before it.
		if err == nil && s.Kept > 0 && len(l.place.Servers) > 1 && log.CachedInfo().State.LastSeq > s.Kept {
			if err := l.keepReplaced(ctx, s.contents.Fleet); err != nil {
				l.Log.Warn("cannot save the latest changes to the log that is replaced", "error", err)
			}
		}
		var intents []state.Event
		if s.Actor != "" {
			intents = append(intents, state.Event{
				Type: schemas.EventFleetRestored, Fleet: new(s.contents.State.Fleet.Renamed(intent.NewID())), Servers: l.place.Servers,
				EventData: schemas.EventData{Actor: s.Actor, Message: s.Why},
			})
		}
		if err := backup.Load(ctx, l.bus, l.path(stagedBackup), s.Name, s.contents, intents); err != nil {
			return err
		}
	}
	if l.place.Clustered {
		if err := l.bus.StoreAllProgress(ctx, s.Webhooks); err != nil {
			return err
		}
		if err := os.RemoveAll(l.path(singleDir)); err != nil {
			return err
		}
	}
	if err := os.Remove(l.path(stagedFile)); err != nil {
		return err
	}
	if l.staged = nil; s.Actor != "" {
		l.Log.Warn("the log was restored " + s.Why + "; nodes keep their tasks as they are until you run skerry restore --resume")
	}
	return os.Remove(l.path(stagedBackup))
}
