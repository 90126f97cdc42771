package names

import (
	"encoding/binary"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
)

const (
	// queriesPerSecond is also the burst. A source that passes it is shut out for shutOutFor, and then starts with little credit.
	queriesPerSecond = 2000
	shutOutFor       = time.Second
	creditAfter      = 100
	usualWork        = 100 * time.Microsecond
	maxCharge        = 200
	maxSources       = 4096
	maxFiltered      = 200
	warnEvery        = time.Minute
	// sourceOffset is where a socket's filter finds a packet's source: SKF_NET_OFF, and 12 bytes into the IP header.
	sourceOffset = 0xfff00000 + 12
)

// floods limits the rate of each source. It has the kernel drop the excess, which would otherwise fill the socket that all tasks share.
type floods struct {
	conn *net.UDPConn
	log  *slog.Logger

	mu      sync.Mutex
	sources map[netip.Addr]*source
	// after is time.AfterFunc, but for a test that lets a source in by hand.
	after  func(time.Duration, func()) *time.Timer
	warned time.Time
}

type source struct {
	credit float64
	at     time.Time
	out    bool
}

func (f *floods) admit(from netip.Addr) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	now, s := time.Now(), f.sources[from]
	if s == nil {
		if len(f.sources) >= maxSources {
			maps.DeleteFunc(f.sources, func(_ netip.Addr, s *source) bool { return !s.out })
		}
		s = &source{credit: queriesPerSecond, at: now}
		f.sources[from] = s
	}
	if s.out {
		return false
	}
	s.credit, s.at = min(s.credit+now.Sub(s.at).Seconds()*queriesPerSecond, queriesPerSecond)-1, now
	if s.credit >= 0 {
		return true
	}
	if now.Sub(f.warned) > warnEvery {
		f.warned = now
		f.log.Warn("a task sends too many DNS queries, and some go unanswered", "address", from, "limitPerSecond", queriesPerSecond)
	}
	s.out = true
	f.filter()
	f.after(shutOutFor, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		*s = source{credit: creditAfter, at: time.Now()}
		f.filter()
	})
	return false
}

// charge counts a query that took long to answer as several. The bound is for a pause of the whole process.
func (f *floods) charge(from netip.Addr, began time.Time) {
	if extra := min(time.Since(began)/usualWork, maxCharge); extra > 0 {
		f.mu.Lock()
		defer f.mu.Unlock()
		if s := f.sources[from]; s != nil {
			s.credit -= float64(extra)
		}
	}
}

func (f *floods) filter() {
	program := []bpf.Instruction{bpf.LoadAbsolute{Off: sourceOffset, Size: 4}}
	for address, s := range f.sources {
		if s.out && len(program) < 2*maxFiltered {
			program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: binary.BigEndian.Uint32(address.AsSlice()), SkipFalse: 1}, bpf.RetConstant{})
		}
	}
	raw, err := bpf.Assemble(append(program, bpf.RetConstant{Val: 1 << 16}))
	if err == nil {
		err = ipv4.NewPacketConn(f.conn).SetBPF(raw)
	}
	if err != nil {
		f.log.Debug("cannot filter DNS queries in the kernel", "error", err)
	}
}

// shares bounds what is held at once. Each source may have up to most while there are fewer than total in all, and least whatever others hold.
type shares struct {
	least, most, total int

	mu   sync.Mutex
	held map[netip.Addr]int
	sum  int
}

func (s *shares) take(from netip.Addr) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.held[from]; n >= s.most || n >= s.least && s.sum >= s.total || len(s.held) >= maxSources {
		return false
	}
	if s.held == nil {
		s.held = map[netip.Addr]int{}
	}
	s.held[from]++
	s.sum++
	return true
}

func (s *shares) give(from netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[from]--; s.held[from] == 0 {
		delete(s.held, from)
	}
	s.sum--
}
