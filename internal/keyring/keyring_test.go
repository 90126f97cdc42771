package keyring

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/schemas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRing(t *testing.T, b *bus.Bus) *Ring {
	t.Helper()
	authority, err := identity.TransientAuthority()
	must(t, err)
	ring, err := New(b, authority)
	must(t, err)
	return ring
}

func start(t *testing.T) (ring *Ring, dir string) {
	t.Helper()
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	server, err := bus.Embed(dir, nil, log)
	must(t, err)
	t.Cleanup(server.Close)
	b, err := server.Connect(log)
	must(t, err)
	t.Cleanup(b.Close)
	must(t, b.EnsureStreams(t.Context()))
	return newRing(t, b), dir
}

func (r *Ring) put(t *testing.T, values Values) (schemas.Sealed, []byte) {
	t.Helper()
	sealed, wrapped := r.Seal("acme", "db", values)
	must(t, Store(t.Context(), r.bus, map[string][]byte{sealed.Version: wrapped}))
	return sealed, wrapped
}

func TestABoxOpensOnlyAsItselfAndAtItsOwnCentre(t *testing.T) {
	ring, _ := start(t)
	values := Values{"a": []byte("one"), "empty": {}, "z": bytes.Repeat([]byte{0, 255}, 100_000)}
	sealed, _ := ring.put(t, values)
	if got, err := ring.Open(t.Context(), "acme", "db", sealed); err != nil || !maps.EqualFunc(got, values, bytes.Equal) {
		t.Fatalf("the values did not come back: %v", err)
	}
	other, _ := ring.put(t, values)
	unstored, _ := ring.Seal("acme", "db", values)
	for name, c := range map[string]struct {
		ring         *Ring
		tenant, name string
		sealed       schemas.Sealed
	}{
		"another tenant":    {ring, "rival", "db", sealed},
		"another name":      {ring, "acme", "web", sealed},
		"another version":   {ring, "acme", "db", schemas.Sealed{Version: other.Version, Keys: sealed.Keys, Box: sealed.Box}},
		"other keys":        {ring, "acme", "db", schemas.Sealed{Version: sealed.Version, Keys: []string{"z", "empty", "a"}, Box: sealed.Box}},
		"no box":            {ring, "acme", "db", schemas.Sealed{Version: sealed.Version, Keys: sealed.Keys}},
		"no stored key":     {ring, "acme", "db", unstored},
		"another authority": {newRing(t, ring.bus), "acme", "db", sealed},
	} {
		if _, err := c.ring.Open(t.Context(), c.tenant, c.name, c.sealed); !errors.Is(err, ErrLost) {
			t.Errorf("with %s: got %v", name, err)
		}
	}
}

func onDisk(t *testing.T, dir string, data []byte) (found bool) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		contents, _ := os.ReadFile(path)
		found = found || bytes.Contains(contents, data)
		return nil
	}))
	return found
}

func TestAKeyWhoseApplyMayBeUnderWayIsGivenTime(t *testing.T) {
	ring, dir := start(t)
	s := sweeper{Ring: ring, view: eventlog.NewView(eventlog.New(ring.bus)), due: map[string]time.Time{}}
	_, underWay := ring.put(t, Values{})
	sealed, refused := ring.put(t, Values{})
	ring.Abandon(sealed.Version)
	now := time.Now()
	must(t, s.sweep(t.Context(), now))
	must(t, s.sweep(t.Context(), now.Add(ApplyWithin+time.Minute)))
	if !onDisk(t, dir, underWay) || onDisk(t, dir, refused) {
		t.Fatal("just the key of the apply that was refused should have been overwritten")
	}
	must(t, s.sweep(t.Context(), now.Add(abandonedAfter)))
	if onDisk(t, dir, underWay) {
		t.Error("a key that never came into use is kept")
	}
}

func TestAViewOfAReplacedLogErasesNothing(t *testing.T) {
	ring, dir := start(t)
	s := sweeper{Ring: ring, view: eventlog.NewView(eventlog.New(ring.bus)), due: map[string]time.Time{}}
	sealed, wrapped := ring.put(t, Values{})
	must(t, s.sweep(t.Context(), time.Now()))
	ring.Abandon(sealed.Version)
	must(t, ring.bus.Load(t.Context(), "restored", 1, func() error { return Store(t.Context(), ring.bus, map[string][]byte{sealed.Version: wrapped}) }))
	if err := s.sweep(t.Context(), time.Now()); err == nil || !onDisk(t, dir, wrapped) {
		t.Errorf("the restored key is gone; the sweep gave %v", err)
	}
}
