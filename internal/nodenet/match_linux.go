package nodenet

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/schemas"
)

// clause is a part of a rule: a test, or an action.
type clause = []expr.Any

// field loads a property of a packet into a register.
type field func(register uint32) expr.Any

const (
	first  = unix.NFT_REG_1
	second = unix.NFT_REG_2
)

func meta(key expr.MetaKey) field {
	return func(register uint32) expr.Any { return &expr.Meta{Key: key, Register: register} }
}

func header(base expr.PayloadBase, offset, length uint32) field {
	return func(register uint32) expr.Any {
		return &expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: length}
	}
}

func connection(key expr.CtKey) field {
	return func(register uint32) expr.Any { return &expr.Ct{Key: key, Register: register} }
}

// replying is the direction of a connection's answers.
const replying = 1

func sender(direction uint32) field {
	return func(register uint32) expr.Any {
		return &expr.Ct{Key: unix.NFT_CT_SRC_IP, Direction: direction, Register: register}
	}
}

var (
	// caller and callee are the two ends of the connection.
	caller, callee    = sender(0), sender(replying)
	inLink, outLink   = meta(expr.MetaKeyIIFNAME), meta(expr.MetaKeyOIFNAME)
	family, transport = meta(expr.MetaKeyNFPROTO), meta(expr.MetaKeyL4PROTO)
	// A rule may use source and destination only after ipv4.
	source, destination         = header(expr.PayloadBaseNetworkHeader, 12, 4), header(expr.PayloadBaseNetworkHeader, 16, 4)
	sourcePort, destinationPort = header(expr.PayloadBaseTransportHeader, 0, 2), header(expr.PayloadBaseTransportHeader, 2, 2)
	state, status, mark         = connection(expr.CtKeySTATE), connection(expr.CtKeySTATUS), connection(expr.CtKeyMARK)

	ipv4        = family.is([]byte{unix.NFPROTO_IPV4})
	established = state.has(expr.CtStateBitESTABLISHED)
	related     = state.has(expr.CtStateBitRELATED)
	invalid     = state.has(expr.CtStateBitINVALID)
	redirected  = status.has(1 << 5) // IPS_DST_NAT
	toMachine   = clause{&expr.Fib{Register: first, FlagDADDR: true, ResultADDRTYPE: true}, equals(native(unix.RTN_LOCAL))}
	fromMachine = clause{&expr.Fib{Register: first, FlagSADDR: true, ResultADDRTYPE: true}, equals(native(unix.RTN_LOCAL))}
	// astray matches what came by another link than the one that leads to its source.
	astray = clause{&expr.Fib{Register: first, FlagSADDR: true, FlagIIF: true, ResultOIF: true}, equals(native(0))}

	accept = clause{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop   = clause{&expr.Verdict{Kind: expr.VerdictDrop}}
	back   = clause{&expr.Verdict{Kind: expr.VerdictReturn}}

	protocolNumbers = map[schemas.Protocol]byte{schemas.TCP: unix.IPPROTO_TCP, schemas.UDP: unix.IPPROTO_UDP}
	protocols       = []schemas.Protocol{schemas.TCP, schemas.UDP}
)

func native(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }
func portBytes(port int) []byte  { return binary.BigEndian.AppendUint16(nil, uint16(port)) }

func nameBytes(name string) []byte {
	padded := make([]byte, unix.IFNAMSIZ)
	copy(padded, name)
	return padded
}

func equals(data []byte) expr.Any  { return &expr.Cmp{Op: expr.CmpOpEq, Register: first, Data: data} }
func differs(data []byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpNeq, Register: first, Data: data} }

func masked(mask, flip []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: first, DestRegister: first, Len: uint32(len(mask)), Mask: mask, Xor: flip}
}

// is compares as many bytes as it is given, so it also matches the beginning of a name.
func (f field) is(data []byte) clause        { return clause{f(first), equals(data)} }
func (f field) at(address netip.Addr) clause { return f.is(address.AsSlice()) }
func (f field) named(name string) clause     { return f.is(nameBytes(name)) }

func (f field) between(low, high []byte) clause {
	if slices.Equal(low, high) {
		return f.is(low)
	}
	return clause{f(first), &expr.Range{Op: expr.CmpOpEq, Register: first, FromData: low, ToData: high}}
}

func (f field) has(anyOf uint32) clause {
	return clause{f(first), masked(native(anyOf), native(0)), differs(native(0))}
}

func (f field) bits(mask, value uint32) clause {
	return clause{f(first), masked(native(mask), native(0)), equals(native(value))}
}

func (f field) in(set string) clause {
	return clause{f(first), &expr.Lookup{SourceRegister: first, SetName: set}}
}

func (f field) outside(set string) clause {
	return clause{f(first), &expr.Lookup{SourceRegister: first, SetName: set, Invert: true}}
}

// paired looks up a link's name together with an address.
func paired(link, address field, set string) clause {
	return clause{link(first), address(second), &expr.Lookup{SourceRegister: first, SetName: set}}
}

func carries(protocol schemas.Protocol) clause {
	return transport.is([]byte{protocolNumbers[protocol]})
}

// ports matches a run of ports of one protocol.
func (f field) ports(protocol schemas.Protocol, low, high int) clause {
	return slices.Concat(carries(protocol), f.between(portBytes(low), portBytes(high)))
}

func jump(chain string) clause { return clause{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}} }
func goTo(chain string) clause { return clause{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}} }

// marking adds bits to the connection's mark.
func marking(bits uint32) clause {
	return clause{mark(first), masked(native(^bits), native(bits)), &expr.Ct{Key: expr.CtKeyMARK, Register: first, SourceRegister: true}}
}

func constant(data []byte) field {
	return func(register uint32) expr.Any { return &expr.Immediate{Register: register, Data: data} }
}

// redirect changes the destination. port loads the second register, or is nil to keep the port.
func redirect(address field, port clause) clause {
	nat := &expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: first}
	if port != nil {
		nat.RegProtoMin, nat.Specified = second, true
	}
	return slices.Concat(clause{address(first)}, port, clause{nat})
}

func toPort(port int) clause { return clause{constant(portBytes(port))(second)} }

// disguise changes the source to an address, or if that is unset to the link's. Given ports, it uses only those.
func disguise(address netip.Addr, ports schemas.PortRange) clause {
	var loads clause
	var low, high uint32
	if ports.First != 0 {
		low, high = second, unix.NFT_REG_3
		loads = clause{constant(portBytes(ports.First))(low), constant(portBytes(ports.Last))(high)}
	}
	if !address.IsValid() {
		return append(loads, &expr.Masq{ToPorts: low != 0, RegProtoMin: low, RegProtoMax: high})
	}
	return append(loads, constant(address.AsSlice())(first),
		&expr.NAT{Type: expr.NATTypeSourceNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: first, RegProtoMin: low, RegProtoMax: high, Specified: low != 0})
}
