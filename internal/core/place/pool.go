package place

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// maxPooled bounds the members of all the pools that are kept for later apps.
const maxPooled = 500_000

// pool is the nodes of one group, sorted for the apps of one shape: those that ask the
// same of a node but for its room, and whose topologies go by the same labels.
// All of it is kept in order, so that a draw does not depend on how it came to be.
type pool struct {
	nodes   []*node
	members []member
	// cells has those with nodes, and refused the nodes that are in none.
	cells   []*cell
	refused map[refusal]*bucket
	classes map[string]*class
	// short counts the nodes that are refused for want of room.
	short int

	// job is the app that the pool is sorted for, as of the first synced of the placer's
	// changes. Between jobs, marked has the nodes that the last one saw in its own way.
	job    *job
	marked []*node
	synced int
}

// member is a node in a pool.
type member struct {
	// class is nil if a standing check refuses it.
	class   *class
	bucket  *bucket
	verdict *policy.Verdict
}

// class is the nodes that share a site, the standing preferences, and every domain that is wider than a node.
type class struct {
	key  string
	site int
	// wanted is the weight of the node affinity that they match, and discouraged their untolerated soft taints.
	wanted, discouraged int
	// fleeting is set if they have a taint that would evict the task in time.
	fleeting bool
}

// resort ranks nodes. One is taken only if none of a lower rank fits.
type resort uint8

const (
	usual resort = iota
	overloaded
	failing
)

type cellKey struct {
	*class
	resort   resort
	replicas int
	// counts has those of the tallies by node, unless all are 0.
	counts string
}

func (k cellKey) compare(other cellKey) int {
	if k.class != other.class {
		return strings.Compare(k.key, other.key)
	}
	return cmp.Or(cmp.Compare(k.resort, other.resort), k.replicas-other.replicas, strings.Compare(k.counts, other.counts))
}

// cell is nodes that differ only in the policy's score.
type cell struct {
	cellKey
	// levels has the highest score first, and none that is empty.
	levels []*bucket
	size   int

	// These are as of the pool's last survey.
	refusal                      refusal
	liking, crowding, preference int
}

// sample is the index of a node that stands for all of a cell's.
func (c *cell) sample() int { return int(c.levels[0].nodes[0]) }

// bucket is the nodes of a cell with one score, or those that are refused for one reason.
type bucket struct {
	// nodes are indexes.
	nodes   []int32
	cell    *cell
	total   int
	refusal refusal
}

// pool returns the group's nodes as they are now, sorted for the app.
func (j *job) pool(group workload.Group) *pool {
	j.begin()
	j.bound = j.app.Spec.EveryNode || group.Host != ""
	p := j.pools[group]
	if p == nil && group == (workload.Group{}) {
		shape := j.shape()
		if p = j.shared[shape]; p == nil {
			if (len(j.shared)+1)*len(j.nodes) > maxPooled {
				clear(j.shared)
			}
			p = j.newPool(j.nodes)
			j.shared[shape] = p
		}
	} else if p == nil {
		p = j.newPool(j.in(group))
	}
	adopted := p.job != j
	j.pools[group], p.job = p, j
	for _, n := range j.changed[p.synced:] {
		p.admit(n)
	}
	if p.synced = len(j.changed); adopted {
		p.adopt(j)
	}
	return p
}

// shape is all that a pool depends on, but for what adopt follows.
func (j *job) shape() string {
	t := j.template
	asked := schemas.Template{
		Extended: t.Extended, BandwidthBits: t.BandwidthBits, ISPs: t.ISPs, NodeSelector: t.NodeSelector,
		Affinity: schemas.Affinity{NodeAffinity: t.Affinity.NodeAffinity}, Tolerations: t.Tolerations, HostNetwork: t.HostNetwork,
	}
	if len(t.Command) > 0 {
		asked.Command = []string{"any"}
	}
	for _, port := range t.Ports {
		port.Name, port.ContainerPort, port.Private = "", 0, false
		asked.Ports = append(asked.Ports, port)
	}
	shape, _ := json.Marshal(&asked) // strings and numbers always encode
	shape = fmt.Append(shape, j.needs, j.bound, j.guarded)
	if j.topology != nil {
		for _, d := range j.topology.keys {
			shape = append(append(shape, d.key...), ' ')
		}
	}
	return string(shape) + "\n" + j.Policy.Class(&j.input)
}

func (j *job) newPool(nodes []*node) *pool {
	p := &pool{nodes: nodes, members: make([]member, len(nodes)), refused: map[refusal]*bucket{}, classes: map[string]*class{}, job: j, synced: len(j.changed)}
	for _, n := range nodes {
		p.admit(n)
	}
	return p
}

