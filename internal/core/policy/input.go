package policy

import (
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/skerry-edge/skerry/schemas"
)

// App is input.app. It must not change once it has been evaluated.
type App struct {
	Tenant, Name, Image string
	Labels              map[string]string
	Resources           schemas.Resources
	BandwidthBits       int64
	ISPs                []string

	converted *ast.Term
}

// Node is input.node. It must not change once it has been evaluated.
type Node struct {
	Site, Name, Runtime string
	Labels              map[string]string
	Capacity, Free      schemas.Resources
	Tasks               int
	// Load is nil if the node has no fresh offer.
	Load  *Load
	Lines []Line

	converted *ast.Term
}

// Load is a node's latest offer, plus the tasks that it cannot show yet.
type Load struct {
	CPUPercent, MemoryPercent, DiskPercent, LoadPercent int
}

// Line is a node's connection to one ISP.
type Line struct {
	ISP           string
	BandwidthBits int64
	UsedPercent   int
}

func field(name string, value *ast.Term) [2]*ast.Term { return ast.Item(ast.StringTerm(name), value) }

func text(name, value string) [2]*ast.Term { return field(name, ast.StringTerm(value)) }

func number[N int | int64](name string, n N) [2]*ast.Term {
	return field(name, ast.IntNumberTerm(int(n)))
}

func labels(values map[string]string) [2]*ast.Term {
	items := make([][2]*ast.Term, 0, len(values))
	for key, value := range values {
		items = append(items, text(key, value))
	}
	return field("labels", ast.ObjectTerm(items...))
}

func resources(name string, r schemas.Resources) [2]*ast.Term {
	return field(name, ast.ObjectTerm(number("cpuMillis", r.CPUMillis), number("memoryBytes", r.MemoryBytes), number("diskBytes", r.DiskBytes)))
}

func (a *App) term() *ast.Term {
	if a.converted == nil {
		isps := make([]*ast.Term, len(a.ISPs))
		for i, isp := range a.ISPs {
			isps[i] = ast.StringTerm(isp)
		}
		a.converted = ast.ObjectTerm(text("tenant", a.Tenant), text("name", a.Name), text("image", a.Image), labels(a.Labels),
			resources("resources", a.Resources), number("bandwidthBits", a.BandwidthBits), field("isps", ast.ArrayTerm(isps...)))
	}
	return a.converted
}

func (n *Node) term() *ast.Term {
	if n.converted != nil {
		return n.converted
	}
	lines := make([]*ast.Term, len(n.Lines))
	for i, line := range n.Lines {
		lines[i] = ast.ObjectTerm(text("isp", line.ISP), number("bandwidthBits", line.BandwidthBits), number("usedPercent", line.UsedPercent))
	}
	items := [][2]*ast.Term{
		text("site", n.Site), text("name", n.Name), text("runtime", n.Runtime), labels(n.Labels), number("tasks", n.Tasks),
		resources("capacity", n.Capacity), resources("free", n.Free), field("lines", ast.ArrayTerm(lines...)),
	}
	if load := n.Load; load != nil {
		items = append(items, field("load", ast.ObjectTerm(number("cpuPercent", load.CPUPercent), number("memoryPercent", load.MemoryPercent),
			number("diskPercent", load.DiskPercent), number("loadPercent", load.LoadPercent))))
	}
	n.converted = ast.ObjectTerm(items...)
	return n.converted
}
