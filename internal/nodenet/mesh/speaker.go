package mesh

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/server"
)

const (
	// nodeHoldSeconds is the least that BGP allows. A session that ends on a busy machine loses nothing.
	nodeHoldSeconds   = 3
	routerHoldSeconds = 30
	// restartSeconds is how long a router is asked to keep the routes of an agent that has stopped.
	restartSeconds = 3600
	// redialSeconds is the least that GoBGP allows, and it waits as long before it first dials.
	redialSeconds = 2
	// maxPrefixes is well above the blocks and tasks that a node can have.
	maxPrefixes = 4096
)

var unicast = &api.Family{Afi: api.Family_AFI_IP, Safi: api.Family_SAFI_UNICAST}

// speaker is one GoBGP. Nothing that it hears enters its table.
type speaker struct {
	bgp       *server.BgpServer
	announced map[netip.Prefix]bool
}

// session is what it takes to reach a peer.
type session struct {
	speaker     *speaker
	from        netip.Addr
	to          netip.AddrPort
	as, localAS uint32
	password    string
}

func (m *Mesh) newSpeaker(listens bool) (*speaker, error) {
	s := &speaker{announced: map[netip.Prefix]bool{}}
	s.bgp = server.NewBgpServer(server.LoggerOption(BGPLogger(m.config.Log, failureIn, m.failedBy(s)), nil))
	go s.bgp.Serve()

	// Of the nodes at one address, each needs an identifier of its own, and only one has the usual port.
	alias := aliasOf(m.config.Node)
	global := &api.Global{Asn: meshAS, RouterId: alias.String(), ListenPort: -1, Families: []uint32{0}} // the first family is IPv4 unicast
	if m.port == bgpPort && !m.config.Address.IsLoopback() {
		global.RouterId = m.config.Address.String()
	}
	if listens {
		global.ListenPort, global.ListenAddresses = int32(m.port), []string{m.config.Address.String(), alias.String()}
	}
	err := s.bgp.StartBgp(context.Background(), &api.StartBgpRequest{Global: global})
	if err == nil {
		err = ImportNothing(s.bgp)
	}
	if err == nil && listens && len(m.config.Routers) > 0 {
		err = s.keepTasksFrom(m.config.Routers)
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *speaker) keepTasksFrom(routers []Router) error {
	tasks := &api.DefinedSet{
		DefinedType: api.DefinedType_DEFINED_TYPE_PREFIX, Name: "tasks", Prefixes: []*api.Prefix{{IpPrefix: "0.0.0.0/0", MaskLengthMin: 32, MaskLengthMax: 32}},
	}
	neighbours := &api.DefinedSet{DefinedType: api.DefinedType_DEFINED_TYPE_NEIGHBOR, Name: "routers"}
	for _, r := range routers {
		neighbours.List = append(neighbours.List, netip.PrefixFrom(r.Address.Addr(), 32).String())
	}
	for _, set := range []*api.DefinedSet{tasks, neighbours} {
		if err := s.bgp.AddDefinedSet(context.Background(), &api.AddDefinedSetRequest{DefinedSet: set}); err != nil {
			return err
		}
	}
	return assign(s.bgp, api.PolicyDirection_POLICY_DIRECTION_EXPORT, api.RouteAction_ROUTE_ACTION_ACCEPT, &api.Statement{
		Name: "tasks-to-routers",
		Conditions: &api.Conditions{
			PrefixSet:   &api.MatchSet{Type: api.MatchSet_TYPE_ANY, Name: tasks.Name},
			NeighborSet: &api.MatchSet{Type: api.MatchSet_TYPE_ANY, Name: neighbours.Name},
		},
		Actions: &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_REJECT},
	})
}

// stop closes the sessions without a word, as a crash would, so that routers keep their routes.
func (s *speaker) stop() {
	_ = s.bgp.StopBgp(context.Background(), &api.StopBgpRequest{AllowGracefulRestart: true})
	s.bgp.Stop()
}

func (s *speaker) announce(prefixes map[netip.Prefix]bool) error {
	var added, withdrawn []*apiutil.Path
	for prefix := range prefixes {
		if !s.announced[prefix] {
			added = append(added, PathTo(prefix))
		}
	}
	for prefix := range s.announced {
		if !prefixes[prefix] {
			withdrawn = append(withdrawn, PathTo(prefix))
		}
	}
	if len(added) > 0 {
		if _, err := s.bgp.AddPath(apiutil.AddPathRequest{Paths: added}); err != nil {
			return err
		}
	}
	if len(withdrawn) > 0 {
		if err := s.bgp.DeletePath(apiutil.DeletePathRequest{Paths: withdrawn}); err != nil {
			return err
		}
	}
	s.announced = prefixes
	return nil
}

// start offers graceful restart to nodes too, as GoBGP otherwise does not mark the end of its routes.
// To a router it always claims to have restarted, which is how GoBGP says that the node went on forwarding.
func (s session) start(router, waits bool) error {
	hold, transport := uint64(nodeHoldSeconds), &api.Transport{RemotePort: uint32(s.to.Port()), PassiveMode: waits}
	if router {
		hold = routerHoldSeconds
	} else {
		transport.LocalAddress = s.from.String()
	}
	err := s.speaker.bgp.AddPeer(context.Background(), &api.AddPeerRequest{Peer: &api.Peer{
		Conf:            &api.PeerConf{NeighborAddress: s.to.Addr().String(), PeerAsn: s.as, LocalAsn: s.localAS, AuthPassword: s.password},
		Transport:       transport,
		Timers:          &api.Timers{Config: &api.TimersConfig{ConnectRetry: redialSeconds, HoldTime: hold, KeepaliveInterval: hold / 3}},
		GracefulRestart: &api.GracefulRestart{Enabled: true, RestartTime: restartSeconds, LocalRestarting: router, DeferralTime: 1},
		AfiSafis: []*api.AfiSafi{{
			Config:            &api.AfiSafiConfig{Family: unicast, Enabled: true},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: true}},
			PrefixLimits:      &api.PrefixLimit{Family: unicast, MaxPrefixes: maxPrefixes},
		}},
	}})
	if err != nil {
		return fmt.Errorf("start the session: %w", err)
	}
	return nil
}

func (s session) end() {
	_ = s.speaker.bgp.DeletePeer(context.Background(), &api.DeletePeerRequest{Address: s.to.Addr().String()}) // it fails only if there is none
}
