package nodenet

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// elementsAtOnce fit into the 64 KiB of one attribute.
const elementsAtOnce = 1000

// attribute encodes one of netlink's.
func attribute(kind uint16, parts ...[]byte) []byte {
	data := slices.Concat(append([][]byte{make([]byte, unix.SizeofNlAttr)}, parts...)...)
	binary.NativeEndian.PutUint16(data, uint16(len(data)))
	binary.NativeEndian.PutUint16(data[2:], kind)
	return append(data, make([]byte, -len(data)&3)...)
}

func nested(kind uint16, parts ...[]byte) []byte { return attribute(kind|unix.NLA_F_NESTED, parts...) }
func text(kind uint16, value string) []byte      { return attribute(kind, []byte(value), []byte{0}) }

func word(kind uint16, value uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, value))
}

// attributes yields the type and the value of each netlink attribute in data.
func attributes(data []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for len(data) >= unix.SizeofNlAttr {
			length := int(binary.NativeEndian.Uint16(data))
			if length < unix.SizeofNlAttr || length > len(data) || !yield(binary.NativeEndian.Uint16(data[2:])&^uint16(unix.NLA_F_NESTED|unix.NLA_F_NET_BYTEORDER), data[unix.SizeofNlAttr:length]) {
				return
			}
			data = data[min(len(data), (length+3)&^3):]
		}
	}
}

// encode makes an element of a rule's list of expressions.
func encode(e expr.Any) []byte {
	// The library leaves out the flag without which the kernel ignores the ports. Its own batches could not carry this.
	if masq, ok := e.(*expr.Masq); ok && masq.ToPorts {
		return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, "masq"), nested(unix.NFTA_EXPR_DATA,
			word(unix.NFTA_MASQ_FLAGS, unix.NF_NAT_RANGE_PROTO_SPECIFIED),
			word(unix.NFTA_MASQ_REG_PROTO_MIN, masq.RegProtoMin), word(unix.NFTA_MASQ_REG_PROTO_MAX, masq.RegProtoMax)))
	}
	// Nor does it know that this key has a direction.
	if ct, ok := e.(*expr.Ct); ok && ct.Key == unix.NFT_CT_SRC_IP {
		return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, "ct"), nested(unix.NFTA_EXPR_DATA,
			word(unix.NFTA_CT_KEY, uint32(ct.Key)), word(unix.NFTA_CT_DREG, ct.Register), attribute(unix.NFTA_CT_DIRECTION, []byte{byte(ct.Direction)})))
	}
	data, err := expr.Marshal(unix.NFPROTO_INET, e)
	if err != nil {
		panic(err) // only an attribute of over 64 KiB fails
	}
	return nested(unix.NFTA_LIST_ELEM, data)
}

func request(kind int, flags netlink.HeaderFlags, attributes ...[]byte) netlink.Message {
	return netlink.Message{
		Header: netlink.Header{Type: netlink.HeaderType(unix.NFNL_SUBSYS_NFTABLES<<8 | kind), Flags: netlink.Request | flags},
		Data:   append([]byte{unix.NFPROTO_INET, unix.NFNETLINK_V0, 0, 0}, slices.Concat(attributes...)...),
	}
}

// batch is a transaction on one table.
type batch struct {
	table    string
	messages []netlink.Message
}

// add relies on every kind of object having the name of its table as its first attribute.
func (b *batch) add(kind int, flags netlink.HeaderFlags, attributes ...[]byte) {
	b.messages = append(b.messages, request(kind, flags, text(unix.NFTA_TABLE_NAME, b.table), slices.Concat(attributes...)))
}

// removeTable works whether or not it is there.
func (b *batch) removeTable() {
	b.add(unix.NFT_MSG_NEWTABLE, netlink.Create)
	b.add(unix.NFT_MSG_DELTABLE, 0)
}

// addSets adds those of r that a table lacks.
func (b *batch) addSets(has contents, r *ruleset) {
	for name, s := range r.sets {
		if !has.sets[name] {
			b.addSet(name, s)
		}
	}
}

