package place

import (
	"cmp"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// maxRefusals bounds the reasons that an event holds.
const maxRefusals = 8

// refusals counts refused nodes by reason.
type refusals map[string]schemas.Refusal

func (r refusals) add(n *node, reason string) {
	if known, ok := r[reason]; ok {
		known.Nodes++
		r[reason] = known
		return
	}
	r[reason] = schemas.Refusal{Reason: reason, Nodes: 1, Example: n.ID.String()}
}

func (r refusals) merge(other refusals) {
	for reason, refusal := range other {
		if known, ok := r[reason]; ok {
			refusal.Nodes, refusal.Example = refusal.Nodes+known.Nodes, known.Example
		}
		r[reason] = refusal
	}
}

// list has the commonest reason first.
func (r refusals) list() []schemas.Refusal {
	all := slices.SortedFunc(maps.Values(r), func(a, b schemas.Refusal) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Reason, b.Reason))
	})
	if len(all) <= maxRefusals {
		return all
	}
	rest := &all[maxRefusals-1]
	rest.Reason = "other reasons"
	for _, refusal := range all[maxRefusals:] {
		rest.Nodes += refusal.Nodes
	}
	return all[:maxRefusals]
}

// summary is list for an app that found no node, so it is never empty.
func (r refusals) summary() []schemas.Refusal {
	if len(r) == 0 {
		return []schemas.Refusal{{Reason: "no node has joined the fleet"}}
	}
	return r.list()
}
