package executor

import (
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	ledgerFile    = "usage.json"
	ledgerVersion = 1
)

// usageBook keeps a ledger and its spool on disk. A period can be sent only once the ledger
// that closed it is stored, or after a crash the same readings would be counted again.
type usageBook struct {
	path string
	// read tells the meter of a task's last reading, and due the sender of a closed period.
	read, due wake.Signal

	mu     sync.Mutex
	ledger *ledger
	spool  *spool
	// sent is the ID of the ledger's Last, once the centre has that.
	sent int64
}

// openUsageBook fails only for the files of a newer release.
func openUsageBook(dataDir string, now instant, log *slog.Logger) (*usageBook, error) {
	b := &usageBook{path: filepath.Join(dataDir, ledgerFile), read: wake.New(), due: wake.New()}
	stored, _, err := atomicfile.Load[*ledger](b.path, ledgerVersion)
	if errors.Is(err, atomicfile.ErrNewer) {
		return nil, err
	}
	if b.ledger = stored; !stored.whole() {
		if b.ledger = newLedger(now); err != nil || stored != nil {
			log.Warn("the stored totals of usage are damaged; counting from now", "error", err)
		}
	}
	if b.spool, err = openSpool(dataDir, log); err != nil {
		log.Warn("cannot read the usage that was not yet sent", "error", err)
	}
	if !b.ledger.Stored.sameBoot(now) {
		if err := b.commit(now, func(l *ledger) { l.reboot(now) }); err != nil {
			log.Warn("cannot store the totals of usage; counting from now", "error", err)
			b.ledger = newLedger(now)
		}
	}
	return b, nil
}

func (l *ledger) whole() bool {
	return l != nil && l.Tasks != nil && l.Lines != nil && !slices.Contains(slices.Collect(maps.Values(l.Lines)), nil) &&
		!slices.ContainsFunc(slices.Collect(maps.Values(l.Tasks)), func(a *account) bool { return a == nil || a.Containers == nil })
}

// with gives do the ledger, for a change that is stored by the next commit.
func (b *usageBook) with(do func(*ledger)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do(b.ledger)
}

// commit changes the ledger and stores it. If that fails nothing is changed, so an open period goes on.
func (b *usageBook) commit(now instant, change func(*ledger)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	last, next := b.ledger.Last, b.ledger.clone()
	change(next)
	if next.Last != last && b.unsent() {
		if err := b.spool.add(*last); err != nil {
			return err
		}
	}
	next.Stored = now
	if err := atomicfile.Save(b.path, ledgerVersion, next); err != nil {
		return err
	}
	if b.ledger = next; next.Last != last {
		b.due.Send()
	}
	return nil
}

func (b *usageBook) unsent() bool { return b.ledger.Last != nil && b.ledger.Last.ID != b.sent }

// pending returns the oldest periods that the centre lacks.
func (b *usageBook) pending(most int) []closed {
	b.mu.Lock()
	defer b.mu.Unlock()
	periods := b.spool.oldest(most)
	if len(periods) == 0 && b.unsent() {
		return []closed{*b.ledger.Last}
	}
	return periods
}

// done forgets periods that the centre has answered.
func (b *usageBook) done(periods []closed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, period := range periods {
		if b.spool.remove(period.ID); b.ledger.Last != nil && period.ID == b.ledger.Last.ID {
			b.sent = period.ID
		}
	}
}

// hasEnded reports whether a task's last stretch waits, and could be sent at once.
func (b *usageBook) hasEnded() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.spool.files) == 0 && slices.ContainsFunc(slices.Collect(maps.Values(b.ledger.Tasks)), func(a *account) bool { return a.Ended })
}
