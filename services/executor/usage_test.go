package executor

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// books drives a usageBook by a clock of its own, with one task, web.
type books struct {
	*usageBook
	t   *testing.T
	dir string
	now instant
	log strings.Builder
}

func newBooks(t *testing.T, running ...runtimes.Container) *books {
	t.Helper()
	b := &books{t: t, dir: t.TempDir(), now: instant{Boot: "first", Up: 1000, Wall: 1_800_000_000_000}}
	b.restart()
	b.with(func(l *ledger) { l.takeList(running) })
	return b
}

// restart loses what is not stored, as kill -9 does.
func (b *books) restart() {
	b.t.Helper()
	var err error
	if b.usageBook, err = openUsageBook(b.dir, b.now, slog.New(slog.NewTextHandler(&b.log, nil))); err != nil {
		b.t.Fatal(err)
	}
}

// pass returns the time before.
func (b *books) pass(d time.Duration) time.Time {
	b.now.Up, b.now.Wall = b.now.Up+d.Milliseconds(), b.now.Wall+d.Milliseconds()
	return time.UnixMilli(b.now.Wall).Add(-d)
}

func (b *books) take(id string, r runtimes.Usage) {
	r.At = time.UnixMilli(b.now.Wall)
	b.with(func(l *ledger) { l.takeTask("web", id, r, b.now) })
}

func (b *books) close(early bool) error {
	return b.commit(b.now, func(l *ledger) { l.close(b.now, early) })
}

