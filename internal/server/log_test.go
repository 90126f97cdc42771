package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/backup"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func backUp(t *testing.T, c *servertest.Centre, history bool) string {
	t.Helper()
	body, err := c.Backup(t.Context(), history)
	must(t, err)
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(body)
	must(t, err)
	path := filepath.Join(t.TempDir(), "backup")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func archive(t *testing.T, c *servertest.Centre) schemas.Archived {
	t.Helper()
	archived, err := c.Archive(t.Context())
	must(t, err)
	return archived
}

// restored is a new centre, of a backup and any archives.
func restored(t *testing.T, files ...string) server.Config {
	t.Helper()
	config := servertest.Defaults(t)
	_, err := server.RestoreInto(config.DataDir, func(w io.Writer) error { return backup.Merge(w, files) })
	must(t, err)
	return config
}

func awaitApps(t *testing.T, c *servertest.Centre, want ...string) {
	t.Helper()
	await.True(t, fmt.Sprint("the apps are ", want), func() (ok bool, names []string) {
		apps, _ := c.Apps(t.Context(), "")
		for _, app := range apps {
			names = append(names, app.Name)
		}
		return slices.Equal(names, want), names
	})
}

// damage edits the file in which NATS has a stream's messages.
func damage(t *testing.T, c *servertest.Centre, stream string, edit func([]byte) []byte) {
	t.Helper()
	c.Stop()
	blocks, _ := filepath.Glob(filepath.Join(c.Config.DataDir, "nats/jetstream/*/streams", stream, "msgs/*.blk"))
	if len(blocks) != 1 {
		t.Fatalf("the files are %v", blocks)
	}
	data, err := os.ReadFile(blocks[0])
	must(t, err)
	must(t, os.WriteFile(blocks[0], edit(data), 0o600))
}

func failureOf(t *testing.T, config server.Config) error {
	t.Helper()
	s, err := server.Start(t.Context(), config)
	if err != nil {
		return err
	}
	return s.Wait()
}

func TestAnArchivedLogStartsFromItsSnapshotAndCanBePutTogetherAgain(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join("a/1")
	before := c.Deploy("first", "replicas: 2")
	one := archive(t, c)
	c.Deploy("second", "replicas: 1")
	two := archive(t, c)
	c.Stop()
	c = servertest.Start(t, c.Config)
	status, err := c.Status(t.Context())
	if err != nil || one.First != 1 || two.First != one.Last+1 || status.Log.First != two.Last+1 || len(status.Warnings) > 0 {
		t.Fatalf("after %+v and %+v, the status is %+v, %v", one, two, status, err)
	}
	if after := c.Deploy("first", "replicas: 3"); after[0].RuntimeID != before[0].RuntimeID {
		t.Errorf("the tasks were %+v, and are %+v", before, after)
	}

	latest := backUp(t, c, true)
	servertest.Refused(t, backup.Merge(io.Discard, []string{latest, one.File}), "are in none of the files")
	whole := servertest.Start(t, restored(t, two.File, latest, one.File))
	await.True(t, "the history is whole", func() (bool, int) {
		n := len(whole.History(client.EventFilter{Type: string(schemas.EventAppApplied)}))
		return n == 3, n
	})
	awaitApps(t, servertest.Start(t, restored(t, backUp(t, c, false))), "first", "second")
}

func TestAnArchiveOfAnAbandonedHistoryIsRefused(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	early := backUp(t, c, true)
	for i := range 30 {
		c.Deploy(fmt.Sprint("abandoned-", i), "replicas: 0")
	}
	abandoned := archive(t, c)
	c = servertest.Start(t, restored(t, early))
	archive(t, c)
	late := backUp(t, c, true)
	_, err := server.RestoreInto(t.TempDir(), func(w io.Writer) error { return backup.Merge(w, []string{late, abandoned.File}) })
	servertest.Refused(t, err, "has abandoned")
}

func TestNodesSignInToABackupThatIsSeveralKeysOld(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.KeyLife = 3 * time.Second
	c := servertest.Start(t, config)
	c.Join("a/1")
	old := backUp(t, c, true)
	renewals := func() int { return len(c.History(client.EventFilter{Type: string(schemas.EventNodeRenewed)})) }
	before := renewals()
	await.True(t, "the key has changed three times", func() (bool, int) { return renewals() >= before+3, renewals() })
	c.Stop()
	_, err := server.RestoreInto(config.DataDir, func(w io.Writer) error { return backup.Merge(w, []string{old}) })
	must(t, err)
	c.Config.KeyLife = time.Hour
	c = servertest.Start(t, c.Config)
	_, err = c.Resume(t.Context())
	must(t, err)
	c.Deploy("web", "replicas: 1")
}

func TestALogOverItsLimitIsArchived(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.LogBytes = 20 << 10
	c := servertest.Start(t, config)
	c.Deploy("large", "replicas: 0, args: ["+strings.Repeat("x", 30<<10)+"]")
	await.True(t, "the log has shrunk", func() (bool, schemas.Status) {
		status, err := c.Status(t.Context())
		return err == nil && status.Log.Bytes < config.LogBytes, status
	})
	awaitApps(t, c, "large")
}

