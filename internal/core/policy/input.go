package policy

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/distribution/reference"
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// App is input.app. It must not change once it has been evaluated.
type App struct {
	*schemas.Template
	Priority int
	// whole is set if Template is a copy of it with another image.
	whole *schemas.Template

	// keys has what each of a policy's rules can read of it, and class all of that.
	policy *Policy
	keys   []string
	class  string
}

// Node is input.node. It must not change once it has been evaluated.
type Node struct {
	Site, Name, Runtime string
	Labels              map[string]string
	Taints              []schemas.Taint
	Capacity, Free      schemas.Resources
	Extended            map[string]int64
	Tasks               int
	// Load is nil if the node has no fresh offer.
	Load  *Load
	Lines []Line

	// class is all that a policy can read of it.
	policy *Policy
	class  string
}

// Load is a node's latest offer, plus the tasks that it cannot show yet.
type Load struct {
	CPUPercent, MemoryPercent, DiskPercent, LoadPercent int
}

// Line is a node's connection to one ISP. UsedPercent counts only if the node has a Load.
type Line struct {
	ISP                          string
	BandwidthBits                int64
	ReservedPercent, UsedPercent int
}

func field(name string, value *ast.Term) [2]*ast.Term { return ast.Item(ast.InternedTerm(name), value) }

func text(name, value string) [2]*ast.Term { return field(name, ast.StringTerm(value)) }

func number[N int | int64](name string, n N) [2]*ast.Term {
	return field(name, wideTerm(int64(n)))
}

// wideTerm keeps all of a number that an int may be too short for, as on armv7.
func wideTerm(n int64) *ast.Term {
	if int64(int(n)) == n {
		return ast.InternedTerm(int(n))
	}
	return ast.NumberTerm(json.Number(strconv.FormatInt(n, 10)))
}

func object[V any](values map[string]V, item func(string, V) [2]*ast.Term) *ast.Term {
	items := make([][2]*ast.Term, 0, len(values))
	for key, value := range values {
		items = append(items, item(key, value))
	}
	return ast.ObjectTerm(items...)
}

func array[V any](values []V, convert func(V) *ast.Term) *ast.Term {
	terms := make([]*ast.Term, len(values))
	for i, value := range values {
		terms[i] = convert(value)
	}
	return ast.ArrayTerm(terms...)
}

func resources(r schemas.Resources) *ast.Term {
	return ast.ObjectTerm(number("cpuMillis", r.CPUMillis), number("memoryBytes", r.MemoryBytes), number("diskBytes", r.DiskBytes))
}

var appFields = map[string]func(*App) *ast.Term{
	"tenant":        func(a *App) *ast.Term { return ast.StringTerm(a.Tenant) },
	"name":          func(a *App) *ast.Term { return ast.StringTerm(a.App) },
	"image":         func(a *App) *ast.Term { return ast.StringTerm(a.Image) },
	"labels":        func(a *App) *ast.Term { return object(a.Labels, text) },
	"priority":      func(a *App) *ast.Term { return ast.InternedTerm(a.Priority) },
	"resources":     func(a *App) *ast.Term { return resources(a.Resources) },
	"extended":      func(a *App) *ast.Term { return object(a.Extended, number) },
	"bandwidthBits": func(a *App) *ast.Term { return wideTerm(a.BandwidthBits) },
	"isps":          func(a *App) *ast.Term { return array(a.ISPs, ast.StringTerm) },
	"images": func(a *App) *ast.Term {
		return array(cmp.Or(a.whole, a.Template).Containers(), func(c schemas.TaskContainer) *ast.Term { return ast.StringTerm(c.Image) })
	},
	"limits": func(a *App) *ast.Term {
		most := kinds.AmountsOf(a.Template)
		return ast.ObjectTerm(number("cpuMillis", most[kinds.CPU]), number("memoryBytes", most[kinds.Memory]))
	},
	"host": func(a *App) *ast.Term {
		access := kinds.AccessOf(a.Template)
		return ast.ObjectTerm(field("paths", array(access.HostPaths, ast.StringTerm)), field("network", ast.InternedTerm(access.HostNetwork)),
			field("capabilities", array(access.Capabilities, ast.StringTerm)), field("privileged", ast.InternedTerm(access.Privileged)))
	},
	"registry": func(a *App) *ast.Term {
		named, err := reference.ParseNormalizedNamed(a.Image)
		if err != nil {
			return ast.StringTerm("")
		}
		return ast.StringTerm(reference.Domain(named))
	},
}

