package routing

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"sort"

	"github.com/skerry-edge/skerry/schemas"
)

// point is an address as a number. One of IPv4 has the highest 32 bits.
type point struct{ hi, lo uint64 }

func pointOf(address netip.Addr) point {
	b := address.As16()
	if address.Is4() {
		return point{hi: uint64(binary.BigEndian.Uint32(b[12:])) << 32}
	}
	return point{binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])}
}

func (p point) compare(q point) int { return cmp.Or(cmp.Compare(p.hi, q.hi), cmp.Compare(p.lo, q.lo)) }

// shared counts the leading bits that two points have in common.
func (p point) shared(q point) int {
	if p.hi != q.hi {
		return bits.LeadingZeros64(p.hi ^ q.hi)
	}
	return 64 + bits.LeadingZeros64(p.lo^q.lo)
}

func (p point) previous() point {
	lo, borrow := bits.Sub64(p.lo, 1, 0)
	return point{p.hi - borrow, lo}
}

const noEntry = -1

// stretch is the addresses from one to the next stretch's, which all have the same longest range.
type stretch struct {
	from point
	// entry is the range's index in Fleet.Clients, and bits its length.
	entry int32
	bits  uint8
}

// beyond is the first address after a range that begins at from. There is none after the last.
func (s stretch) beyond() (_ point, exists bool) {
	lo, carry := bits.Add64(s.from.lo|math.MaxUint64>>max(int(s.bits)-64, 0), 1, 0)
	hi, carry := bits.Add64(s.from.hi|math.MaxUint64>>s.bits, 0, carry)
	return point{hi, lo}, carry == 0
}

// clientRanges has each family's addresses cut into stretches, in order. Unlike a tree of
// prefixes, that shows how far the nearest other range is, and holds no pointers.
type clientRanges struct{ v4, v6 []stretch }

func newClientRanges(clients []schemas.ClientRange) *clientRanges {
	var v4, v6 []stretch
	for i := range clients {
		for _, text := range clients[i].CIDRs {
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				continue
			}
			if s := (stretch{pointOf(prefix.Masked().Addr()), int32(i), uint8(prefix.Bits())}); prefix.Addr().Is4() {
				v4 = append(v4, s)
			} else {
				v6 = append(v6, s)
			}
		}
	}
	return &clientRanges{flatten(v4), flatten(v6)}
}

// flatten cuts ranges, which may lie within each other, into stretches. Of equal ones, that of the first entry counts.
func flatten(ranges []stretch) []stretch {
	slices.SortFunc(ranges, func(a, b stretch) int {
		return cmp.Or(a.from.compare(b.from), cmp.Compare(a.bits, b.bits), cmp.Compare(a.entry, b.entry))
	})
	ranges = slices.CompactFunc(ranges, func(a, b stretch) bool { return a.from == b.from && a.bits == b.bits })
	flat, open := []stretch{{entry: noEntry}}, []stretch{{entry: noEntry}}
	begin := func(at point) {
		if flat[len(flat)-1].from == at {
			flat = flat[:len(flat)-1]
		}
		innermost := open[len(open)-1]
		flat = append(flat, stretch{at, innermost.entry, innermost.bits})
	}
	closeUpTo := func(limit point) {
		for {
			end, ends := open[len(open)-1].beyond()
			if !ends || end.compare(limit) > 0 {
				return
			}
			open = open[:len(open)-1]
			begin(end)
		}
	}
	for _, r := range ranges {
		closeUpTo(r.from)
		open = append(open, r)
		begin(r.from)
	}
	closeUpTo(point{math.MaxUint64, math.MaxUint64})
	return slices.Clone(slices.CompactFunc(flat, func(a, b stretch) bool { return a.entry == b.entry && a.bits == b.bits }))
}

// find returns a client's stretch, and the length of the widest prefix around the client that lies within it.
func (r *clientRanges) find(client netip.Addr) (_ stretch, scope int) {
	own, other := r.v6, r.v4
	if client.Is4() {
		own, other = other, own
	}
	at := pointOf(client)
	i := sort.Search(len(own), func(i int) bool { return own[i].from.compare(at) > 0 }) - 1
	if i > 0 {
		scope = at.shared(own[i].from.previous()) + 1
	}
	if i+1 < len(own) {
		scope = max(scope, at.shared(own[i+1].from)+1)
	}
	// Some resolvers keep an answer with a scope of 0 for the clients of both families.
	if len(other) > 1 || other[0].entry != own[i].entry {
		scope = max(scope, 1)
	}
	return own[i], scope
}