// send closes the period, and wants the length, tasks and lines of each that is then pending.
func (b *books) send(early bool, want ...string) {
	b.t.Helper()
	if err := b.close(early); err != nil {
		b.t.Fatal(err)
	}
	var got []string
	for periods := b.pending(9); len(periods) > 0; periods = b.pending(9) {
		for _, p := range periods {
			tasks, _ := json.Marshal(p.Tasks)
			got = append(got, strings.ReplaceAll(fmt.Sprint(p.LengthMillis, " ", string(tasks), " ", p.Lines), `"`, ""))
		}
		b.done(periods)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		b.t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestUsageAddsUpOverContainersAndTheirResets(t *testing.T) {
	b := newBooks(t)
	first := b.pass(time.Minute)
	b.take("main", runtimes.Usage{Started: first, CPU: time.Second, MemoryBytes: 600, Link: "a", InBytes: 100, OutBytes: 10})
	b.take("side", runtimes.Usage{Started: first, CPU: time.Second, MemoryBytes: 300})
	// The container starts again and passes its old count, in the same link.
	second := b.pass(time.Minute)
	b.take("main", runtimes.Usage{Started: second, CPU: 3 * time.Second, MemoryBytes: 600, Link: "a", InBytes: 150, OutBytes: 10})
	// A reading that was overtaken is no reset.
	b.take("main", runtimes.Usage{Link: "a", InBytes: 148})
	b.pass(-time.Second)
	b.take("main", runtimes.Usage{Started: second, CPU: 2 * time.Second, Link: "a", InBytes: 149})
	// Nor is the end of one of its processes, but here the link is made again.
	b.pass(61 * time.Second)
	b.take("main", runtimes.Usage{Started: second, CPU: time.Second, Link: "b", InBytes: 200, OutBytes: 20})
	b.send(false, "180000 [{task:web,net:{in:350,out:30},cpu:5000,mem:500}] []")

	b.pass(time.Minute)
	b.take("main", runtimes.Usage{Link: "b", InBytes: 7})
	b.send(false, "60000 [{task:web,net:{in:7}}] []")
}

func TestUsageCountsOnceThroughCrashesAFullDiskAndAReboot(t *testing.T) {
	b := newBooks(t)
	started := time.UnixMilli(b.now.Wall)
	read := func(bytes int64) {
		b.pass(time.Minute)
		b.take("main", runtimes.Usage{Started: started, Link: started.String(), InBytes: bytes})
		b.with(func(l *ledger) { l.takeLine("isp", "eth0", schemas.Bytes{In: 10 * bytes}) })
	}
	read(100)
	b.send(false, "60000 [{task:web,net:{in:100}}] [{isp {0 0}}]")
	sent := b.ledger.Last.ID

	read(150)
	b.restart()
	if again := b.pending(9); len(again) != 1 || again[0].ID != sent {
		t.Fatalf("after a crash it has %+v to send", again)
	}
	b.done(b.pending(9))
	read(170)
	obstacle := filepath.Join(b.dir, ledgerFile+".new")
	if err := os.Mkdir(obstacle, 0o700); err != nil || b.close(false) == nil || len(b.pending(9)) > 0 {
		t.Fatalf("a period that is not stored can be sent; %v", err)
	}
	_ = os.Remove(obstacle)
	read(200)
	b.send(false, "180000 [{task:web,net:{in:100}}] [{isp {1000 0}}]")

	read(230)
	_ = b.commit(b.now, func(*ledger) {})
	started, b.now = b.pass(time.Hour), instant{Boot: "second", Up: 5000, Wall: 5000}
	b.restart()
	read(900)
	b.send(false, "180000 [{task:web,net:{in:100}}] [{isp {1000 0}}]",
		"60000 [{task:web,net:{in:30}}] [{isp {300 0}}]", "65000 [{task:web,net:{in:900}}] [{isp {9000 0}}]")
}

func TestUsageFromBeforeThereWasALedgerIsNotCounted(t *testing.T) {
	b := newBooks(t, runtimes.Container{ID: "main", Task: "web", Phase: runtimes.Running})
	started := b.pass(0).Add(-time.Hour)
	b.take("main", runtimes.Usage{Started: started, CPU: time.Hour, MemoryBytes: 9, Link: "a", InBytes: 1000})
	b.pass(time.Minute)
	b.take("main", runtimes.Usage{Started: started, CPU: time.Hour + time.Second, MemoryBytes: 9, Link: "a", InBytes: 1001})
	b.send(false, "60000 [{task:web,net:{in:1},cpu:1000,mem:9}] []")

	path := filepath.Join(b.dir, ledgerFile)
	for _, damaged := range []string{"{", `{"v":1,"data":{"tasks":{"web":null},"lines":{}}}`} {
		_ = os.WriteFile(path, []byte(damaged), 0o600)
		b.log.Reset()
		if b.restart(); b.ledger.Listed || !strings.Contains(b.log.String(), "damaged") {
			t.Errorf("%s gave %+v and %s", damaged, b.ledger, &b.log)
		}
	}
	_ = os.WriteFile(path, []byte(`{"v":2}`), 0o600)
	if _, err := openUsageBook(b.dir, b.now, nil); !errors.Is(err, atomicfile.ErrNewer) {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestUsageOfAnEndedTaskGoesAheadOfItsPeriod(t *testing.T) {
	b := newBooks(t)
	b.take("main", runtimes.Usage{Started: b.pass(time.Minute), CPU: time.Second})
	b.with(func(l *ledger) { l.account("web").Ended, l.account("other").CPU = true, time.Second })
	if !b.hasEnded() {
		t.Error("nothing has ended")
	}
	b.send(true, "60000 [{task:web,cpu:1000}] []")
	b.pass(time.Minute)
	for range forgetAfter {
		b.with(func(l *ledger) { l.takeList(nil) })
	}
	if b.send(false, "120000 [{task:other,cpu:1000}] []"); len(b.ledger.Tasks) > 0 {
		t.Errorf("it still has %v", b.ledger.Tasks)
	}
}

func TestUsageIsDatedThroughStepsOfTheClock(t *testing.T) {
	then := instant{Boot: "a", Up: 10_000, Wall: 500_000}
	for now, want := range map[instant]int64{
		{"a", 20_000, 510_003}: 500_000, {"a", 20_000, 9_000_000}: 8_990_000, {"a", 20_000, 30_000}: 20_000,
		{"b", 20_000, 900_000}: 500_000, {"b", 20_000, 30_000}: 10_000,
	} {
		if got := then.seenFrom(now); got != want {
			t.Errorf("from %+v it is %d, want %d", now, got, want)
		}
	}
}

func TestUsageSpoolDropsItsOldestAndWhatIsDamaged(t *testing.T) {
	b := newBooks(t)
	add := func(id int64) {
		if err := b.spool.add(closed{UsagePeriod: schemas.UsagePeriod{ID: id}}); err != nil {
			t.Fatal(err)
		}
	}
	add(10_000)
	for id := range int64(spoolPeriods - 1) {
		_ = os.WriteFile(b.spool.path(id+1), []byte("{"), 0o600)
	}
	b.restart()
	add(10_001)
	if files, _ := os.ReadDir(b.spool.dir); len(files) != spoolPeriods || b.spool.files[0].id != 2 || !strings.Contains(b.log.String(), "oldest usage") {
		t.Errorf("it has %d files from %v, and logged %s", len(files), b.spool.files[0], &b.log)
	}
	if left := b.pending(9); len(left) != 2 || left[0].ID != 10_000 {
		t.Errorf("it has %+v", left)
	}
	_ = os.Truncate(b.spool.path(10_000), report.MaxSpoolBytes)
	b.restart()
	if add(10_002); len(b.spool.files) != 2 || b.spool.files[0].id != 10_001 {
		t.Errorf("it has %v", b.spool.files)
	}
}
