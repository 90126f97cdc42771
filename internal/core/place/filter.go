package place

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// filter holds one app's demands. Each check returns why a node is refused, or "".
type filter struct {
	pass     *pass
	revision *state.Revision
	template *schemas.Template
	input    policy.App
	selector []string
	ports    int
	// failed, once set, stands for every further evaluation of the policy.
	failed error
}

const policyFailed = "the policy failed: "

var errSlowElsewhere = errors.New("it was too slow for another app, and will be tried again")

func policyTimedOut(app *state.App) bool {
	return slices.ContainsFunc(app.Pending.Refusals, func(r schemas.Refusal) bool { return r.Reason == policyFailed+policy.ErrTimeout.Error() })
}

func newFilter(p *pass, revision *state.Revision) filter {
	t := &revision.Template
	f := filter{pass: p, revision: revision, template: t, selector: slices.Sorted(maps.Keys(t.NodeSelector))}
	f.input = policy.App{
		Tenant: t.Tenant, Name: t.App, Image: t.Image, Labels: t.Labels,
		Resources: t.Resources, BandwidthBits: t.BandwidthBits, ISPs: t.ISPs,
	}
	for _, port := range t.Ports {
		f.ports += port.Size()
	}
	return f
}

// judge runs every check, the cheap ones first.
func (f *filter) judge(ctx context.Context, n *node) (policy.Verdict, string) {
	for _, check := range [...]func(*node) string{f.selectors, f.ability, f.capacity, f.bandwidth, f.hostPorts} {
		if refusal := check(n); refusal != "" {
			return policy.Verdict{}, refusal
		}
	}
	verdict, err := f.evaluate(ctx, n)
	if err != nil {
		return verdict, policyFailed + err.Error()
	}
	return verdict, denial(verdict)
}

func (f *filter) selectors(n *node) string {
	for _, key := range f.selector {
		want := f.template.NodeSelector[key]
		if got, ok := n.Labels[key]; !ok || got != want {
			return "does not match nodeSelector " + key + "=" + want
		}
	}
	for _, isp := range f.template.ISPs {
		if n.Line(isp) < 0 {
			return "has no line to the ISP " + isp
		}
	}
	return ""
}

func (f *filter) ability(n *node) string {
	switch r := n.Resource; {
	case n.State != schemas.NodeReady:
		return "is " + string(n.State)
	case r.Trouble != "":
		return r.Trouble
	case r.NeedsCommand && len(f.template.Command) == 0:
		return "the " + r.Runtime + " runtime cannot run an image; give the app a command, or use a Docker node"
	case r.MaxTaskPorts > 0 && f.ports > r.MaxTaskPorts:
		return fmt.Sprintf("the %s runtime publishes at most %d ports a task (needs %d)", r.Runtime, r.MaxTaskPorts, f.ports)
	}
	return ""
}

func (f *filter) capacity(n *node) string {
	need, free := f.template.Resources, n.Resource.Capacity.Minus(n.usage.Resources)
	switch {
	case need.CPUMillis > max(free.CPUMillis, 0):
		return "not enough free cpu (needs " + units.CPU(need.CPUMillis) + ")"
	case need.MemoryBytes > max(free.MemoryBytes, 0):
		return "not enough free memory (needs " + units.Bytes(need.MemoryBytes) + ")"
	case need.DiskBytes > max(free.DiskBytes, 0):
		return "not enough free disk (needs " + units.Bytes(need.DiskBytes) + ")"
	case n.usage.Tasks >= MaxTasksPerNode:
		return fmt.Sprintf("already has %d tasks, the most that a node may", MaxTasksPerNode)
	case n.usage.CommandBytes+n.usage.CommandCost(f.revision) > MaxCommandBytes:
		return "the manifests of its tasks would pass " + units.Bytes(MaxCommandBytes)
	}
	return ""
}

func (f *filter) bandwidth(n *node) string {
	need := f.template.BandwidthBits
	if need == 0 {
		return ""
	}
	for _, isp := range state.LinesOf(f.template) {
		i := n.Line(isp)
		if line := n.Resource.Lines[i]; need > line.BandwidthBits-n.reserved(n.usage, i) {
			return "not enough free bandwidth on the line " + line.ISP + " (needs " + units.Bits(need) + ")"
		}
	}
	return ""
}

func (f *filter) hostPorts(n *node) string {
	_, refusal := pickPorts(n, f.template, func(int) int { return 0 })
	return refusal
}

func (f *filter) evaluate(ctx context.Context, n *node) (policy.Verdict, error) {
	if f.failed != nil {
		return policy.Verdict{}, f.failed
	}
	verdict, err := f.pass.Policy.Evaluate(ctx, &f.input, n.policyInput())
	if errors.Is(err, policy.ErrTimeout) {
		f.failed, f.pass.policySlow = err, true
	}
	return verdict, err
}

func denial(verdict policy.Verdict) string {
	if len(verdict.Denials) == 0 {
		return ""
	}
	return "denied by policy: " + strings.Join(verdict.Denials, "; ")
}
