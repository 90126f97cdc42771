package state

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"maps"
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// BlockSize counts the addresses of a block, of which the first and the last go unused.
const BlockSize = 1 << (32 - schemas.BlockBits)

// BlockID is the first address of a block, as a number.
type BlockID uint32

// BlockOf returns the block of an IPv4 address, and the address's place in it.
func BlockOf(address netip.Addr) (BlockID, int) {
	bytes := address.As4()
	number := binary.BigEndian.Uint32(bytes[:])
	return BlockID(number &^ (BlockSize - 1)), int(number % BlockSize)
}

// Address is the one at a place in the block.
func (b BlockID) Address(place int) netip.Addr {
	var bytes [4]byte
	binary.BigEndian.PutUint32(bytes[:], uint32(b)+uint32(place))
	return netip.AddrFrom4(bytes)
}

// Prefix is the whole block.
func (b BlockID) Prefix() netip.Prefix { return netip.PrefixFrom(b.Address(0), schemas.BlockBits) }

// Within reports whether the block lies in any of some pools.
func (b BlockID) Within(pools []netip.Prefix) bool {
	return slices.ContainsFunc(pools, b.Prefix().Overlaps)
}

// Block is addresses that belong to one node. It stays the node's until that leaves the fleet, or it is empty and in no pool.
type Block struct {
	ID BlockID `json:"id"`
	// Held has a bit for each address that a task has.
	Held uint64 `json:"held,omitzero"`
	// Freed has the record in which each address was last given up, as far as any has been. It is replaced, never changed.
	Freed []uint64 `json:"freed,omitzero"`
}

// InUse reports whether any task has one of its addresses.
func (b Block) InUse() bool { return b.Held != 0 }

// FreedAt is 0 for an address that has never been given up.
func (b Block) FreedAt(place int) uint64 {
	if place < len(b.Freed) {
		return b.Freed[place]
	}
	return 0
}

// Retired is a block that a site's nodes may still take for one of theirs, until they know of the record Seq.
type Retired struct {
	Site string `json:"site"`
	Seq  uint64 `json:"seq"`
}

// Pool is an AddressPool.
type Pool struct {
	Prefix netip.Prefix
	Sites  []string
}

var defaultPools = []netip.Prefix{netip.MustParsePrefix("10.88.0.0/13"), netip.MustParsePrefix("10.80.0.0/13")}

// FirstBlock counts the blocks of a pool that come before the first to be used. Each log begins the default pool at a place of
// its own, so that two fleets on one machine hardly ever meet. A restored one does so in any pool, to miss what the last had given.
func (s *State) FirstBlock(pool netip.Prefix) int {
	if pool != defaultPools[0] && len(s.Fleet.Former) == 0 {
		return 0
	}
	return int(crc32.ChecksumIEEE([]byte(s.Fleet.Log)) % (1 << (schemas.BlockBits - pool.Bits())))
}

// PoolsOf has, in the order of their use, the pools that name a site or else those that name none.
func (s *State) PoolsOf(site string) (pools []netip.Prefix, own bool) {
	var common []netip.Prefix
	for _, name := range slices.Sorted(maps.Keys(s.Pools)) {
		if pool := s.Pools[name]; len(pool.Sites) == 0 {
			common = append(common, pool.Prefix)
		} else if slices.Contains(pool.Sites, site) {
			pools = append(pools, pool.Prefix)
		}
	}
	switch {
	case len(pools) > 0:
		return pools, true
	case len(common) > 0:
		return common, false
	}
	return defaultPools, false
}

// NetworkMode is how the node connects its tasks.
func (n *Node) NetworkMode() schemas.NetworkMode {
	if n.Resource == nil || n.Resource.Network == nil {
		return schemas.NetworkShared
	}
	return n.Resource.Network.Mode
}

// GivesAddresses reports whether the node's tasks get addresses of their own, unless they use its network.
func (n *Node) GivesAddresses() bool {
	mode := n.NetworkMode()
	return mode == schemas.NetworkRouted || mode == schemas.NetworkSimulated
}

// Address is the task's own, if it has one.
func (t *Task) Address() netip.Addr {
	if t.Placement.Address == "" {
		return netip.Addr{}
	}
	address, _ := netip.ParseAddr(t.Placement.Address) // its placement was void otherwise
	return address
}

