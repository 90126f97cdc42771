package nodenet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	// A transaction is one message to the kernel, and its answers wait until it is over. These are limits, not allocations.
	socketBytes = 256 << 20
	// elementsAtOnce fit into the 64 KiB of one attribute.
	elementsAtOnce = 1000
	kernelPatience = 30 * time.Second
	readAttempts   = 20
)

// table is one owner's table in the kernel. It is not safe for concurrent use.
type table struct {
	nftables.Table
	// The connection is kept, as closing one after a change takes many milliseconds.
	nft    *nftables.Conn
	socket *netlink.Conn
}

// contents is what the kernel has.
type contents struct {
	generation uint32
	// found is set if the table is there, and altered if it is dormant or a chain of it drops by default.
	found, altered bool
	// chains has the labels of each chain's rules.
	chains map[string][][]byte
	sets   map[string]bool
	// neighbours says that the machine has other owners' tables, and notes has the comments in those.
	neighbours bool
	notes      []string
}

func newTable(o owner) *table {
	return &table{Table: nftables.Table{Name: o.table(), Family: nftables.TableFamilyINet}}
}

// use runs do with a connection, and drops one that may have answers left unread.
func (t *table) use(do func() error) (err error) {
	if t.nft == nil {
		t.nft, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(socket *netlink.Conn) error {
			t.socket = socket
			return errors.Join(socket.SetReadBuffer(socketBytes), socket.SetWriteBuffer(socketBytes))
		}))
		if err != nil {
			return err
		}
	}
	if err = t.socket.SetDeadline(time.Now().Add(kernelPatience)); err == nil {
		err = do()
	}
	if err != nil {
		t.close()
	}
	return err
}

func (t *table) close() {
	if t.nft != nil {
		_ = t.nft.CloseLasting()
		t.nft = nil
	}
}

// object is the attributes of a table, a chain, a rule or a set.
type object map[uint16][]byte

func (o object) text(attribute uint16) string { return string(bytes.TrimRight(o[attribute], "\x00")) }

func (o object) number(attribute uint16, otherwise uint32) uint32 {
	if len(o[attribute]) != 4 {
		return otherwise
	}
	return binary.BigEndian.Uint32(o[attribute])
}

// list asks for objects, without decoding the expressions of rules that anybody may have written.
// All kinds have the name of their table as their first attribute.
func (t *table) list(request int, flags netlink.HeaderFlags, table string, each func(object)) error {
	data := []byte{unix.NFPROTO_INET, unix.NFNETLINK_V0, 0, 0}
	if table != "" {
		filter, err := netlink.MarshalAttributes([]netlink.Attribute{{Type: unix.NFTA_TABLE_NAME, Data: []byte(table + "\x00")}})
		if err != nil {
			return err
		}
		data = append(data, filter...)
	}
	answers, err := t.socket.Execute(netlink.Message{
		Header: netlink.Header{Type: netlink.HeaderType(unix.NFNL_SUBSYS_NFTABLES<<8 | request), Flags: netlink.Request | flags}, Data: data,
	})
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	for _, answer := range answers {
		attributes, err := netlink.UnmarshalAttributes(answer.Data[4:])
		if err != nil {
			return err
		}
		found := object{}
		for _, attribute := range attributes {
			found[attribute.Type] = attribute.Data
		}
		if table == "" || found.text(unix.NFTA_TABLE_NAME) == table {
			each(found)
		}
	}
	return err
}

// generation changes with every change to any table.
func (t *table) generation() (generation uint32, err error) {
	err = t.use(func() error {
		return t.list(unix.NFT_MSG_GETGEN, 0, "", func(o object) { generation = o.number(unix.NFTA_GEN_ID, 0) })
	})
	return generation, err
}

// read returns what the kernel had at one moment. Only with notes does it look into other owners' tables.
func (t *table) read(notes bool) (contents, error) {
	for range readAttempts {
		before, err := t.generation()
		c := contents{generation: before, chains: map[string][][]byte{}, sets: map[string]bool{}}
		if err == nil {
			err = t.use(func() error { return t.fill(&c, notes) })
		}
		var after uint32
		if err == nil {
			after, err = t.generation()
		}
		if err != nil {
			return c, fmt.Errorf("read nftables: %w", err)
		}
		if after == before {
			return c, nil
		}
	}
	return contents{}, errors.New("read nftables: another program keeps changing it")
}

