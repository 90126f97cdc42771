package mesh

import (
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	probeEvery = 500 * time.Millisecond
	// maxMisses counts rounds and not time, so that a pause of this process counts against no peer.
	maxMisses = 3
)

// answer is the best sign of life that a peer's machine gives. The kernel gives all of them, also for a frozen agent.
type answer int

const (
	answerUnknown answer = iota
	answerNone
	// answerPing is a machine whose BGP port is silent.
	answerPing
	answerRefusal
	answerAlive
)

// probe reports each change in how a machine answers, until ctx ends. The local one is never taken for gone.
func probe(ctx context.Context, s session, local bool, changed func(answer)) {
	last, misses, pings := answerUnknown, 0, 0
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, probeEvery)
		signed := misses > 0 || pings >= maxMisses
		a := ask(round, s, signed)
		switch a {
		case answerNone:
			misses++
		case answerPing:
			misses, pings = 0, pings+1
		default:
			misses, pings = 0, 0
		}
		if a == answerPing && !signed {
			a = answerAlive
		}
		if a != last && (a != answerNone || misses >= maxMisses && !local) {
			last = a
			changed(a)
		}
		<-round.Done()
		cancel()
		if misses == 0 || misses >= maxMisses {
			wake.Sleep(ctx, probeEvery)
		}
	}
}

// ask needs two kinds of knock: a listener ignores one that is not signed, and a closed port one that is.
// The signed one is kept for when the rest say too little, as on a busy machine it may disturb a session that is starting.
func ask(ctx context.Context, s session, signed bool) answer {
	ways := []func() answer{func() answer { return ping(ctx, s) }, func() answer { return knock(ctx, s, "") }}
	if signed {
		ways = append(ways, func() answer { return knock(ctx, s, s.password) })
	}
	answers := make(chan answer, len(ways))
	for _, way := range ways {
		go func() { answers <- way() }()
	}
	best := answerNone
	for range ways {
		if best = max(best, <-answers); best > answerPing {
			break
		}
	}
	return best
}

func knock(ctx context.Context, s session, password string) answer {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: s.from.AsSlice()}, KeepAlive: -1, Control: halfOpen(s.to.Addr(), password)}
	conn, err := dialer.DialContext(ctx, "tcp4", s.to.String())
	switch {
	case err == nil:
		_ = conn.Close()
		return answerAlive
	case errors.Is(err, syscall.ECONNREFUSED):
		return answerRefusal
	}
	return answerNone
}

func ping(ctx context.Context, s session) answer {
	conn, err := net.DialIP("ip4:icmp", &net.IPAddr{IP: s.from.AsSlice()}, &net.IPAddr{IP: s.to.Addr().AsSlice()})
	if err != nil {
		return answerNone
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	request, _ := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{ID: bgpPort}}).Marshal(nil) // an echo always encodes
	if _, err := conn.Write(request); err != nil {
		return answerNone
	}
	for reply := make([]byte, 128); ; {
		n, _, err := conn.ReadFrom(reply)
		if err != nil {
			return answerNone
		}
		if n > 0 && reply[0] == byte(ipv4.ICMPTypeEchoReply) {
			return answerPing
		}
	}
}
