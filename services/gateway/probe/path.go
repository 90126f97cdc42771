package probe

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// inARow is how many probes it takes to overturn a verdict.
	inARow = 2
	// window is how many round trips are kept. The least of them counts, as waiting only ever adds.
	window = 8
)

var errUndialable = errors.New("that is not a machine's address")

// peer is another gateway. Only served changes, under the Prober's lock.
type peer struct {
	id   string
	info schemas.GatewayInfo
	key  []byte
	// paths has one for each address. It has none if the gateway cannot be probed, which is then taken to be up.
	paths []*path
	// served is nil until it has answered.
	served *served
}

func newPeer(info schemas.GatewayInfo, key []byte) *peer {
	p := &peer{id: info.ID(), info: info, key: key}
	if port := cmp.Or(info.HTTPPort, info.HTTPSPort, info.DNSPort); port != 0 && len(key) > 0 {
		for _, address := range info.Addresses {
			p.paths = append(p.paths, &path{peer: p, to: netip.AddrPortFrom(address.IP.Unmap(), uint16(port))})
		}
	}
	return p
}

func (p *peer) up() bool {
	return len(p.paths) == 0 || slices.ContainsFunc(p.paths, func(path *path) bool { return !path.down })
}

// path is the way to one address of a peer or, without one, to a probe target.
type path struct {
	peer *peer
	to   netip.AddrPort

	// The rest changes under the Prober's lock. against counts the latest probes that contradict down.
	down    bool
	against int
	probes  int
	probed  time.Time
	trips   []time.Duration
	// trip is what is reported, and 0 while it is unknown.
	trip time.Duration
}

// note takes the outcome of a probe.
func (p *path) note(trip time.Duration, answered bool) {
	if p.against++; answered != p.down {
		p.against = 0
	} else if p.against >= inARow {
		p.down, p.against = !p.down, 0
	}
	if p.down {
		p.trips, p.trip = nil, 0
	} else if answered {
		p.trips = append(p.trips[max(len(p.trips)-window+1, 0):], trip)
		// Every change is sent to every gateway, so small ones are not worth it.
		if least := slices.Min(p.trips); p.trip == 0 || (least-p.trip).Abs() > max(2*time.Millisecond, p.trip/8) {
			p.trip = max(least.Round(time.Millisecond), time.Millisecond)
		}
	}
}

func dialable(address netip.Addr) bool {
	return address.Zone() == "" && (address.IsGlobalUnicast() || address.IsLoopback())
}

// handshake times that of TCP, also if it is refused.
func handshake(ctx context.Context, to netip.AddrPort) (time.Duration, error) {
	began := time.Now()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", to.String())
	trip := time.Since(began)
	if err == nil {
		_ = conn.Close()
	}
	return trip, err
}

// try probes a path once, and notes what came of it.
func (p *Prober) try(ctx context.Context, path *path) {
	limited, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	var known, heard *served
	var trip time.Duration
	var err error
	switch {
	case !dialable(path.to.Addr()):
		err = errUndialable
	case path.peer == nil:
		if trip, err = handshake(limited, path.to); errors.Is(err, syscall.ECONNREFUSED) {
			err = nil
		}
	case path.peer.info.HTTPPort == 0:
		trip, err = handshake(limited, path.to)
	default:
		p.mu.RLock()
		known = path.peer.served
		p.mu.RUnlock()
		heard, trip, err = p.ask(limited, path.peer, path.to, known)
	}
	if ctx.Err() != nil {
		return
	}

	p.mu.Lock()
	wasDown, tripBefore := path.down, path.trip
	path.probes, path.probed = path.probes+1, time.Now()
	path.note(trip, err == nil)
	// Meanwhile another line may have brought a later answer.
	news := heard != nil && heard != known && path.peer.served == known
	if news {
		path.peer.served = heard
	}
	turned, moved := path.down != wasDown, path.trip != tripBefore
	if news || turned && path.peer != nil {
		p.version.Add(1)
	}
	p.mu.Unlock()

	if turned || moved || news {
		p.wake.Send()
	}
	if !turned || path.peer == nil || !p.config.Watch {
		return
	}
	if err != nil {
		p.config.Log.Warn("a gateway does not answer, and DNS leaves the address out", "gateway", path.peer.id, "address", path.to, "error", err)
	} else {
		p.config.Log.Info("a gateway answers again", "gateway", path.peer.id, "address", path.to)
	}
}
