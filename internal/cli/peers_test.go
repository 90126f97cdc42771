package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

func TestAPeersRowNamesARouterAndSaysWhenItIsStale(t *testing.T) {
	router := schemas.Peer{Kind: schemas.PeerRouter, Address: "10.0.0.1:179", State: schemas.PeerEstablished, Since: time.Now().Add(-3 * time.Hour), Refused: 2}
	got := strings.Join(peerCells(schemas.NodePeer{Site: "harbour", Node: "a", Peer: router, Stale: true}), "|")
	if want := "harbour|a|(router)|10.0.0.1:179|established (stale)|3h|0|2|"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
