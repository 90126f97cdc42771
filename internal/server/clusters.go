package server

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/services/clusters"
	"github.com/skerry-edge/skerry/services/clusters/ingresses"
	"github.com/skerry-edge/skerry/services/clusters/keeper"
	"github.com/skerry-edge/skerry/services/clusters/nodelabels"
	"github.com/skerry-edge/skerry/services/tunnel/agent"
)

func (l *life) keepClusters(ctx context.Context) error {
	select {
	case <-l.api.Serving():
	case <-ctx.Done():
		return ctx.Err()
	}
	return clusters.Run(ctx, clusters.Config{
		Bus: l.bus, View: l.view, Keys: l.keys, Reach: l.tunnels, Log: l.Log,
		Also: []func(context.Context, clusters.Record) error{
			ingresses.Centre{View: l.view, Intents: l.api.Intents(), Reach: l.tunnels, Log: l.Log}.Lead,
			nodelabels.Centre{View: l.view, Reach: l.tunnels, Log: l.Log}.Lead,
		},
	})
}

// ClusterAgent describes the process that runs in an attached cluster.
type ClusterAgent struct {
	Token, Name string
	// Kubeconfig is empty in a Pod.
	Kubeconfig string
	// TunnelOnly keeps it from doing anything as itself but read the cluster's ID.
	TunnelOnly bool
	Log        *slog.Logger
}

// Open returns an agent with all its parts, which last until ctx ends. It is yet to be run.
func (c ClusterAgent) Open(ctx context.Context) (*agent.Agent, error) {
	cluster, err := kube.Open(c.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config := agent.Config{Token: c.Token, Name: c.Name, Cluster: cluster, Log: c.Log}
	if !c.TunnelOnly {
		routes := http.NewServeMux()
		config.Routes, config.Load = routes, keeper.Start(ctx, routes, cluster, agent.Namespace, c.Log).Load
		ingresses.Start(ctx, routes, cluster, c.Log)
		nodelabels.Start(ctx, routes, cluster, c.Log)
	}
	return agent.New(config)
}
