package nodenet

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

// digestField is where a rule's user data has the digest of its expressions. nft neither shows it nor copies it.
const digestField userdata.Type = 0x53

// ruleset is what a table should hold.
//
// Sets are constant, and named by their content. So the kernel lets nobody edit one that a rule
// uses, and no packet meets one while it is being changed, which before Linux 6.17 could miss.
type ruleset struct {
	// salt sets its sets' names apart from any that are not to be trusted.
	salt   string
	chains map[string]*chain
	sets   map[string]set
}

type chain struct {
	// hook is unset for a chain that is only jumped to.
	hook     *nftables.ChainHook
	kind     nftables.ChainType
	priority nftables.ChainPriority
	rules    []rule
}

type rule struct {
	expressions []byte
	// label tells it from any other rule, when it is read back.
	label []byte
}

// set has its elements packed, as a plan may have tens of thousands. In a map each key is followed by its value.
type set struct {
	key, value nftables.SetDatatype
	// intervals has its elements alternate between a first key and the one after the last.
	intervals bool
	elements  []byte
}

func digest(parts ...[]byte) string {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

func (r *ruleset) chain(name string) *chain {
	r.chains[name] = &chain{}
	return r.chains[name]
}

func (r *ruleset) hooked(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority nftables.ChainPriority) *chain {
	r.chains[name] = &chain{hook: hook, kind: kind, priority: priority}
	return r.chains[name]
}

// shared adds a chain under a name made of its rules, so that those who need the same have one.
func (r *ruleset) shared(prefix string, c *chain) string {
	name := prefix + digest(c.labels()...)
	r.chains[name] = c
	return name
}

func (c *chain) add(clauses ...clause) { c.note("", clauses...) }

// note adds a rule with a comment, which the machine's other nodes can read.
func (c *chain) note(comment string, clauses ...clause) {
	var added rule
	for _, e := range slices.Concat(clauses...) {
		added.expressions = append(added.expressions, encode(e)...)
	}
	added.label = userdata.AppendString(nil, digestField, digest(added.expressions))
	if comment != "" {
		added.label = userdata.AppendString(added.label, userdata.TypeComment, comment)
	}
	c.rules = append(c.rules, added)
}

func (c *chain) labels() [][]byte {
	labels := make([][]byte, len(c.rules))
	for i, r := range c.rules {
		labels[i] = r.label
	}
	return labels
}

func (c *chain) equal(labels [][]byte) bool { return slices.EqualFunc(c.labels(), labels, bytes.Equal) }

func (r *ruleset) set(prefix string, s set) string {
	name := prefix + "_" + digest([]byte(r.salt), s.elements)
	r.sets[name] = s
	return name
}

// run is the numbers from low to high, both included.
type run struct{ low, high uint32 }

func number(address netip.Addr) uint32 { return binary.BigEndian.Uint32(address.AsSlice()) }

func merged(runs []run) []run {
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.low, b.low) })
	var result []run
	for _, next := range runs {
		if last := len(result) - 1; last >= 0 && uint64(next.low) <= uint64(result[last].high)+1 {
			result[last].high = max(result[last].high, next.high)
		} else {
			result = append(result, next)
		}
	}
	return result
}

func (r *ruleset) intervals(prefix string, key nftables.SetDatatype, runs []run) string {
	s := set{key: key, intervals: true}
	put := func(value uint32) {
		var whole [4]byte
		binary.BigEndian.PutUint32(whole[:], value)
		s.elements = append(s.elements, whole[4-key.Bytes:]...)
	}
	for _, each := range merged(runs) {
		put(each.low)
		if each.high < math.MaxUint32>>(32-8*key.Bytes) {
			put(each.high + 1)
		}
	}
	return r.set(prefix, s)
}

func (r *ruleset) addresses(prefix string, addresses []netip.Addr) string {
	s := set{key: nftables.TypeIPAddr}
	for _, address := range slices.Compact(slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare)) {
		s.elements = append(s.elements, address.AsSlice()...)
	}
	return r.set(prefix, s)
}

func blockRuns(blocks ...[]netip.Prefix) []run {
	var runs []run
	for _, block := range slices.Concat(blocks...) {
		low := number(block.Masked().Addr())
		runs = append(runs, run{low, low | math.MaxUint32>>block.Bits()})
	}
	return merged(runs)
}

// peers matches the addresses in ranges.
func (r *ruleset) peers(f field, ranges []netpolicy.Range) clause {
	switch {
	case slices.Contains(ranges, netpolicy.Anyone):
		return nil
	case len(ranges) == 1:
		return f.between(ranges[0].First.AsSlice(), ranges[0].Last.AsSlice())
	}
	runs := make([]run, len(ranges))
	for i, each := range ranges {
		runs[i] = run{number(each.First), number(each.Last)}
	}
	return f.in(r.intervals("peers", nftables.TypeIPAddr, runs))
}

// ports returns a test of the destination port for each protocol that spans has.
func (r *ruleset) ports(spans []schemas.PortSpan) []clause {
	var tests []clause
	for _, protocol := range protocols {
		var runs []run
		for _, span := range spans {
			if span.Protocol == protocol {
				runs = append(runs, run{uint32(span.First), uint32(span.Last)})
			}
		}
		if runs = merged(runs); len(runs) == 1 {
			tests = append(tests, destinationPort.ports(protocol, int(runs[0].low), int(runs[0].high)))
		} else if len(runs) > 1 {
			tests = append(tests, slices.Concat(carries(protocol), destinationPort.in(r.intervals("ports", nftables.TypeInetService, runs))))
		}
	}
	return tests
}
