// Package gateway is the built-in gateway: a proxy and, if asked for, DNS and an anycast address, all served from one config.
//
// It only dials out to the centre, wherever it runs. Serving never waits for that link: the last config is on disk.
package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/yamux"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/nodenet/mesh"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/anycast"
	"github.com/skerry-edge/skerry/services/gateway/authdns"
	"github.com/skerry-edge/skerry/services/gateway/probe"
	"github.com/skerry-edge/skerry/services/gateway/proxy"
)

// DefaultPorts are those that Routes for TCP and UDP may take.
var DefaultPorts = schemas.PortRange{First: 1024, Last: 65535}

// Config describes a gateway.
type Config struct {
	// Token has the role gateway. Centre, if set, is dialled in place of its addresses.
	Token, Centre string
	// Site may be left to the token.
	Site, Name, DataDir string
	// Listen is for HTTP. The others may be empty.
	Listen, TLSListen, DNSListen string
	// Addresses default to one of the machine's.
	Addresses []schemas.GatewayAddress
	Ports     schemas.PortRange
	// Anycast addresses are announced to Routers.
	Anycast []netip.Addr
	Routers []mesh.Router
	// AccessLog and Metrics may be nil.
	AccessLog io.Writer
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// Gateway holds its ports from Open until Run returns.
type Gateway struct {
	config   Config
	token    identity.Token
	info     schemas.GatewayInfo
	instance string
	sockets  sockets
	unlock   func()

	proxy     *proxy.Proxy
	prober    *probe.Prober
	dns       *authdns.Server
	announcer *anycast.Announcer

	// served is nil until there is a config, and configured is closed then.
	served     atomic.Pointer[stored]
	configured chan struct{}
	configure  sync.Once
	// link is nil while the centre is away.
	link atomic.Pointer[yamux.Session]
	// tell asks for a report, store for the config to be written, and look for the gateway's health to be weighed.
	tell, store, look wake.Signal
}

// Open checks a configuration, takes the ports and reads the last config.
func Open(config Config) (_ *Gateway, err error) {
	g := &Gateway{config: config, instance: rand.Text(), configured: make(chan struct{}), tell: wake.New(), store: wake.New(), look: wake.New()}
	if g.token, err = identity.ParseToken(config.Token); err != nil {
		return nil, fmt.Errorf("--join: %w", err)
	}
	if config.Centre != "" {
		g.token.URLs = []string{config.Centre}
	}
	g.info = schemas.GatewayInfo{Site: cmp.Or(config.Site, g.token.Site), Name: config.Name, Addresses: config.Addresses}
	switch {
	case g.info.Site == "":
		return nil, errors.New("the token names no site; give this gateway one with --site")
	case (len(config.Anycast) == 0) != (len(config.Routers) == 0):
		return nil, errors.New("--anycast needs a --router to announce it to, and --router an address to announce; give both, or neither")
	case intent.CheckGateway(&g.info) != nil:
		return nil, intent.CheckGateway(&g.info)
	}
	if g.unlock, err = atomicfile.LockDir(config.DataDir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	if err := g.listen(); err != nil {
		return nil, err
	}
	if err := g.assemble(); err != nil {
		return nil, err
	}
	return g, g.load()
}

func (g *Gateway) assemble() (err error) {
	config := &g.config
	config.Log = config.Log.With("gateway", g.info.ID())
	g.prober = probe.New(probe.Config{Self: g.info, Local: func() []string { return g.proxy.Local() }, Watch: g.info.DNSPort != 0, Changed: g.tell.Send, Log: config.Log})
	g.proxy = proxy.New(proxy.Config{
		Bind: g.sockets.host, Ports: cmp.Or(config.Ports, DefaultPorts), HTTPSPort: g.info.HTTPSPort, Relay: g.relay, Own: g.prober,
		AccessLog: config.AccessLog, Log: config.Log, Metrics: config.Metrics,
		Changed: func() {
			g.prober.LocalChanged()
			g.tell.Send()
			g.look.Send()
		},
	})
	if g.info.DNSPort != 0 {
		g.dns = authdns.New(authdns.Config{Site: g.info.Site, Health: g.prober, Log: config.Log, Metrics: config.Metrics})
	}
	if len(config.Anycast) > 0 {
		g.announcer, err = anycast.New(anycast.Config{Addresses: config.Anycast, Routers: config.Routers, Log: config.Log})
	}
	if config.Metrics != nil {
		config.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "skerry_gateway_linked", Help: "1 while the gateway has a link to the centre."}, func() float64 {
			if g.link.Load() == nil {
				return 0
			}
			return 1
		}))
	}
	return err
}

// Close gives up a gateway that is not going to Run.
func (g *Gateway) Close() {
	g.sockets.close()
	g.unlock()
}

// Info is what it tells the centre, with the ports that it got.
func (g *Gateway) Info() schemas.GatewayInfo { return g.info }

// Ready returns nil once it has a config, with or without the centre.
func (g *Gateway) Ready(context.Context) error {
	if g.served.Load() == nil {
		return errors.New("the gateway has no config yet")
	}
	return nil
}

// Run serves until ctx ends. Before its first config it answers nothing, as a 404 or an NXDOMAIN would be believed.
func (g *Gateway) Run(ctx context.Context) error {
	defer g.Close()
	group, ctx := errgroup.WithContext(ctx)
	// The link outlasts the proxy, whose last requests may need the relay.
	linking, unlink := context.WithCancel(context.WithoutCancel(ctx))
	defer unlink()
	group.Go(func() error { return g.stayLinked(linking) })
	group.Go(func() error { return g.keepStored(linking) })
	select {
	case <-g.configured:
	case <-ctx.Done():
		unlink()
		return cmp.Or(group.Wait(), ctx.Err())
	}
	group.Go(func() error {
		defer unlink()
		return g.proxy.Serve(ctx, g.sockets.plain, g.sockets.secure)
	})
	group.Go(func() error {
		g.prober.Run(ctx)
		return ctx.Err()
	})
	if g.dns != nil {
		group.Go(func() error { return g.dns.Serve(ctx, g.sockets.dnsUDP, g.sockets.dnsTCP) })
	}
	if g.announcer != nil {
		group.Go(func() error { return g.announcer.Run(ctx) })
		group.Go(func() error { return g.weighHealth(ctx) })
	}
	return group.Wait()
}

// serve puts a config in effect.
func (g *Gateway) serve(next *stored) {
	g.proxy.Update(next.Config, next.Vantage)
	if g.prober.Update(next.Config); g.dns != nil {
		g.dns.Update(next.Config)
	}
	g.served.Store(next)
	g.configure.Do(func() { close(g.configured) })
	g.tell.Send()
}

// report names the config first, so that nothing in it is older than that.
func (g *Gateway) report() (r routing.Report) {
	if served := g.served.Load(); served != nil {
		r.Log, r.Seq = served.Config.Log, served.Config.Seq
	}
	g.proxy.Report(&r)
	if g.prober.Report(&r); g.announcer != nil {
		r.Troubles = append(r.Troubles, g.announcer.Troubles()...)
	}
	r.Trim()
	return r
}

// weighHealth has the shared address announced unless the gateway is both cut off and without a task of its own site's to serve.
func (g *Gateway) weighHealth(ctx context.Context) error {
	for {
		if g.announcer.SetHealthy(g.link.Load() != nil || len(g.proxy.Local()) > 0); !g.look.Wait(ctx, reportEvery) {
			return ctx.Err()
		}
	}
}