func TestADamagedSnapshotFallsBackToReplay(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Deploy("first", "replicas: 0")
	first := archive(t, c)
	c.Deploy("second", "replicas: 0")
	whole := servertest.Start(t, restored(t, backUp(t, c, true), first.File))
	flipLast := func(data []byte) []byte {
		data[len(data)-100] ^= 1
		return data
	}
	damage(t, c, "SNAPSHOTS", flipLast)
	c = servertest.Start(t, c.Config)
	awaitApps(t, c, "first", "second")

	ruin := func(data []byte) []byte { return bytes.Repeat([]byte{0xff}, len(data)) }
	damage(t, whole, "SNAPSHOTS", ruin)
	awaitApps(t, servertest.Start(t, whole.Config), "first", "second")
	damage(t, c, "SNAPSHOTS", ruin)
	servertest.Refused(t, failureOf(t, c.Config), "no sound snapshot stands for those before")
}

func TestADamagedLogIsReportedAndShortenedOnlyWhenAsked(t *testing.T) {
	for name, edit := range map[string]func([]byte) []byte{
		"a changed byte": func(data []byte) []byte { return bytes.Replace(data, []byte("second"), []byte("sec0nd"), 1) },
		"a lost end":     func(data []byte) []byte { return bytes.SplitN(data, []byte("second"), 2)[0] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := servertest.Start(t, servertest.Defaults(t))
			for _, app := range []string{"first", "second", "third"} {
				c.Deploy(app, "replicas: 0")
			}
			damage(t, c, "EVENTS", edit)
			for range 2 {
				err := failureOf(t, c.Config)
				servertest.Refused(t, err, "the log is damaged")
				servertest.Refused(t, err, "--salvage")
			}
			c.Config.Salvage = true
			c = servertest.Start(t, c.Config)
			awaitApps(t, c, "first")
			c.Deploy("fourth", "replicas: 0")
		})
	}
}

func TestABackupTakenUnderLoadHasEveryAcknowledgedChangeAndTheKeys(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.Join("a/1")
	task := c.Deploy("web", "replicas: 1")[0]
	ctx, stop := context.WithCancel(t.Context())
	var applying sync.WaitGroup
	applying.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			_, _ = c.Apply(ctx, servertest.Manifests(t, "busy", fmt.Sprintf("replicas: 0, args: [%d]", i)))
		}
	})
	acknowledged := await.True(t, "changes flow", func() (bool, int) {
		app, _ := c.App(ctx, schemas.DefaultTenant, "busy")
		return app.Revision > 20, app.Revision
	})
	file := backUp(t, c, true)
	stop()
	applying.Wait()
	c.Stop()

	config := restored(t, file)
	config.Listen = c.Config.Listen
	again := servertest.Start(t, config)
	if app, err := c.App(t.Context(), schemas.DefaultTenant, "busy"); err != nil || app.Revision < acknowledged {
		t.Errorf("with the old token and pin: revision %d of %d, %v", app.Revision, acknowledged, err)
	}
	_, err := again.Resume(t.Context())
	must(t, err)
	again.Deploy("web", "replicas: 2")
	if list := n.AwaitRunning(t, 2); list[0].ID != task.RuntimeID {
		t.Errorf("the containers are %+v", list)
	}
}

func TestAnOlderLogIsRestoredUnderANewerCheckpointAndNewerAgents(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.Postgres = servertest.Postgres(t)
	c := servertest.Start(t, config)
	n := c.Join("a/1")
	c.Deploy("old", "replicas: 1")
	data, err := os.ReadFile(backUp(t, c, true))
	must(t, err)
	c.Deploy("newer", "replicas: 1")
	awaitSQL(t, c, "SELECT count(*) FROM report.apps", "2")

	flipped := slices.Clone(data)
	flipped[len(data)/2] ^= 1
	for _, bad := range [][]byte{data[:len(data)-4], flipped, []byte("apiVersion: skerry/v1")} {
		_, err := c.Restore(t.Context(), bytes.NewReader(bad))
		servertest.Refused(t, err, "damaged")
	}
	awaitApps(t, c, "newer", "old")

	_, err = c.Restore(t.Context(), bytes.NewReader(data))
	must(t, err)
	await.True(t, "the status says what has happened", func() (bool, []string) {
		status, _ := c.Status(t.Context())
		return strings.Contains(fmt.Sprint(status.Warnings), "older than the commands of 1 node"), status.Warnings
	})
	awaitSQL(t, c, "SELECT string_agg(app, ' ') FROM report.tasks", `"old"`)
	n.AwaitRunning(t, 2)
	_, err = c.Resume(t.Context())
	must(t, err)
	if left := n.AwaitRunning(t, 1); !strings.HasPrefix(left[0].Task, "old-") {
		t.Errorf("%+v is left", left)
	}
}

func awaitSQL(t *testing.T, c *servertest.Centre, sql, want string) {
	t.Helper()
	await.True(t, sql+" gives "+want, func() (bool, string) {
		rows, err := c.Query(t.Context(), sql)
		return err == nil && string(rows.Rows[0][0]) == want, fmt.Sprintf("%s %v", rows.Rows, err)
	})
}
