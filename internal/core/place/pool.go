package place

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// maxPooled bounds the members of all the pools that one pass keeps for later apps.
const maxPooled = 500_000

// pool is the nodes of one group, sorted for the apps of one shape: those that ask the
// same of a node but for its room, and whose topologies go by the same labels.
type pool struct {
	nodes   []*node
	members []member
	// cells has those with nodes, and refused the nodes that are in none.
	cells   []*cell
	refused map[refusal]*bucket
	byKey   map[cellKey]*cell
	// short counts the nodes that are refused for want of room.
	short int

	// job is the app that the pool is sorted for, as of the first synced of the pass's changes.
	job    *job
	synced int
}

// member is a node in a pool.
type member struct {
	// class is nil if a standing check refuses it.
	class   *class
	bucket  *bucket
	at      int
	verdict *policy.Verdict
}

// class is the nodes that share a site, the standing preferences, and every domain that is wider than a node.
type class struct {
	site int
	// wanted is the weight of the node affinity that they match, and discouraged their untolerated soft taints.
	wanted, discouraged int
	// plain is the cell of those for which nothing else is so.
	plain *cell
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

// cell is nodes that differ only in the policy's score.
type cell struct {
	cellKey
	// levels has the highest score first, and none that is empty.
	levels   []*bucket
	size, at int

	// These are as of the pool's last survey.
	refusal                      refusal
	liking, crowding, preference int
}

// sample stands for all of a cell's nodes.
func (c *cell) sample() *node { return c.levels[0].nodes[0] }

// bucket is the nodes of a cell with one score, or those that are refused for one reason.
type bucket struct {
	nodes   []*node
	cell    *cell
	total   int
	refusal refusal
}

// pool returns the group's nodes as they are now, sorted for the app.
func (j *job) pool(group workload.Group) *pool {
	j.begin()
	p := j.pools[group]
	if p == nil && group == (workload.Group{}) {
		shape := j.shape()
		if p = j.shared[shape]; p == nil || len(j.changed)-p.synced > len(p.nodes) {
			if (len(j.shared)+1)*len(j.nodes) > maxPooled {
				clear(j.shared)
			}
			p = j.newPool(j.nodes)
			j.shared[shape] = p
		}
	} else if p == nil {
		p = j.newPool(j.in(group))
	}
	if j.pools[group] = p; p.job != j {
		p.adopt(j)
	}
	for _, n := range j.changed[p.synced:] {
		p.review(n)
	}
	p.synced = len(j.changed)
	return p
}

// shape is all that a pool depends on, but for what adopt follows.
func (j *job) shape() string {
	t := j.template
	asked := schemas.Template{
		Extended: t.Extended, BandwidthBits: t.BandwidthBits, ISPs: t.ISPs, NodeSelector: t.NodeSelector,
		Affinity: schemas.Affinity{NodeAffinity: t.Affinity.NodeAffinity}, Tolerations: t.Tolerations,
	}
	if len(t.Command) > 0 {
		asked.Command = []string{"any"}
	}
	for _, port := range t.Ports {
		port.Name, port.ContainerPort = "", 0
		asked.Ports = append(asked.Ports, port)
	}
	shape, _ := json.Marshal(&asked) // strings and numbers always encode
	if j.topology != nil {
		for _, d := range j.topology.keys {
			shape = append(append(shape, d.key...), ' ')
		}
	}
	return string(shape) + "\n" + j.Policy.Class(&j.input)
}

func (j *job) newPool(nodes []*node) *pool {
	p := &pool{nodes: nodes, members: make([]member, len(nodes)), refused: map[refusal]*bucket{}, byKey: map[cellKey]*cell{}, job: j, synced: len(j.changed)}
	classes := map[string]*class{}
	var key []byte
	for i, n := range nodes {
		if r := j.firstOf(standingChecks, n); r.obstacle != fits {
			p.put(n, p.bucketFor(r))
			continue
		}
		c := class{site: n.site, discouraged: match.Discouraging(j.template.Tolerations, n.Taints)}
		for i := range j.template.Affinity.NodeAffinity.Preferred {
			if term := &j.template.Affinity.NodeAffinity.Preferred[i]; match.NodeTerm(&term.Preference, n.ID.Host, n.Labels) == nil {
				c.wanted += term.Weight
			}
		}
		key = appendNumbers(key[:0], c.site, c.wanted, c.discouraged)
		if j.topology != nil {
			for _, d := range j.topology.keys {
				domain := int(d.of[n.index])
				if d.fine {
					domain = min(domain, 0)
				}
				key = appendNumbers(key, domain)
			}
		}
		if p.members[i].class = classes[string(key)]; p.members[i].class == nil {
			p.members[i].class = new(c)
			classes[string(key)] = p.members[i].class
		}
		p.review(n)
	}
	return p
}

func appendNumbers(key []byte, numbers ...int) []byte {
	for _, n := range numbers {
		key = binary.AppendVarint(key, int64(n))
	}
	return key
}

// adopt sorts a pool for another app of its shape, by moving only the nodes that the two see differently.
func (p *pool) adopt(j *job) {
	before := p.job
	p.job = j
	for _, marked := range [][]*node{before.marked, j.marked} {
		for _, n := range marked {
			p.review(n)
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
			p.review(n)
		}
	}
}

func (p *pool) member(n *node) *member {
	if len(p.nodes) == 0 || n.index < p.nodes[0].index || n.index-p.nodes[0].index >= len(p.members) {
		return nil
	}
	return &p.members[n.index-p.nodes[0].index]
}

// review moves a node to where it belongs now.
func (p *pool) review(n *node) {
	m, j := p.member(n), p.job
	if m == nil || m.class == nil {
		return
	}
	var r refusal
	if m.verdict, r = j.judge(n); r.obstacle != fits {
		if m.bucket == nil || m.bucket.refusal != r {
			p.take(m)
			p.put(n, p.bucketFor(r))
		}
		return
	}
	key := cellKey{class: m.class, replicas: n.replicas, counts: j.topology.countsOn(n)}
	if n.failed || n.faulty {
		key.resort = failing
	} else if m.verdict.Overload != "" {
		key.resort = overloaded
	}
	if b := m.bucket; b == nil || b.cell == nil || b.cell.cellKey != key || b.total != m.verdict.Total {
		p.take(m)
		p.put(n, p.level(key, m.verdict.Total))
	}
}

func (t *topology) countsOn(n *node) string {
	if t == nil {
		return ""
	}
	var key []byte
	for i, fine := range t.fine {
		if count, _ := fine.at(n); count != 0 {
			key = appendNumbers(key, i, int(count))
		}
	}
	return string(key)
}

func (p *pool) bucketFor(r refusal) *bucket {
	if p.refused[r] == nil {
		p.refused[r] = &bucket{refusal: r}
	}
	return p.refused[r]
}

func (p *pool) level(key cellKey, total int) *bucket {
	plain := key == cellKey{class: key.class}
	c := key.plain
	if !plain {
		c = p.byKey[key]
	}
	if c == nil {
		if c = (&cell{cellKey: key}); plain {
			key.plain = c
		} else {
			p.byKey[key] = c
		}
	}
	at, found := slices.BinarySearchFunc(c.levels, total, func(b *bucket, total int) int { return cmp.Compare(total, b.total) })
	if !found {
		c.levels = slices.Insert(c.levels, at, &bucket{cell: c, total: total})
	}
	return c.levels[at]
}

func (p *pool) put(n *node, b *bucket) {
	m := p.member(n)
	m.bucket, m.at, b.nodes = b, len(b.nodes), append(b.nodes, n)
	if c := b.cell; c != nil {
		if c.size++; c.size == 1 {
			c.at, p.cells = len(p.cells), append(p.cells, c)
		}
	} else if b.refusal.forRoom() {
		p.short++
	}
}

func (p *pool) take(m *member) {
	b := m.bucket
	if b == nil {
		return
	}
	last := b.nodes[len(b.nodes)-1]
	b.nodes[m.at], p.member(last).at = last, m.at
	b.nodes = b.nodes[:len(b.nodes)-1]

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
		moved := p.cells[len(p.cells)-1]
		p.cells[c.at], moved.at = moved, c.at
		p.cells = p.cells[:len(p.cells)-1]
		delete(p.byKey, c.cellKey)
	}
}