func (t *table) fill(c *contents, notes bool) error {
	var others []string
	err := t.list(unix.NFT_MSG_GETTABLE, netlink.Dump, "", func(o object) {
		if name := o.text(unix.NFTA_TABLE_NAME); name == t.Name {
			c.found, c.altered = true, o.number(unix.NFTA_TABLE_FLAGS, 0) != 0
		} else if strings.HasPrefix(name, tablePrefix) {
			c.neighbours, others = true, append(others, name)
		}
	})
	for i := 0; notes && i < len(others) && err == nil; i++ {
		err = t.list(unix.NFT_MSG_GETRULE, netlink.Dump, others[i], func(o object) {
			if note, ok := userdata.GetString(o[unix.NFTA_RULE_USERDATA], userdata.TypeComment); ok {
				c.notes = append(c.notes, note)
			}
		})
	}
	if err != nil || !c.found {
		return err
	}
	const accepts = uint32(nftables.ChainPolicyAccept)
	return errors.Join(
		t.list(unix.NFT_MSG_GETCHAIN, netlink.Dump, t.Name, func(o object) {
			c.chains[o.text(unix.NFTA_CHAIN_NAME)] = nil
			c.altered = c.altered || o.number(unix.NFTA_CHAIN_POLICY, accepts) != accepts
		}),
		t.list(unix.NFT_MSG_GETRULE, netlink.Dump, t.Name, func(o object) {
			name := o.text(unix.NFTA_RULE_CHAIN)
			c.chains[name] = append(c.chains[name], o[unix.NFTA_RULE_USERDATA])
		}),
		t.list(unix.NFT_MSG_GETSET, netlink.Dump, t.Name, func(o object) {
			if o.number(unix.NFTA_SET_FLAGS, 0)&unix.NFT_SET_ANONYMOUS == 0 { // those go with their rules
				c.sets[o.text(unix.NFTA_SET_NAME)] = true
			}
		}),
	)
}

// holds reports whether the table has those rules and no others.
func (c contents) holds(r *ruleset) bool {
	if !c.found || c.altered || len(c.chains) != len(r.chains) {
		return false
	}
	for name, want := range r.chains {
		if labels, ok := c.chains[name]; !ok || !want.equal(labels) {
			return false
		}
	}
	return true
}

// write changes the table from what it has to r, in one transaction. Chains and sets that are right are left alone.
// If the kernel refuses that, as when somebody has put a chain of another kind under one of its names, the table is made anew.
func (t *table) write(has contents, r *ruleset) error {
	var err error
	if !has.altered {
		err = t.use(func() error { return t.change(has, r) })
	}
	if has.altered || err != nil {
		err = t.use(func() error {
			t.nft.AddTable(&t.Table)
			t.nft.DelTable(&t.Table)
			return t.change(contents{}, r)
		})
	}
	if err != nil {
		// Each message after the first that fails tends to fail too.
		first, _, _ := strings.Cut(err.Error(), "\n")
		return fmt.Errorf("write the nftables table %s: %s", t.Name, first)
	}
	return nil
}

func (t *table) change(has contents, r *ruleset) error {
	named := func(name string) *nftables.Chain { return &nftables.Chain{Table: &t.Table, Name: name} }
	if !has.found {
		t.nft.AddTable(&t.Table)
	}
	var rewritten []string
	for name, c := range r.chains {
		labels, exists := has.chains[name]
		switch {
		case !exists:
			added := named(name)
			if c.hook != nil {
				added.Type, added.Hooknum, added.Priority = c.kind, c.hook, &c.priority
			}
			t.nft.AddChain(added)
		case c.equal(labels):
			continue
		default:
			t.nft.FlushChain(named(name))
		}
		rewritten = append(rewritten, name)
	}
	var id uint32
	for name, s := range r.sets {
		if id++; !has.sets[name] {
			if err := t.addSet(name, id, s); err != nil {
				return err
			}
		}
	}
	for _, name := range rewritten {
		for _, each := range r.chains[name].rules {
			t.nft.AddRule(&nftables.Rule{Table: &t.Table, Chain: named(name), Exprs: each.expressions, UserData: each.label})
		}
	}
	var obsolete []*nftables.Chain
	for name := range has.chains {
		if r.chains[name] == nil {
			obsolete = append(obsolete, named(name))
			t.nft.FlushChain(named(name))
		}
	}
	for _, c := range obsolete {
		t.nft.DelChain(c)
	}
	for name := range has.sets {
		if _, needed := r.sets[name]; !needed {
			t.nft.DelSet(&nftables.Set{Table: &t.Table, Name: name})
		}
	}
	return t.nft.Flush()
}

func (t *table) addSet(name string, id uint32, s set) error {
	size := int(s.key.Bytes + s.value.Bytes)
	added := &nftables.Set{
		Table: &t.Table, Name: name, ID: id, KeyType: s.key, DataType: s.value,
		Constant: true, Interval: s.intervals, IsMap: s.value.Bytes > 0, Size: uint32(len(s.elements)/size + 1),
	}
	if err := t.nft.AddSet(added, nil); err != nil {
		return err
	}
	elements := make([]nftables.SetElement, 0, min(elementsAtOnce, added.Size))
	for part := range slices.Chunk(s.elements, elementsAtOnce*size) {
		elements = elements[:0]
		for packed := range slices.Chunk(part, size) {
			elements = append(elements, nftables.SetElement{Key: packed[:s.key.Bytes], Val: packed[s.key.Bytes:], IntervalEnd: s.intervals && len(elements)%2 == 1})
		}
		if err := t.nft.SetAddElements(added, elements); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) remove() error {
	return t.use(func() error {
		t.nft.AddTable(&t.Table)
		t.nft.DelTable(&t.Table)
		return t.nft.Flush()
	})
}
