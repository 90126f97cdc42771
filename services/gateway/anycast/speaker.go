package anycast

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/server"

	"github.com/skerry-edge/skerry/internal/nodenet/mesh"
)

const (
	// holdSeconds is the least that BGP allows, and redialSeconds the least that GoBGP does.
	holdSeconds   = 3
	redialSeconds = 2
	// maxPrefixes bounds what a router may send. None of it is used, but GoBGP keeps it.
	maxPrefixes = 4096
)

// speaker is a GoBGP that only dials, and into whose table nothing that it hears enters.
type speaker struct{ bgp *server.BgpServer }

func (a *Announcer) newSpeaker() (*speaker, error) {
	s := &speaker{server.NewBgpServer(server.LoggerOption(mesh.BGPLogger(a.config.Log, failureIn, a.noteFailure), nil))}
	go s.bgp.Serve()
	err := s.start(a.config)
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *speaker) start(config Config) error {
	ctx := context.Background()
	global := &api.Global{Asn: config.Routers[0].LocalAS, RouterId: identifier(config).String(), ListenPort: -1, Families: []uint32{0}} // IPv4 unicast
	if err := s.bgp.StartBgp(ctx, &api.StartBgpRequest{Global: global}); err != nil {
		return err
	}
	if err := mesh.ImportNothing(s.bgp); err != nil {
		return err
	}
	for _, router := range config.Routers {
		if err := s.bgp.AddPeer(ctx, &api.AddPeerRequest{Peer: peerOf(router, config.Source)}); err != nil {
			return fmt.Errorf("router %s: %w", router.Address.Addr(), err)
		}
	}
	return nil
}

// identifier is the address from which the first router is dialled. While there is no way there, any number serves.
func identifier(config Config) netip.Addr {
	if config.Source.IsValid() {
		return config.Source
	}
	conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(config.Routers[0].Address)) // this sends nothing
	if err != nil {
		return netip.AddrFrom4([4]byte{10, byte(rand.Uint32()), byte(rand.Uint32()), byte(rand.Uint32())})
	}
	defer func() { _ = conn.Close() }()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}

func peerOf(router mesh.Router, source netip.Addr) *api.Peer {
	unicast, transport := &api.Family{Afi: api.Family_AFI_IP, Safi: api.Family_SAFI_UNICAST}, &api.Transport{RemotePort: uint32(router.Address.Port())}
	if source.IsValid() {
		transport.LocalAddress = source.String()
	}
	return &api.Peer{
		Conf:      &api.PeerConf{NeighborAddress: router.Address.Addr().String(), PeerAsn: router.AS, LocalAsn: router.LocalAS, AuthPassword: router.Password},
		Transport: transport,
		Timers:    &api.Timers{Config: &api.TimersConfig{ConnectRetry: redialSeconds, HoldTime: holdSeconds, KeepaliveInterval: holdSeconds / 3}},
		AfiSafis:  []*api.AfiSafi{{Config: &api.AfiSafiConfig{Family: unicast, Enabled: true}, PrefixLimits: &api.PrefixLimit{Family: unicast, MaxPrefixes: maxPrefixes}}},
	}
}

// stop ends the sessions, at which routers drop their routes.
func (s *speaker) stop() {
	_ = s.bgp.StopBgp(context.Background(), &api.StopBgpRequest{}) // it fails only if it never started
	s.bgp.Stop()
}

func (s *speaker) announce(addresses []netip.Addr, wanted bool) error {
	var paths []*apiutil.Path
	for _, address := range addresses {
		paths = append(paths, mesh.PathTo(netip.PrefixFrom(address, address.BitLen())))
	}
	if !wanted {
		return s.bgp.DeletePath(apiutil.DeletePathRequest{Paths: paths})
	}
	_, err := s.bgp.AddPath(apiutil.AddPathRequest{Paths: paths})
	return err
}

func (s *speaker) established() map[netip.Addr]bool {
	routers := map[netip.Addr]bool{}
	_ = s.bgp.ListPeer(context.Background(), &api.ListPeerRequest{}, func(peer *api.Peer) { // if it fails, none is known to be up
		if address, err := netip.ParseAddr(peer.GetConf().GetNeighborAddress()); err == nil && peer.GetState().GetSessionState() == api.PeerState_SESSION_STATE_ESTABLISHED {
			routers[address] = true
		}
	})
	return routers
}
