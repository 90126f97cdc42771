package mesh

import (
	"context"
	"net/netip"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/server"
)

// ImportNothing keeps all that a GoBGP hears out of its table, so that it passes on and prefers no other's route.
func ImportNothing(s *server.BgpServer) error {
	return assign(s, api.PolicyDirection_POLICY_DIRECTION_IMPORT, api.RouteAction_ROUTE_ACTION_REJECT, &api.Statement{
		Name:       "own",
		Conditions: &api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL},
		Actions:    &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_ACCEPT},
	})
}

func assign(s *server.BgpServer, direction api.PolicyDirection, otherwise api.RouteAction, exception *api.Statement) error {
	policy := &api.Policy{Name: exception.Name, Statements: []*api.Statement{exception}}
	if err := s.AddPolicy(context.Background(), &api.AddPolicyRequest{Policy: policy}); err != nil {
		return err
	}
	return s.SetPolicyAssignment(context.Background(), &api.SetPolicyAssignmentRequest{
		Assignment: &api.PolicyAssignment{Name: "global", Direction: direction, DefaultAction: otherwise, Policies: []*api.Policy{policy}},
	})
}

// PathTo leaves the next hop unspecified, for which GoBGP puts the near end of each session.
func PathTo(prefix netip.Prefix) *apiutil.Path {
	nlri, _ := bgp.NewIPAddrPrefix(prefix) // both fail only on a zero value
	hop, _ := bgp.NewPathAttributeNextHop(netip.IPv4Unspecified())
	return &apiutil.Path{
		Family: bgp.RF_IPv4_UC, Nlri: nlri, Age: time.Now().Unix(),
		Attrs: []bgp.PathAttributeInterface{bgp.NewPathAttributeOrigin(bgp.BGP_ORIGIN_ATTR_TYPE_IGP), hop},
	}
}
