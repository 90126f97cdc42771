package nodenet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

const (
	// socketBytes is no allocation, but the limit of a transaction, which is one message to the kernel.
	socketBytes    = 256 << 20
	kernelPatience = 30 * time.Second
	readAttempts   = 20
)

// table is one owner's table in the kernel. It is not safe for concurrent use.
type table struct {
	name string
	// socket is kept, as closing one after a change takes many milliseconds.
	socket *netlink.Conn
}

// contents is what the kernel has.
type contents struct {
	generation uint32
	// found is set if the table is there, and altered if it is dormant or a chain of it drops by default.
	found, altered bool
	// chains has the labels of each chain's rules.
	chains       map[string][][]byte
	hooked, sets map[string]bool
	// neighbours says that the machine has other owners' tables, and notes has the comments in those.
	neighbours bool
	notes      []string
}

func newTable(o owner) *table {
	return &table{name: o.table()}
}

// use runs do with a connection, and drops one that may have answers left unread.
func (t *table) use(do func() error) (err error) {
	if t.socket == nil {
		if t.socket, err = netlink.Dial(unix.NETLINK_NETFILTER, nil); err != nil {
			return err
		}
		_ = t.socket.SetWriteBuffer(socketBytes) // a transaction that is then too large says so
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
	if t.socket != nil {
		_ = t.socket.Close()
		t.socket = nil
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
func (t *table) list(kind int, flags netlink.HeaderFlags, table string, each func(object)) error {
	var filter []byte
	if table != "" {
		filter = text(unix.NFTA_TABLE_NAME, table)
	}
	answers, err := t.socket.Execute(request(kind, flags, filter))
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	for _, answer := range answers {
		found := object(maps.Collect(attributes(answer.Data[nl.SizeofNfgenmsg:])))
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
		c := contents{generation: before, chains: map[string][][]byte{}, hooked: map[string]bool{}, sets: map[string]bool{}}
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
		if name := o.text(unix.NFTA_TABLE_NAME); name == t.name {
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
		t.list(unix.NFT_MSG_GETCHAIN, netlink.Dump, t.name, func(o object) {
			name := o.text(unix.NFTA_CHAIN_NAME)
			c.chains[name], c.hooked[name] = nil, o[unix.NFTA_CHAIN_HOOK] != nil
			c.altered = c.altered || o.number(unix.NFTA_CHAIN_POLICY, accepts) != accepts
		}),
		t.list(unix.NFT_MSG_GETRULE, netlink.Dump, t.name, func(o object) {
			name := o.text(unix.NFTA_RULE_CHAIN)
			c.chains[name] = append(c.chains[name], o[unix.NFTA_RULE_USERDATA])
		}),
		t.list(unix.NFT_MSG_GETSET, netlink.Dump, t.name, func(o object) {
			if o.number(unix.NFTA_SET_FLAGS, 0)&unix.NFT_SET_ANONYMOUS == 0 { // those go with their rules
				c.sets[o.text(unix.NFTA_SET_NAME)] = true
			}
		}),
	)
}

// fits reports whether a change of rules and sets is enough to make the table hold r.
func (c contents) fits(r *ruleset) bool {
	for name, hooked := range c.hooked {
		if want := r.chains[name]; want != nil && hooked != (want.hook != nil) {
			return false
		}
	}
	return !c.altered
}

// holds reports whether the table has those rules and no others.
func (c contents) holds(r *ruleset) bool {
	if !c.found || !c.fits(r) || len(c.chains) != len(r.chains) {
		return false
	}
	for name, want := range r.chains {
		if labels, ok := c.chains[name]; !ok || !want.equal(labels) {
			return false
		}
	}
	return true
}

// write changes the table's rules to those of r, in one transaction. If the table is beyond mending, it is made anew.
func (t *table) write(has contents, r *ruleset) error {
	if has.found && has.fits(r) && t.mend(has, r) == nil {
		return nil
	}
	anew := &batch{table: t.name}
	anew.removeTable()
	anew.add(unix.NFT_MSG_NEWTABLE, netlink.Create)
	anew.addSets(contents{}, r)
	anew.change(contents{}, r)
	return t.commit(anew)
}

// mend adds the new sets in a transaction of their own, in which no rule uses them yet. Some kernels,
// such as 6.18, put a transaction's rules in force before its sets of intervals, which packets then find empty.
func (t *table) mend(has contents, r *ruleset) error {
	sets, rules := &batch{table: t.name}, &batch{table: t.name}
	sets.addSets(has, r)
	if err := t.commit(sets); err != nil {
		return err
	}
	rules.change(has, r)
	return t.commit(rules)
}

func (t *table) remove() error {
	b := &batch{table: t.name}
	b.removeTable()
	return t.commit(b)
}

func (t *table) commit(b *batch) error {
	if err := t.use(func() error { return b.commit(t.socket) }); err != nil {
		return fmt.Errorf("write the nftables table %s: %w", t.name, err)
	}
	return nil
}