// nodeField is one part of input.node. Nodes are many, so key tells two values apart
// without building them. Given the name of a member, it may leave out the others.
type nodeField struct {
	term func(*Node) *ast.Term
	key  func(key []byte, n *Node, member string) []byte
}

func textField(get func(*Node) string) nodeField {
	return nodeField{
		term: func(n *Node) *ast.Term { return ast.StringTerm(get(n)) },
		key:  func(key []byte, n *Node, _ string) []byte { return append(key, get(n)...) },
	}
}

func resourcesField(get func(*Node) schemas.Resources) nodeField {
	return nodeField{
		term: func(n *Node) *ast.Term { return resources(get(n)) },
		key: func(key []byte, n *Node, member string) []byte {
			r := get(n)
			return members(key, member, named{"cpuMillis", r.CPUMillis}, named{"memoryBytes", r.MemoryBytes}, named{"diskBytes", r.DiskBytes})
		},
	}
}

// rareField has the term itself for a key, unless it is empty.
func rareField(size func(*Node) int, term func(*Node) *ast.Term) nodeField {
	return nodeField{term: term, key: func(key []byte, n *Node, _ string) []byte {
		if size(n) == 0 {
			return key
		}
		return append(key, term(n).String()...)
	}}
}

type named struct {
	name  string
	value int64
}

func members(key []byte, member string, all ...named) []byte {
	for _, m := range all {
		if member == "" || member == m.name {
			key = append(strconv.AppendInt(key, m.value, 32), ',')
		}
	}
	return key
}

var nodeFields = map[string]nodeField{
	"site":     textField(func(n *Node) string { return n.Site }),
	"name":     textField(func(n *Node) string { return n.Name }),
	"runtime":  textField(func(n *Node) string { return n.Runtime }),
	"capacity": resourcesField(func(n *Node) schemas.Resources { return n.Capacity }),
	"free":     resourcesField(func(n *Node) schemas.Resources { return n.Free }),
	"extended": rareField(func(n *Node) int { return len(n.Extended) }, func(n *Node) *ast.Term { return object(n.Extended, number) }),
	"taints": rareField(func(n *Node) int { return len(n.Taints) }, func(n *Node) *ast.Term {
		return array(n.Taints, func(t schemas.Taint) *ast.Term {
			return ast.ObjectTerm(text("key", t.Key), text("value", t.Value), text("effect", string(t.Effect)))
		})
	}),
	"tasks": {
		term: func(n *Node) *ast.Term { return ast.InternedTerm(n.Tasks) },
		key:  func(key []byte, n *Node, _ string) []byte { return strconv.AppendInt(key, int64(n.Tasks), 32) },
	},
	"labels": {
		term: func(n *Node) *ast.Term { return object(n.Labels, text) },
		key: func(key []byte, n *Node, member string) []byte {
			if member == "" {
				return append(key, object(n.Labels, text).String()...)
			}
			if value, ok := n.Labels[member]; ok {
				return append(append(key, '='), value...)
			}
			return key
		},
	},
	"load": {
		term: func(n *Node) *ast.Term {
			if n.Load == nil {
				return nil
			}
			return ast.ObjectTerm(number("cpuPercent", n.Load.CPUPercent), number("memoryPercent", n.Load.MemoryPercent),
				number("diskPercent", n.Load.DiskPercent), number("loadPercent", n.Load.LoadPercent))
		},
		key: func(key []byte, n *Node, member string) []byte {
			if n.Load == nil {
				return key
			}
			return members(key, member, named{"cpuPercent", int64(n.Load.CPUPercent)}, named{"memoryPercent", int64(n.Load.MemoryPercent)},
				named{"diskPercent", int64(n.Load.DiskPercent)}, named{"loadPercent", int64(n.Load.LoadPercent)})
		},
	},
	"lines": {
		term: func(n *Node) *ast.Term {
			return array(n.Lines, func(line Line) *ast.Term {
				items := [][2]*ast.Term{text("isp", line.ISP), number("bandwidthBits", line.BandwidthBits), number("reservedPercent", line.ReservedPercent)}
				if n.Load != nil {
					items = append(items, number("usedPercent", line.UsedPercent))
				}
				return ast.ObjectTerm(items...)
			})
		},
		key: func(key []byte, n *Node, _ string) []byte {
			key = strconv.AppendBool(key, n.Load != nil)
			for _, line := range n.Lines {
				key = members(append(append(key, line.ISP...), ','), "", named{value: line.BandwidthBits},
					named{value: int64(line.ReservedPercent)}, named{value: int64(line.UsedPercent)})
			}
			return key
		},
	},
}
