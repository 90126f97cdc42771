package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// assignmentBytes and portBytes bound what a task adds to a command, beside its template.
const (
	assignmentBytes = 192
	portBytes       = 6
)

// Usage is what a node's tasks hold of it.
type Usage struct {
	Tasks     int
	Resources schemas.Resources
	Extended  map[string]int64
	// Bandwidth is by ISP; the empty name stands for the node's first line.
	Bandwidth map[string]int64
	// Ports is ordered by first port.
	Ports []schemas.PortSpan
	// CommandBytes bounds the size of the tasks in the node's command.
	CommandBytes int

	// templates is ordered by hash. Most nodes have few, for which a map would be large.
	templates []templateUse
}

type templateUse struct {
	hash  string
	tasks int
}

func (u *Usage) findTemplate(revision *Revision) (int, bool) {
	return slices.BinarySearchFunc(u.templates, revision.Hash, func(t templateUse, hash string) int { return strings.Compare(t.hash, hash) })
}

func (u *Usage) countTemplate(revision *Revision, change int) {
	at, found := u.findTemplate(revision)
	if !found {
		u.templates = slices.Insert(u.templates, at, templateUse{hash: revision.Hash})
	}
	if u.templates[at].tasks += change; u.templates[at].tasks == 0 {
		u.templates = slices.Delete(u.templates, at, at+1)
	}
}

var firstLine = []string{""}

// LinesOf names the lines that a template uses, as Node.Line takes them.
func LinesOf(template *schemas.Template) []string {
	if len(template.ISPs) == 0 {
		return firstLine
	}
	return template.ISPs
}

// CommandCost is what one more task of a revision would add to CommandBytes.
func (u *Usage) CommandCost(revision *Revision) int {
	cost := assignmentBytes + portBytes*len(revision.Template.Ports)
	if _, found := u.findTemplate(revision); !found {
		cost += revision.Bytes + len(revision.Hash) + len(`"":,`)
	}
	return cost
}

// Add counts one task.
func (u *Usage) Add(revision *Revision, hostPorts []int) {
	template := &revision.Template
	u.Tasks++
	u.Resources = u.Resources.Plus(template.Resources)
	u.CommandBytes += u.CommandCost(revision)
	u.countTemplate(revision, 1)
	u.AddBandwidth(template, 1)
	for name, amount := range template.Extended {
		addTo(&u.Extended, name, amount)
	}
	for i, port := range template.Ports {
		span := port.Span(hostPorts[i])
		at, _ := slices.BinarySearchFunc(u.Ports, span, schemas.PortSpan.Compare)
		u.Ports = slices.Insert(u.Ports, at, span)
	}
}

// Remove undoes Add.
func (u *Usage) Remove(revision *Revision, hostPorts []int) {
	template := &revision.Template
	u.Tasks--
	u.Resources = u.Resources.Minus(template.Resources)
	u.countTemplate(revision, -1)
	u.CommandBytes -= u.CommandCost(revision)
	u.AddBandwidth(template, -1)
	for name, amount := range template.Extended {
		addTo(&u.Extended, name, -amount)
	}
	for i, port := range template.Ports {
		if at := slices.Index(u.Ports, port.Span(hostPorts[i])); at >= 0 {
			u.Ports = slices.Delete(u.Ports, at, at+1)
		}
	}
}

// AddBandwidth counts the bandwidth of a number of tasks, on each line that they use.
func (u *Usage) AddBandwidth(template *schemas.Template, tasks int64) {
	for _, isp := range LinesOf(template) {
		addTo(&u.Bandwidth, isp, tasks*template.BandwidthBits)
	}
}

// Clone returns a copy that can be changed freely.
func (u *Usage) Clone() *Usage {
	clone := *u
	clone.Bandwidth, clone.templates, clone.Ports = maps.Clone(u.Bandwidth), slices.Clone(u.templates), slices.Clone(u.Ports)
	clone.Extended = maps.Clone(u.Extended)
	return &clone
}

// addTo keeps a map of sums that holds no zeros.
func addTo(sums *map[string]int64, key string, n int64) {
	if n == 0 {
		return
	}
	sum := (*sums)[key] + n
	if sum == 0 {
		delete(*sums, key)
		return
	}
	if *sums == nil {
		*sums = map[string]int64{}
	}
	(*sums)[key] = sum
}