// admit finds a node's class, if it has one, and puts it where it belongs.
func (p *pool) admit(n *node) {
	m, j := p.member(n), p.job
	if m == nil {
		return
	}
	if r := j.firstOf(standingChecks, n); r.obstacle != fits {
		m.class = nil
		p.refuse(n, r)
		return
	}
	c := class{site: n.site, discouraged: match.Discouraging(j.template.Tolerations, n.Taints)}
	for i := range j.template.Affinity.NodeAffinity.Preferred {
		if term := &j.template.Affinity.NodeAffinity.Preferred[i]; match.NodeTerm(&term.Preference, n.ID.Host, n.Labels) == nil {
			c.wanted += term.Weight
		}
	}
	var space [64]byte
	key := appendNumbers(space[:0], c.site, c.wanted, c.discouraged)
	if j.topology != nil {
		for _, d := range j.topology.keys {
			domain := int(d.of[n.index])
			if d.fine {
				domain = min(domain, 0)
			}
			key = appendNumbers(key, domain)
		}
	}
	if taint, _ := match.Evicting(j.template.Tolerations, n.Taints, j.Now); taint != nil {
		c.fleeting, key = true, append(key, 1)
	}
	if m.class == nil || m.class.key != string(key) {
		if m.class = p.classes[string(key)]; m.class == nil {
			c.key = string(key)
			m.class = new(c)
			p.classes[c.key] = m.class
		}
	}
	p.review(n)
}

func appendNumbers(key []byte, numbers ...int) []byte {
	for _, n := range numbers {
		key = binary.AppendVarint(key, int64(n))
	}
	return key
}

// adopt sorts a pool for another app of its shape, by moving only the nodes that the two see differently.
func (p *pool) adopt(j *job) {
	for _, marked := range [][]*node{p.marked, j.marked} {
		for _, n := range marked {
			if p.member(n).bucket.cell != nil {
				p.file(n)
			}
		}
	}
	if p.short == 0 && j.tightest.holds(j.need) {
		return
	}
	for i, n := range p.nodes {
		m := &p.members[i]
		var was obstacle
		if m.bucket.refusal.forRoom() {
			was = m.bucket.refusal.obstacle
		}
		if m.class != nil && j.room(n).obstacle != was {
			p.admit(n)
		}
	}
}

func (p *pool) member(n *node) *member {
	if len(p.nodes) == 0 || n.index < p.nodes[0].index || n.index-p.nodes[0].index >= len(p.members) {
		return nil
	}
	return &p.members[n.index-p.nodes[0].index]
}

// review moves a node of some class to where its own tasks and the policy put it.
func (p *pool) review(n *node) {
	m, j := p.member(n), p.job
	var r refusal
	if m.verdict, r = j.judge(n); r.obstacle != fits {
		p.refuse(n, r)
		return
	}
	p.file(n)
}

// file puts a node that has passed its checks in its cell.
func (p *pool) file(n *node) {
	m, j := p.member(n), p.job
	key := cellKey{class: m.class, replicas: n.replicas, counts: j.topology.countsOn(n)}
	if n.failed || n.suspect != "" || m.class.fleeting {
		key.resort = failing
	} else if m.verdict.Overload != "" {
		key.resort = overloaded
	}
	if b := m.bucket; b == nil || b.cell == nil || b.cell.cellKey != key || b.total != m.verdict.Total {
		p.take(n)
		p.put(n, p.level(key, m.verdict.Total))
	}
}

func (t *topology) countsOn(n *node) string {
	if t == nil {
		return ""
	}
	var key []byte
	for i, fine := range t.fine {
		if count, _ := fine.at(n.index); count != 0 {
			key = appendNumbers(key, i, int(count))
		}
	}
	return string(key)
}

func (p *pool) refuse(n *node, r refusal) {
	if b := p.member(n).bucket; b != nil && b.refusal == r {
		return
	}
	if p.take(n); p.refused[r] == nil {
		p.refused[r] = &bucket{refusal: r}
	}
	p.put(n, p.refused[r])
}

func (p *pool) findCell(key cellKey) (int, bool) {
	return slices.BinarySearchFunc(p.cells, key, func(c *cell, key cellKey) int { return c.compare(key) })
}

// level returns a bucket that a node must then be put in.
func (p *pool) level(key cellKey, total int) *bucket {
	at, found := p.findCell(key)
	if !found {
		p.cells = slices.Insert(p.cells, at, &cell{cellKey: key})
	}
	c := p.cells[at]
	if at, found = slices.BinarySearchFunc(c.levels, total, func(b *bucket, total int) int { return cmp.Compare(total, b.total) }); !found {
		c.levels = slices.Insert(c.levels, at, &bucket{cell: c, total: total})
	}
	return c.levels[at]
}

func (p *pool) put(n *node, b *bucket) {
	at, _ := slices.BinarySearch(b.nodes, int32(n.index))
	p.member(n).bucket, b.nodes = b, slices.Insert(b.nodes, at, int32(n.index))
	if b.cell != nil {
		b.cell.size++
	} else if b.refusal.forRoom() {
		p.short++
	}
}

func (p *pool) take(n *node) {
	b := p.member(n).bucket
	if b == nil {
		return
	}
	at, _ := slices.BinarySearch(b.nodes, int32(n.index))
	b.nodes = slices.Delete(b.nodes, at, at+1)

	c := b.cell
	if c == nil {
		if b.refusal.forRoom() {
			p.short--
		}
		if len(b.nodes) == 0 {
			delete(p.refused, b.refusal)
		}
		return
	}
	if len(b.nodes) == 0 {
		at := slices.Index(c.levels, b)
		c.levels = slices.Delete(c.levels, at, at+1)
	}
	if c.size--; c.size == 0 {
		at, _ := p.findCell(c.cellKey)
		p.cells = slices.Delete(p.cells, at, at+1)
	}
}
