package place

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// MaxTasksPerNode bounds a node's reports.
	MaxTasksPerNode = 1000
	// MaxCommandBytes bounds a node's tasks in its command, which is one message.
	MaxCommandBytes = 768 << 10
)

// check says why a node is refused, if it is.
type check func(*job, *node) refusal

var (
	// standingChecks do not depend on a node's tasks, and so hold for a whole pass.
	standingChecks = []check{(*job).nodeSelector, (*job).nodeAffinity, (*job).lines, (*job).ability, (*job).isolation, (*job).taints}
	roomChecks     = []check{(*job).cpu, (*job).memory, (*job).disk, (*job).commandSize}
	// shareChecks need the node to have the app's lines.
	shareChecks = []check{(*job).taskCount, (*job).extended, (*job).bandwidth, (*job).hostPorts, (*job).addresses}
)

func (j *job) firstOf(checks []check, n *node) refusal {
	for _, check := range checks {
		if r := check(j, n); r.obstacle != fits {
			return r
		}
	}
	return refusal{}
}

// judge runs the checks that depend on the node's own tasks, the cheap ones first.
func (j *job) judge(n *node) (*policy.Verdict, refusal) {
	if r := j.room(n); r.obstacle != fits {
		return nil, r
	}
	if r := j.firstOf(shareChecks, n); r.obstacle != fits {
		return nil, r
	}
	return j.evaluate(n)
}

// unmet words a requirement once, however many nodes fail it.
func (j *job) unmet(field string, r *schemas.Requirement) refusal {
	if r == nil {
		return refusal{}
	}
	if j.texts[r] == "" {
		if j.texts == nil {
			j.texts = map[*schemas.Requirement]string{}
		}
		j.texts[r] = "does not match " + field + " " + r.String()
	}
	return refusal{wrongLabels, j.texts[r]}
}

func (j *job) nodeSelector(n *node) refusal {
	return j.unmet("nodeSelector", j.selector.Unmet(n.Labels))
}

func (j *job) nodeAffinity(n *node) refusal {
	return j.unmet("node affinity", match.NodeSelector(j.template.Affinity.NodeAffinity.Required, n.ID.Host, n.Labels))
}

func (j *job) lines(n *node) refusal {
	for _, isp := range j.template.ISPs {
		if n.Line(isp) < 0 {
			return refusal{noLine, "has no line to the ISP " + isp}
		}
	}
	return refusal{}
}

func (j *job) ability(n *node) refusal {
	switch r := n.Resource; {
	case n.State != schemas.NodeReady:
		return refusal{notReady, "is " + string(n.State)}
	case r.Trouble != "":
		return refusal{inTrouble, r.Trouble}
	case r.NeedsCommand && len(j.template.Command) == 0:
		return refusal{wrongRuntime, "the " + r.Runtime + " runtime cannot run an image; give the app a command, or use a Docker node"}
	case r.MaxTaskPorts > 0 && j.ports > r.MaxTaskPorts:
		return refusal{wrongRuntime, fmt.Sprintf("the %s runtime publishes at most %d ports a task (needs %d)", r.Runtime, r.MaxTaskPorts, j.ports)}
	}
	for _, feature := range j.needs {
		if slices.Contains(n.Resource.Lacks, feature) {
			return refusal{wrongRuntime, fmt.Sprintf("the %s runtime cannot give a task %s; use a Docker node", n.Resource.Runtime, feature)}
		}
	}
	return refusal{}
}

// cordon is the taint that a task must tolerate to go on a cordoned node.
var cordon = schemas.Taint{Key: "node.kubernetes.io/unschedulable", Effect: schemas.NoSchedule}

func (j *job) taints(n *node) refusal {
	switch {
	case n.Availability == schemas.Emptying, n.Availability == schemas.Draining && !j.bound:
		return refusal{cordoned, "is being drained"}
	case n.Availability == schemas.Cordoned && !j.bound && !match.Tolerated(j.template.Tolerations, &cordon):
		return refusal{cordoned, "is cordoned"}
	}
	if taint := match.Barring(j.template.Tolerations, n.Taints); taint != nil {
		return refusal{tainted, "has the taint " + taint.String()}
	}
	return refusal{}
}

