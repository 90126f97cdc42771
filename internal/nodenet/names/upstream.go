package names

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
)

const (
	// patience is for one query in all. The next resolver is asked too after nextAfter.
	patience  = 4 * time.Second
	nextAfter = 400 * time.Millisecond
	// A name that is the site's and may be public waits for doubtFor, and then not again for settledFor.
	doubtFor, settledFor = time.Second, 10 * time.Second
	maxSettled           = 4096
	maxResolvers         = 3
	maxSearch            = 6
)

// upstream is the node's own resolvers.
type upstream struct {
	path string

	mu   sync.Mutex
	text []byte
	// resolvers has the one that answered last first. It is replaced, never changed.
	resolvers, domains []string
	settled            map[dns.Question]time.Time
}

func (u *upstream) settings() (resolvers, domains []string) {
	text, err := os.ReadFile(cmp.Or(u.path, "/etc/resolv.conf"))
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.resolvers != nil && (err != nil || bytes.Equal(text, u.text)) {
		return u.resolvers, u.domains
	}
	u.text, u.resolvers, u.domains, u.settled = text, nil, nil, nil
	if config, err := dns.ClientConfigFromReader(bytes.NewReader(text)); err == nil {
		for _, server := range config.Servers {
			if address, err := netip.ParseAddr(server); err == nil && address != netpolicy.Gateway && len(u.resolvers) < maxResolvers {
				u.resolvers = append(u.resolvers, net.JoinHostPort(server, "53"))
			}
		}
		for _, domain := range config.Search {
			if domain = dns.Fqdn(domain); domain != "." && !inZone(domain) && len(u.domains) < maxSearch {
				u.domains = append(u.domains, domain)
			}
		}
	}
	if u.resolvers == nil { // as every C library has it
		u.resolvers = []string{"127.0.0.1:53"}
	}
	return u.resolvers, u.domains
}

func (u *upstream) prefer(resolver string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if i := slices.Index(u.resolvers, resolver); i > 0 {
		u.resolvers = slices.Concat(u.resolvers[i:], u.resolvers[:i])
	}
}

// search is ask, but first looks for the address of a name without dots in the node's search domains.
func (u *upstream) search(ctx context.Context, query *dns.Msg, name string) *dns.Msg {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	resolvers, domains := u.settings()
	if kind := query.Question[0].Qtype; dns.CountLabel(name) == 1 && (kind == dns.TypeA || kind == dns.TypeAAAA) {
		for _, domain := range domains {
			if reply := u.ask(ctx, resolvers, query, name+domain); reply != nil && reply.Rcode == dns.RcodeSuccess {
				reply.Answer = slices.Insert(reply.Answer, 0, alias(name, name+domain))
				return reply
			}
		}
	}
	return u.ask(ctx, resolvers, query, name)
}

// public returns nil unless the resolvers soon say that the name exists.
func (u *upstream) public(ctx context.Context, query *dns.Msg) *dns.Msg {
	ctx, cancel := context.WithTimeout(ctx, doubtFor)
	defer cancel()
	q := query.Question[0]
	resolvers, _ := u.settings()
	if reply := u.ask(ctx, resolvers, query, q.Name); reply != nil && reply.Rcode == dns.RcodeSuccess {
		return reply
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.settled == nil || len(u.settled) >= maxSettled {
		u.settled = map[dns.Question]time.Time{}
	}
	u.settled[q] = time.Now()
	return nil
}

// lacks reports whether public has lately found nothing.
func (u *upstream) lacks(q dns.Question) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return time.Since(u.settled[q]) < settledFor
}

// ask puts the query, with another name, to each resolver in turn without giving up on those before. It returns nil if all fail.
func (u *upstream) ask(ctx context.Context, resolvers []string, query *dns.Msg, name string) *dns.Msg {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		resolver string
		reply    *dns.Msg
	}
	outcomes := make(chan outcome, len(resolvers))
	for asked, failed := 0, 0; failed < len(resolvers); {
		var next <-chan time.Time
		if asked < len(resolvers) {
			resolver := resolvers[asked]
			go func() { outcomes <- outcome{resolver, exchange(ctx, "udp", resolver, query, name)} }()
			asked, next = asked+1, time.After(nextAfter)
		}
		select {
		case o := <-outcomes:
			if o.reply != nil {
				u.prefer(o.resolver)
				return o.reply
			}
			failed++
		case <-next:
		}
	}
	return nil
}

// exchange makes a query of its own, so that nothing of a task's but the question reaches the resolver. It ends with ctx.
func exchange(ctx context.Context, network, resolver string, query *dns.Msg, name string) *dns.Msg {
	raw, err := new(net.Dialer).DialContext(ctx, network, resolver)
	if err != nil {
		return nil
	}
	defer func() { _ = raw.Close() }()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	kind, option := query.Question[0].Qtype, query.IsEdns0()
	own := new(dns.Msg).SetQuestion(name, kind)
	if own.CheckingDisabled = query.CheckingDisabled; option != nil {
		own.SetEdns0(udpBytes, option.Do())
	}
	conn := &dns.Conn{Conn: raw, UDPSize: 4096}
	if conn.WriteMsg(own) != nil {
		return nil
	}
	for {
		reply, err := conn.ReadMsg()
		switch {
		case reply == nil:
			return nil
		case reply.Id != own.Id || !reply.Response:
			continue
		case reply.Truncated && network == "udp":
			return exchange(ctx, "tcp", resolver, query, name)
		case err != nil || reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
			return nil
		case len(reply.Question) == 1 && reply.Question[0].Qtype == kind && strings.EqualFold(reply.Question[0].Name, name):
			return reply
		}
	}
}
