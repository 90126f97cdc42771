// Package bustest gives a test a real NATS server with Skerry's streams.
package bustest

import (
	"log/slog"
	"testing"

	"github.com/skerry-edge/skerry/internal/bus"
)

// New starts a server that lasts as long as the test, and connects to it.
func New(t testing.TB) *bus.Bus {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	server, err := bus.Embed(t.TempDir(), nil, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	b, err := server.Connect(log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	if err := b.EnsureStreams(t.Context()); err != nil {
		t.Fatal(err)
	}
	return b
}