func (j *job) room(n *node) refusal {
	if n.free.holds(j.need) {
		return refusal{}
	}
	return j.firstOf(roomChecks, n)
}

func unless(ok bool, o obstacle) refusal {
	if ok {
		return refusal{}
	}
	return refusal{obstacle: o}
}

func (j *job) cpu(n *node) refusal { return unless(j.need.CPUMillis <= n.free.CPUMillis, noCPU) }

func (j *job) memory(n *node) refusal {
	return unless(j.need.MemoryBytes <= n.free.MemoryBytes, noMemory)
}

func (j *job) disk(n *node) refusal { return unless(j.need.DiskBytes <= n.free.DiskBytes, noDisk) }

func (j *job) commandSize(n *node) refusal {
	return unless(n.usage.CommandCost(j.revision.At(n.ID.Site)) <= n.free.commandBytes, commandFull)
}

func (j *job) taskCount(n *node) refusal {
	most := MaxTasksPerNode
	if n.MaxTasks != nil {
		most = *n.MaxTasks
	}
	if n.usage.Tasks >= most {
		return refusal{crowded, "already has " + units.Count(most, "task") + ", the most that it may"}
	}
	return refusal{}
}

// lacking is the first extended resource of which a node has too little, or "".
func (j *job) lacking(n *node) string {
	if len(j.template.Extended) > 0 && j.extendedNames == nil {
		j.extendedNames = slices.Sorted(maps.Keys(j.template.Extended))
	}
	for _, name := range j.extendedNames {
		if j.template.Extended[name] > max(n.Resource.Extended[name]-n.usage.Extended[name], 0) {
			return name
		}
	}
	return ""
}

func (j *job) extended(n *node) refusal {
	if name := j.lacking(n); name != "" {
		return refusal{noExtended, fmt.Sprintf("not enough free %s (needs %d)", name, j.template.Extended[name])}
	}
	return refusal{}
}

// narrowLine is the first of the app's lines with too little bandwidth, and what it has free; or -1.
func (j *job) narrowLine(n *node) (line int, free int64) {
	if need := j.template.BandwidthBits; need > 0 {
		for _, isp := range state.LinesOf(j.template) {
			line = n.Line(isp)
			if free = n.Resource.Lines[line].BandwidthBits - n.reserved(n.usage, line); need > free {
				return line, max(free, 0)
			}
		}
	}
	return -1, 0
}

func (j *job) bandwidth(n *node) refusal {
	if line, _ := j.narrowLine(n); line >= 0 {
		return refusal{noBandwidth, "not enough free bandwidth on the line " + n.Resource.Lines[line].ISP + " (needs " + units.Bits(j.template.BandwidthBits) + ")"}
	}
	return refusal{}
}

func (j *job) hostPorts(n *node) refusal {
	if j.ports == 0 || plentyOfPorts(n, j.template) {
		return refusal{}
	}
	if _, problem := pickPorts(n, j.template, func(int) int { return 0 }); problem != "" {
		return refusal{noPorts, problem}
	}
	return refusal{}
}

func (j *job) evaluate(n *node) (*policy.Verdict, refusal) {
	// Each further evaluation might take as long.
	if j.slow != nil {
		return nil, refusal{policyFailed, j.slow.Error()}
	}
	switch verdict := j.Policy.Evaluate(j.ctx, &j.input, n.policyInput()); {
	case verdict.Err != nil:
		if policy.Slow(verdict.Err) {
			j.slow = verdict.Err
		}
		return nil, refusal{policyFailed, verdict.Err.Error()}
	case verdict.Denial != "":
		return nil, refusal{denied, verdict.Denial}
	default:
		return verdict, refusal{}
	}
}
