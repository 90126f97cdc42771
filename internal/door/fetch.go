package door

import (
	"context"
	"encoding/json"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// settleWeight is what a node's allowance of reports is charged for making the door sure of the log's end.
const settleWeight = 100

// These bound what one connection fetches.
const (
	fetchBytesPerSecond = 1 << 20
	leastFetchBytes     = 8 << 10
)

// fetch answers with nothing if there is no command, or none within reach. A node takes one that is older than its
// own for proof that the log has lost records, and stops following it. So such a one must be the latest there is.
func (d *Door) fetch(ctx context.Context, r *request) []byte {
	if r.guest.fetches.Tokens() < 0 {
		d.dropped.WithLabelValues(dropTooMany).Inc()
		return nil
	}
	stored, err := d.Bus.Last(ctx, schemas.StreamCommands, r.node.Subject(schemas.SubjectCommand))
	if stored == nil || err != nil {
		return nil
	}
	r.guest.fetches.ReserveN(time.Now(), max(len(stored.Data), leastFetchBytes))
	var held schemas.Held
	if json.Unmarshal(r.Data, &held) != nil || held.Log == "" {
		return stored.Data
	}
	// The tasks need not be decoded.
	var head struct {
		schemas.Held
		Supersedes []string `json:"supersedes"`
	}
	if json.Unmarshal(stored.Data, &head) != nil {
		return nil
	}
	if !held.AheadOf(&schemas.Command{Log: head.Log, Revision: head.Revision, Supersedes: head.Supersedes}) {
		return stored.Data
	}
	if told := r.guest.ahead.Load(); told == nil || *told != held {
		if !d.isLatest(r.node, head.Held) || !r.guest.reports.AllowN(time.Now(), settleWeight) || d.View.Settle(ctx) != nil {
			return nil
		}
	}
	if !d.isLatest(r.node, head.Held) {
		return nil
	}
	r.guest.ahead.Store(&held)
	return stored.Data
}

func (d *Door) isLatest(id schemas.NodeID, command schemas.Held) (latest bool) {
	d.View.Read(func(s *state.State) {
		node := s.Nodes[id]
		latest = node != nil && s.Fleet.Log == command.Log && node.Revision <= command.Revision
	})
	return latest
}
