package place

import (
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// nominalCPUMillis is the least that a new task is assumed to use.
const nominalCPUMillis = 100

// fleet has the nodes of every group in order, as one pass sees them: with what it has placed so far.
type fleet map[workload.Group][]*node

type node struct {
	*state.Node
	heard *Heard
	usage *state.Usage
	// unseen is what tasks will use that the node's offer cannot show yet.
	unseen state.Usage
	input  *policy.Node
}

func (p *pass) nodesIn(group workload.Group) []*node {
	if p.fleet == nil {
		p.fleet = newFleet(p.Input)
	}
	return p.fleet[group]
}

func newFleet(in Input) fleet {
	f := fleet{}
	var all []*node
	for _, id := range slices.SortedFunc(maps.Keys(in.State.Nodes), schemas.NodeID.Compare) {
		n := &node{Node: in.State.Nodes[id]}
		if n.Removed || n.Resource == nil {
			continue
		}
		n.usage = &n.Usage
		if heard, ok := in.Offers[id]; ok && n.State == schemas.NodeReady {
			n.heard = &heard
			// An offer averages over the interval before it.
			shownSince := heard.At.Add(-in.State.Timings.OfferEvery())
			for _, task := range n.Tasks {
				if !task.Stopping() && (task.Status.RuntimeID == "" || task.Created.After(shownSince)) {
					n.expect(&task.Revision.Template)
				}
			}
		}
		all = append(all, n)
		site := workload.Group{Site: id.Site}
		f[site] = append(f[site], n)
		f[id] = all[len(all)-1:]
	}
	f[workload.Group{}] = all
	return f
}

func (n *node) expect(template *schemas.Template) {
	use := template.Resources
	use.CPUMillis = max(use.CPUMillis, nominalCPUMillis)
	n.unseen.Resources = n.unseen.Resources.Plus(use)
	n.unseen.AddBandwidth(template, 1)
}

// take counts a task that this pass placed, without touching the state.
func (n *node) take(revision *state.Revision, hostPorts []int) {
	if n.usage == &n.Usage {
		n.usage = n.Usage.Clone()
	}
	n.usage.Add(revision, hostPorts)
	n.expect(&revision.Template)
	n.input = nil
}

// without is the node as it would be once one of its tasks has gone.
func (n *node) without(task *state.Task) *node {
	after := *n
	after.usage, after.input = n.usage.Clone(), nil
	after.usage.Remove(task.Revision, task.Placement.HostPorts)
	return &after
}

// reserved is the bandwidth that usage holds on one of the node's lines.
func (n *node) reserved(usage *state.Usage, line int) int64 {
	bits := usage.Bandwidth[n.Resource.Lines[line].ISP]
	if line == 0 {
		bits += usage.Bandwidth[""]
	}
	return bits
}

func (n *node) policyInput() *policy.Node {
	if n.input != nil {
		return n.input
	}
	capacity := n.Resource.Capacity
	n.input = &policy.Node{
		Site: n.ID.Site, Name: n.ID.Host, Runtime: n.Resource.Runtime, Labels: n.Labels,
		Capacity: capacity, Free: capacity.Minus(n.usage.Resources), Tasks: n.usage.Tasks,
	}
	var traffic []schemas.Traffic
	if n.heard != nil {
		offer := n.heard.Offer
		cpu := percent(n.unseen.Resources.CPUMillis, capacity.CPUMillis)
		n.input.Load = &policy.Load{
			CPUPercent:    min(100, offer.CPUPercent+cpu),
			MemoryPercent: min(100, offer.MemoryPercent+percent(n.unseen.Resources.MemoryBytes, capacity.MemoryBytes)),
			DiskPercent:   offer.DiskPercent,
			LoadPercent:   offer.LoadPercent + cpu,
		}
		traffic = offer.Traffic
	}
	for i, line := range n.Resource.Lines {
		used := n.reserved(n.usage, i)
		if i < len(traffic) {
			used = max(used, max(traffic[i].InBits, traffic[i].OutBits)+n.reserved(&n.unseen, i))
		}
		n.input.Lines = append(n.input.Lines, policy.Line{
			ISP: line.ISP, BandwidthBits: line.BandwidthBits, UsedPercent: percent(used, line.BandwidthBits),
		})
	}
	return n.input
}

func percent(part, whole int64) int {
	if whole <= 0 {
		return 0
	}
	return int(min(part, whole) * 100 / whole)
}
