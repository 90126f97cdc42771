package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/nodenet"
	"github.com/skerry-edge/skerry/internal/nodenet/mesh"
	"github.com/skerry-edge/skerry/internal/nodenet/names"
	"github.com/skerry-edge/skerry/schemas"
)

// enforceRetry is the wait after rules could not be installed.
const enforceRetry = time.Second

// routed is the parts of a routed node's network, as they were opened for one setting.
type routed struct {
	setting
	kernel nodenet.Network
	mesh   *mesh.Mesh
	// stop ends their loops, and leaves the kernel as it is.
	stop func()
}

// setting is what those parts take from the machine's addresses, which may change.
type setting struct {
	lan   netip.Prefix
	lines []nodenet.Line
}

func checkLAN(lan string) error {
	address, err := netip.ParseAddr(lan)
	switch {
	case lan == "":
	case err != nil:
		if _, err := net.InterfaceByName(lan); err != nil {
			return fmt.Errorf("--lan is %q; give one of this machine's IPv4 addresses or interfaces", lan)
		}
	case !address.Is4() || !slices.ContainsFunc(interfaceAddresses(), func(own interfaceAddress) bool { return own.address == address }):
		return fmt.Errorf("--lan is %s, which is not one of this machine's IPv4 addresses", lan)
	}
	return nil
}

// networkSetting keeps to the last LAN address, if there is one, for as long as the machine has it.
func (a *Agent) networkSetting(ctx context.Context, last *setting) setting {
	var s setting
	var urls []string
	a.locked(func() {
		urls = a.self.URLs
		for _, line := range a.site.lines {
			public, _ := netip.ParseAddr(line.Address) // it was made from one
			// A node's one line needs no routes of its own, unless the operator has said where it is.
			if given := a.config.Lines; len(given) == 0 || len(given) == 1 && given[0].Interface == "" && !line.gateway.IsValid() {
				line.device = ""
			}
			s.lines = append(s.lines, nodenet.Line{ISP: line.ISP, Device: line.device, Local: line.local, Public: public, Gateway: line.gateway})
		}
	})
	own := slices.DeleteFunc(interfaceAddresses(), func(own interfaceAddress) bool { return !own.address.Is4() })
	find := func(wanted func(interfaceAddress) bool) {
		if i := slices.IndexFunc(own, wanted); i >= 0 && !s.lan.IsValid() {
			s.lan = netip.PrefixFrom(own[i].address, own[i].bits)
		}
	}
	// Other machines would not reach a loopback address, so that is the last resort.
	try := func(address netip.Addr) {
		find(func(own interfaceAddress) bool { return own.address == address && !address.IsLoopback() })
	}
	if lan := a.config.Network.LAN; lan != "" {
		find(func(own interfaceAddress) bool { return own.device == lan || own.address.String() == lan })
	} else {
		if last != nil {
			try(last.lan.Addr())
		}
		if !s.lan.IsValid() {
			try(routeTowards(ctx, urls))
		}
		try(a.network.formerAddress(a.config.Node.Host))
		global, _ := nodenet.Survey()
		for _, prefix := range global {
			try(prefix.Addr())
		}
	}
	s.lan = cmp.Or(s.lan, netip.MustParsePrefix("127.0.0.1/8"))
	return s
}

