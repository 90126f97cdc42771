package api

import (
	"context"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/grant"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

// Tunnels is the centre's end of the clusters' agents.
type Tunnels interface {
	// Agents has those that are connected to any server, once Informed is closed.
	Agents(cluster string) []schemas.ClusterAgent
	Informed() <-chan struct{}
	// Refused has those that lately asked for the name, and were of another cluster.
	Refused(cluster string) []schemas.ClusterAgent
}

func (s *Server) clusterRoutes(viewer, operator section) {
	route(viewer, "list-clusters", "GET /clusters", "List attached clusters; to a tenant, those that it may use", s.listClusters)
	route(viewer, "get-cluster-access", "GET /clusters/{name}/access", "Say how to reach a cluster's Kubernetes API, and as whom", s.clusterAccess)
	change(operator, "switch-cluster", "POST /clusters/{name}/switch", "Give a cluster's name to another, once its agents are gone", s.switchCluster)
	route(operator, "list-clustergrants", "GET /clustergrants", "List clustergrants", func(ctx context.Context, _ *struct{}) ([]schemas.Declared, error) {
		return s.declared(ctx, state.ObjectKey{Kind: schemas.KindClusterGrant})
	})
}

func (s *Server) listClusters(ctx context.Context, _ *struct{}) ([]schemas.Cluster, error) {
	list := func(st *state.State) ([]schemas.Cluster, error) {
		clusters := []schemas.Cluster{}
		for _, name := range slices.Sorted(maps.Keys(st.Clusters)) {
			if view := s.describeCluster(st, by(ctx), st.Clusters[name]); view.Granted || by(ctx).Tenant == "" || len(view.Spec.Tenants) > 0 {
				clusters = append(clusters, view)
			}
		}
		return clusters, nil
	}
	current, err := read(present(ctx), s, list)
	if err != nil || asOf(ctx) == nil {
		return current, err
	}
	// The log has no agents or load, and a grant that has since been withdrawn shows nothing.
	then, err := read(ctx, s, list)
	for i := range then {
		then[i].Agents, then[i].Refused, then[i].Load = []schemas.ClusterAgent{}, nil, nil
	}
	return slices.DeleteFunc(then, func(old schemas.Cluster) bool {
		return by(ctx).Tenant != "" && !slices.ContainsFunc(current, func(c schemas.Cluster) bool { return c.Name == old.Name })
	}), err
}

// describeCluster tells a tenant nothing of other tenants, or of the agents.
func (s *Server) describeCluster(st *state.State, to state.Token, cluster *state.Cluster) schemas.Cluster {
	view := schemas.Cluster{Name: cluster.Name, Labels: cluster.Labels, State: cluster.State, Since: cluster.Since, Agents: []schemas.ClusterAgent{}}
	_, view.Granted = grant.Of(st, to, cluster)
	agents := s.config.Tunnels.Agents(cluster.Name)
	if at := slices.IndexFunc(agents, func(a schemas.ClusterAgent) bool { return a.Load != nil && a.Trouble == "" }); at >= 0 {
		view.Load = agents[at].Load
	}
	if to.Tenant != "" {
		if view.Spec = (schemas.ClusterSpec{Tenants: []string{}, Unschedulable: cluster.Spec.Unschedulable}); cluster.Hosts(to.Tenant) {
			view.Spec.Tenants = []string{to.Tenant}
		}
		return view
	}
	view.UID, view.Spec, view.Agents, view.Manifest = cluster.UID, cluster.Spec, agents, new(st.Objects[state.ObjectKey{Kind: schemas.KindCluster, Name: cluster.Name}].Manifest)
	view.Refused = slices.DeleteFunc(s.config.Tunnels.Refused(cluster.Name), func(a schemas.ClusterAgent) bool { return a.UID == cluster.UID })
	return view
}

func (s *Server) clusterAccess(ctx context.Context, in *namePath) (schemas.ClusterAccess, error) {
	return read(ctx, s, func(st *state.State) (schemas.ClusterAccess, error) {
		access, granted := grant.Of(st, by(ctx), st.Clusters[in.Name])
		if !granted {
			return schemas.ClusterAccess{}, intent.Refuse(intent.NotFound, "%s", grant.Refusal(by(ctx), in.Name))
		}
		return schemas.ClusterAccess{
			Authority: string(s.config.Authority.Certificate()), ServerName: in.Name + schemas.ClusterDomain,
			User: access.User, Groups: access.Groups, Namespaces: append([]string{}, access.Namespaces...),
		}, nil
	})
}

type switchInput struct {
	Name string `path:"name"`
	Body schemas.ClusterSwitch
}

func (s *Server) switchCluster(ctx context.Context, in *switchInput) (schemas.Cluster, error) {
	select {
	case <-s.config.Tunnels.Informed():
	case <-ctx.Done():
		return schemas.Cluster{}, ctx.Err()
	}
	old := slices.DeleteFunc(s.config.Tunnels.Agents(in.Name), func(a schemas.ClusterAgent) bool { return a.UID == in.Body.UID })
	if len(old) > 0 {
		return schemas.Cluster{}, intent.Refuse(intent.Conflict, "the cluster %s still has %s connected, such as %s; stop them, or revoke their token, and then switch",
			in.Name, units.Count(len(old), "agent"), old[0].Name)
	}
	answering := intent.AnsweringAfter(ctx, func(st *state.State) schemas.Cluster { return s.describeCluster(st, by(ctx), st.Clusters[in.Name]) })
	if err := s.intents.SwitchCluster(answering, actor(ctx), in.Name, in.Body.UID); err != nil {
		return schemas.Cluster{}, err
	}
	return read(ctx, s, func(st *state.State) (schemas.Cluster, error) {
		if st.Clusters[in.Name] == nil {
			return schemas.Cluster{}, intent.MissingCluster(in.Name)
		}
		return s.describeCluster(st, by(ctx), st.Clusters[in.Name]), nil
	})
}