// change leads from what a table has to r, once it has r's sets. Chains that are right are left alone.
func (b *batch) change(has contents, r *ruleset) {
	flush := func(name string) { b.add(unix.NFT_MSG_DELRULE, 0, text(unix.NFTA_RULE_CHAIN, name)) }
	var rewritten []string
	for name, c := range r.chains {
		if labels, exists := has.chains[name]; !exists {
			b.addChain(name, c)
		} else if c.equal(labels) {
			continue
		} else {
			flush(name)
		}
		rewritten = append(rewritten, name)
	}
	for _, name := range rewritten {
		for _, each := range r.chains[name].rules {
			b.add(unix.NFT_MSG_NEWRULE, netlink.Create|netlink.Append,
				text(unix.NFTA_RULE_CHAIN, name), nested(unix.NFTA_RULE_EXPRESSIONS, each.expressions), attribute(unix.NFTA_RULE_USERDATA, each.label))
		}
	}
	var obsolete []string
	for name := range has.chains {
		if r.chains[name] == nil {
			obsolete = append(obsolete, name)
			flush(name)
		}
	}
	for _, name := range obsolete {
		b.add(unix.NFT_MSG_DELCHAIN, 0, text(unix.NFTA_CHAIN_NAME, name))
	}
	for name := range has.sets {
		if _, needed := r.sets[name]; !needed {
			b.add(unix.NFT_MSG_DELSET, 0, text(unix.NFTA_SET_NAME, name))
		}
	}
}

func (b *batch) addChain(name string, c *chain) {
	var hook []byte
	if c.hook != nil {
		hook = slices.Concat(text(unix.NFTA_CHAIN_TYPE, string(c.kind)),
			nested(unix.NFTA_CHAIN_HOOK, word(unix.NFTA_HOOK_HOOKNUM, uint32(*c.hook)), word(unix.NFTA_HOOK_PRIORITY, uint32(c.priority))))
	}
	b.add(unix.NFT_MSG_NEWCHAIN, netlink.Create, text(unix.NFTA_CHAIN_NAME, name), hook)
}

func (b *batch) addSet(name string, s set) {
	const bigEndian = 2 // for nft, which prints the keys
	size, flags := int(s.key.Bytes+s.value.Bytes), uint32(unix.NFT_SET_CONSTANT)
	var values []byte
	if s.intervals {
		flags |= unix.NFT_SET_INTERVAL
	}
	if s.value.Bytes > 0 {
		flags |= unix.NFT_SET_MAP
		values = slices.Concat(word(unix.NFTA_SET_DATA_TYPE, s.value.GetNFTMagic()), word(unix.NFTA_SET_DATA_LEN, s.value.Bytes))
	}
	b.add(unix.NFT_MSG_NEWSET, netlink.Create, text(unix.NFTA_SET_NAME, name), word(unix.NFTA_SET_ID, uint32(len(b.messages))), word(unix.NFTA_SET_FLAGS, flags),
		word(unix.NFTA_SET_KEY_TYPE, s.key.GetNFTMagic()), word(unix.NFTA_SET_KEY_LEN, s.key.Bytes), values,
		nested(unix.NFTA_SET_DESC, word(unix.NFTA_SET_DESC_SIZE, uint32(len(s.elements)/size+1))),
		attribute(unix.NFTA_SET_USERDATA, userdata.AppendUint32(nil, userdata.NFTNL_UDATA_SET_KEYBYTEORDER, bigEndian)))

	ending := word(unix.NFTA_SET_ELEM_FLAGS, unix.NFT_SET_ELEM_INTERVAL_END)
	for part := range slices.Chunk(s.elements, elementsAtOnce*size) {
		var list []byte
		for i := 0; i < len(part); i += size {
			key, value := part[i:i+int(s.key.Bytes)], part[i+int(s.key.Bytes):i+size]
			var more []byte
			if len(value) > 0 {
				more = nested(unix.NFTA_SET_ELEM_DATA, attribute(unix.NFTA_DATA_VALUE, value))
			} else if s.intervals && i/size%2 == 1 {
				more = ending
			}
			list = append(list, nested(unix.NFTA_LIST_ELEM, nested(unix.NFTA_SET_ELEM_KEY, attribute(unix.NFTA_DATA_VALUE, key)), more)...)
		}
		b.add(unix.NFT_MSG_NEWSETELEM, netlink.Create, text(unix.NFTA_SET_ELEM_LIST_SET, name), nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS, list))
	}
}

// commit has the kernel make all of the changes or none. Its first answer is of an error, or else of the last message.
func (b *batch) commit(socket *netlink.Conn) error {
	if len(b.messages) == 0 {
		return nil
	}
	b.messages[len(b.messages)-1].Header.Flags |= netlink.Acknowledge
	bracket := func(kind netlink.HeaderType) []netlink.Message {
		return []netlink.Message{{Header: netlink.Header{Type: kind, Flags: netlink.Request}, Data: []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}}}
	}
	if _, err := socket.SendMessages(slices.Concat(bracket(unix.NFNL_MSG_BATCH_BEGIN), b.messages, bracket(unix.NFNL_MSG_BATCH_END))); err != nil {
		return err
	}
	_, err := socket.Receive()
	return err
}
