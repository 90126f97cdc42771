package executor

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/runtimes"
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

	address := netip.MustParseAddr("10.88.0.1")
	older, _ := json.Marshal(schemas.SiteNetwork{Version: 1, Site: node.Site, Log: "restored", Revision: 1, Tenants: []schemas.SiteTenant{
		{Name: "acme", Groups: []schemas.TaskGroup{{App: "web", Tasks: []schemas.SiteTask{{ID: "new", Host: node.Host, Address: address}}}}},
	}})
	over, cancel := context.WithCancel(t.Context())
	cancel()
	err := n.offer(zipped(older), node)
	for revision, task := range []string{"other", "new"} {
		if waited := n.awaitView(over, runtimes.Task{ID: task, Address: address}); err != nil || !errors.Is(waited, errNoView) {
			t.Fatal(err, waited)
		}
		wants("restored", uint64(2-revision))
	}
}

func TestANodeThatDoesNotIsolateYetStartsOnlyTasksWithHostNetwork(t *testing.T) {
	undecided, unable := newNetwork(), newNetwork()
	unable.status.Mode = schemas.NetworkUnable
	close(unable.decided)
	for _, n := range []*network{undecided, unable} {
		for _, hostNetwork := range []bool{true, false} {
			if _, _, err := n.admit(converge.Start{Template: schemas.Template{HostNetwork: hostNetwork}}); (err == nil) != hostNetwork {
				t.Errorf("in the mode %q, with hostNetwork %t: %v", n.mode(), hostNetwork, err)
			}
		}
	}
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
