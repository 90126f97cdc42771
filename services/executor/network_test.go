package executor

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/schemas"
)

func zipped(data []byte) []byte {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = packer.Write(data)
	_ = packer.Close()
	return packed.Bytes()
}

func packedView(version int, site, log string, revision uint64) []byte {
	data, _ := json.Marshal(schemas.SiteNetwork{Version: version, Site: site, Log: log, Revision: revision})
	return zipped(data)
}

func TestAViewIsTakenOnlyIfItIsSoundOfTheCommandsLogAndNoOlder(t *testing.T) {
	n, node := newNetwork(), schemas.NodeID{Site: "harbour", Host: "a"}
	offer := func(log string, revision uint64) {
		t.Helper()
		if err := n.offer(packedView(1, node.Site, log, revision), node); err != nil {
			t.Fatal(err)
		}
	}
	wants := func(log string, revision uint64) {
		t.Helper()
		if n.wanted == nil || n.wanted.Log != log || n.wanted.Revision != revision {
			t.Fatalf("it wants %+v, and not %s %d", n.wanted, log, revision)
		}
	}
	if offer("first", 5); n.wanted != nil {
		t.Fatal("it took a view before any command")
	}
	n.follow("first")
	wants("first", 5)
	offer("first", 4)
	offer("restored", 2)
	wants("first", 5)
	n.follow("restored")
	wants("restored", 2)

	for want, packed := range map[string][]byte{
		"larger than 64 MiB":      zipped(make([]byte, maxViewBytes+1)),
		"upgrade the agent":       packedView(schemas.SiteNetworkVersion+1, node.Site, "restored", 9),
		"not that of the site":    packedView(1, "hill", "restored", 9),
		"unexpected EOF":          packedView(1, node.Site, "restored", 9)[:30],
		"unexpected end of JSON ": zipped([]byte("{")),
	} {
		if err := n.offer(packed, node); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	wants("restored", 2)
}

func TestBadNetworkFlagsAreRefusedAtOnce(t *testing.T) {
	for want, config := range map[string]NetworkConfig{
		"use routed or shared":         {Mode: schemas.NetworkTrial},
		"IPv4 addresses or interfaces": {LAN: "absent0"},
		"--lan is 203.0.113.9":         {LAN: "203.0.113.9"},
		"--lan is ::1":                 {LAN: "::1"},
	} {
		if _, err := New(Config{Network: config, Log: slog.Default()}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := ParseLine("a,gateway=::1"); err == nil {
		t.Error("an IPv6 gateway was accepted")
	}
}
