package place

import (
	"cmp"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// obstacle is a kind of reason for refusing a node. The later, the easier it is to remove.
type obstacle uint8

const (
	fits obstacle = iota
	wrongLabels
	noLine
	wrongRuntime
	unisolated
	notReady
	inTrouble
	cordoned
	tainted
	// What follows can depend on the node's tasks.
	denied
	policyFailed
	noTopology
	notNear
	tooNear
	skewed
	tierFull
	otherTier
	noExtended
	noAddress
	noPorts
	noBandwidth
	crowded
	noCPU
	noMemory
	noDisk
	commandFull
)

// refusal is why a node is refused. The zero value refuses nothing. It has no text
// if it is for want of room, so that apps of any size can share it.
type refusal struct {
	obstacle
	text string
}

func (r refusal) forRoom() bool { return r.obstacle >= noCPU }

func (j *job) describe(r refusal) string {
	switch need := j.template.Resources; r.obstacle {
	case noCPU:
		return "not enough free cpu (needs " + units.CPU(need.CPUMillis) + ")"
	case noMemory:
		return "not enough free memory (needs " + units.Bytes(need.MemoryBytes) + ")"
	case noDisk:
		return "not enough free disk (needs " + units.Bytes(need.DiskBytes) + ")"
	case commandFull:
		return "the manifests of its tasks would pass " + units.Bytes(MaxCommandBytes)
	case denied:
		return "denied by policy: " + r.text
	case policyFailed:
		return policyFailure + r.text
	default:
		return r.text
	}
}

const (
	policyFailure = "the policy failed: "
	// maxRefusals bounds the reasons that an event holds.
	maxRefusals = 8
)

// refusals counts refused nodes by reason.
type refusals map[refusal]refused

type refused struct {
	nodes int
	// example is the index of the first.
	example int32
}

func (all refusals) add(reason refusal, nodes int, example int32) {
	if known, ok := all[reason]; ok {
		nodes, example = nodes+known.nodes, min(example, known.example)
	}
	all[reason] = refused{nodes, example}
}

// list has the commonest reason first.
func (j *job) list(all refusals) []schemas.Refusal {
	var list []schemas.Refusal
	for reason, r := range all {
		list = append(list, schemas.Refusal{Reason: j.describe(reason), Nodes: r.nodes, Example: j.nodes[r.example].ID.String()})
	}
	slices.SortFunc(list, func(a, b schemas.Refusal) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Reason, b.Reason))
	})
	if len(list) <= maxRefusals {
		return list
	}
	rest := &list[maxRefusals-1]
	rest.Reason = "other reasons"
	for _, refusal := range list[maxRefusals:] {
		rest.Nodes += refusal.Nodes
	}
	return slices.Clone(list[:maxRefusals])
}

// summary is list for an app that found no node, so it is never empty.
func (j *job) summary(all refusals) []schemas.Refusal {
	if len(all) == 0 {
		return []schemas.Refusal{{Reason: "no node has joined the fleet"}}
	}
	return j.list(all)
}