// openNetwork takes the place of the parts that are open, if any.
func (a *Agent) openNetwork(ctx context.Context, s setting) (err error) {
	n := a.network
	n.using.Lock()
	defer n.using.Unlock()
	if n.open != nil {
		n.open.stop()
	}
	var loops sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	open := &routed{setting: s, stop: func() { cancel(); loops.Wait() }}
	defer func() {
		if err != nil {
			open.stop()
		}
	}()
	open.mesh, err = mesh.Open(mesh.Config{
		Owner: n.owner, DataDir: n.dir, Node: a.config.Node, Address: s.lan.Addr(), Routers: a.config.Network.Routers, Log: n.log,
		Changed: func() {
			n.locked(func() { n.peers = &schemas.Peers{Peers: open.mesh.Peers()} })
			a.tell.Send()
		},
	})
	if err != nil {
		return err
	}
	loops.Go(func() { open.mesh.Run(ctx) })
	resolver, err := names.Open(names.Config{DataDir: n.dir, Log: n.log, Lookup: func(from netip.Addr, name string) netpolicy.Answer {
		if v := n.view.Load(); v != nil {
			return v.site.Lookup(from, name, open.mesh.Ready)
		}
		return netpolicy.Answer{}
	}})
	if err != nil {
		return err
	}
	loops.Go(func() { resolver.Run(ctx) })
	if open.kernel, err = nodenet.Open(nodenet.Config{Owner: n.owner, DataDir: n.dir, Lines: s.lines, ResolverPort: resolver.Port(), Log: n.log}); err != nil {
		return err
	}
	loops.Go(func() { open.kernel.Keep(ctx, func(err error) { a.networkTrouble(1, err) }) })
	n.open = open
	n.locked(func() {
		n.enforced, n.troubles, n.description, n.peers = nil, [2]error{}, open.describe(), &schemas.Peers{Peers: open.mesh.Peers()}
		if n.serving != nil {
			open.mesh.SetReady(n.serving)
		}
	})
	return nil
}

func (r *routed) describe() *schemas.NodeNetwork {
	description := &schemas.NodeNetwork{Mode: schemas.NetworkRouted, Address: r.lan.String()}
	description.Port, description.Key = r.mesh.Identity()
	description.Addresses, description.Ephemeral = surveyAddresses(r.lan.Addr())
	return description
}

// surveyAddresses has the machine's addresses but one.
func surveyAddresses(but netip.Addr) (addresses []string, ephemeral schemas.PortRange) {
	prefixes, ephemeral := nodenet.Survey()
	for _, prefix := range prefixes {
		if prefix.Addr() != but && len(addresses) < report.MaxAddresses {
			addresses = append(addresses, prefix.Addr().String())
		}
	}
	return addresses, ephemeral
}

func (a *Agent) networkTrouble(which int, err error) {
	var before error
	a.network.locked(func() { before, a.network.troubles[which] = a.network.troubles[which], err })
	switch {
	case err != nil && before == nil:
		a.log.Error("cannot install the network's rules; no task starts until that works", "error", err)
	case err == nil && before != nil:
		a.log.Info("the network's rules are installed again")
	}
	a.tell.Send()
}

// keepNetwork enforces each view, and follows the machine's addresses, until ctx ends.
func (a *Agent) keepNetwork(ctx context.Context) {
	n := a.network
	select {
	case <-ctx.Done():
		return
	case <-n.decided:
	}
	if n.mode() != schemas.NetworkRouted {
		return
	}
	// Only this goroutine now changes n.open.
	defer func() { n.open.stop() }()
	closed := false
	for surveyed, wait := time.Now(), time.Duration(0); n.changed.Wait(ctx, wait); {
		var err error
		if closed || time.Since(surveyed) >= surveyEvery {
			if s := a.networkSetting(ctx, &n.open.setting); closed || s.lan != n.open.lan || !slices.Equal(s.lines, n.open.lines) {
				err = a.openNetwork(ctx, s)
			}
			if surveyed, closed = time.Now(), err != nil; !closed {
				description := n.open.describe()
				n.locked(func() { n.description = description })
			}
		}
		if err == nil {
			err = n.enforce(a.config.Node.Host)
		}
		if a.networkTrouble(0, err); err != nil {
			wait = enforceRetry
		} else {
			wait = surveyEvery - time.Since(surveyed)
		}
	}
}

// resetNetwork undoes all that a routed node has done to the kernel, and removes the files of that.
func resetNetwork(owner, dir string) error {
	if err := errors.Join(nodenet.Reset(owner, dir), mesh.Reset(owner, dir), names.Reset(dir)); err != nil {
		return err
	}
	return removeFiles(dir, viewFile, nodenet.DamagedFile)
}