// Hold returns a node's blocks with one more address held. It leaves those that it is given as they are.
func Hold(blocks []Block, address netip.Addr) []Block {
	id, place := BlockOf(address)
	at := slices.IndexFunc(blocks, func(b Block) bool { return b.ID == id })
	if at < 0 {
		return slices.Concat(blocks, []Block{{ID: id, Held: 1 << place}})
	}
	blocks = slices.Clone(blocks)
	blocks[at].Held |= 1 << place
	return blocks
}

// find looks for an address among the node's blocks.
func (n *Node) find(text string) (id BlockID, own, held, valid bool) {
	if text == "" {
		return 0, false, false, false
	}
	address, err := netip.ParseAddr(text)
	if err != nil || !address.Is4() {
		return 0, false, false, false
	}
	id, place := BlockOf(address)
	at := slices.IndexFunc(n.Blocks, func(b Block) bool { return b.ID == id })
	return id, at >= 0, at >= 0 && n.Blocks[at].Held&(1<<place) != 0, true
}

// holds reports whether the node has a placement's address in use, if it has one.
func (n *Node) holds(address string) bool {
	_, _, held, _ := n.find(address)
	return held || address == ""
}

// mayHold reports whether a placement's address, if it has one, is free and no other node's.
func (s *State) mayHold(node *Node, address string) bool {
	id, own, held, valid := node.find(address)
	return address == "" || valid && !held && (own || !s.Owned[id])
}

func (s *State) holdAddress(task *Task) {
	if address := task.Address(); address.IsValid() {
		id, _ := BlockOf(address)
		task.Node.Blocks, s.Owned[id] = Hold(task.Node.Blocks, address), true
		delete(s.Retired, id)
	}
}

func (s *State) freeAddress(task *Task) {
	address, node := task.Address(), task.Node
	if !address.IsValid() {
		return
	}
	id, place := BlockOf(address)
	node.Blocks = slices.Clone(node.Blocks)
	block := &node.Blocks[slices.IndexFunc(node.Blocks, func(b Block) bool { return b.ID == id })]
	freed := make([]uint64, max(len(block.Freed), place+1))
	copy(freed, block.Freed)
	freed[place] = s.Seq
	if block.Held, block.Freed = block.Held&^(1<<place), freed; block.Held == 0 {
		s.retireBlocks(node)
	}
}

// doubtAddresses follows a change of log. Records that are lost may have given any address, so all that are free wait to be confirmed.
func (s *State) doubtAddresses() {
	freed := slices.Repeat([]uint64{s.Seq}, BlockSize)
	for _, node := range s.Nodes {
		node.Blocks = slices.Clone(node.Blocks)
		for i := range node.Blocks {
			node.Blocks[i].Freed = freed
		}
		s.touch(node)
	}
	for id, retired := range s.Retired {
		s.Retired[id] = Retired{retired.Site, s.Seq}
	}
	for site := range s.Networks {
		s.Networks[site] = s.Seq
	}
	s.Readdressed = s.Seq
}

// retireBlocks takes from a node the empty blocks that it is to use no more.
func (s *State) retireBlocks(node *Node) {
	if len(node.Blocks) == 0 {
		return
	}
	pools, _ := s.PoolsOf(node.ID.Site)
	node.Blocks = slices.DeleteFunc(slices.Clone(node.Blocks), func(b Block) bool {
		if b.Held != 0 || !node.Removed && b.ID.Within(pools) {
			return false
		}
		delete(s.Owned, b.ID)
		s.Retired[b.ID], s.Networks[node.ID.Site], s.Readdressed = Retired{node.ID.Site, s.Seq}, s.Seq, s.Seq
		s.touch(node)
		return true
	})
}

// setPool takes nil for a pool that is deleted.
func (s *State) setPool(name string, m *schemas.Manifest) {
	if delete(s.Pools, name); m != nil {
		var spec schemas.AddressPoolSpec
		_ = json.Unmarshal(m.Spec, &spec) // it was admitted
		prefix, _ := netip.ParsePrefix(spec.CIDR)
		s.Pools[name] = Pool{prefix, spec.Sites}
	}
}

func (s *State) applyPool(change *ObjectChange) {
	s.setPool(change.Key.Name, change.Manifest)
	s.Readdressed = s.Seq
	for _, node := range s.Nodes {
		s.retireBlocks(node)
	}
}
