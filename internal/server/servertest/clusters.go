package servertest

import (
	"context"
	"slices"
	"sync"

	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// ClusterAgent is one that runs inside a test.
type ClusterAgent struct {
	Config server.ClusterAgent
	// Ended gets the error that it ends with.
	Ended <-chan error
	// Stop may be called more than once.
	Stop func()
}

// ClusterToken admits the agents of a cluster, which it makes if need be.
func (c *Centre) ClusterToken(name string) string {
	c.t.Helper()
	return c.Token(schemas.TokenRequest{Role: schemas.RoleCluster, Cluster: name}).Token
}

// StartClusterAgent does not wait for it to connect.
func (c *Centre) StartClusterAgent(config server.ClusterAgent) *ClusterAgent {
	c.t.Helper()
	config.Log = Logger(c.t)
	ctx, cancel := context.WithCancel(c.t.Context())
	ended := make(chan error, 1)
	var running sync.WaitGroup
	a := &ClusterAgent{Config: config, Ended: ended, Stop: func() { cancel(); running.Wait() }}
	c.t.Cleanup(a.Stop)
	agent, err := config.Open(ctx)
	if err != nil {
		c.t.Fatal(err)
	}
	running.Go(func() { ended <- agent.Run(ctx) })
	return a
}

// Attach starts a further agent of a cluster, and returns once it is connected.
func (c *Centre) Attach(name, kubeconfig string) *ClusterAgent {
	c.t.Helper()
	token := c.Token(schemas.TokenRequest{Role: schemas.RoleCluster, Cluster: name})
	a := c.StartClusterAgent(server.ClusterAgent{Token: token.Token, Name: "agent-" + token.ID, Kubeconfig: kubeconfig})
	c.AwaitCluster(name, "has its agent", func(cluster schemas.Cluster) bool {
		return slices.ContainsFunc(cluster.Agents, func(agent schemas.ClusterAgent) bool { return agent.Name == a.Config.Name })
	})
	return a
}

// AwaitCluster waits until something is true of one.
func (c *Centre) AwaitCluster(name, what string, check func(schemas.Cluster) bool) schemas.Cluster {
	c.t.Helper()
	return await.True(c.t, "the cluster "+name+" "+what, func() (bool, schemas.Cluster) {
		clusters, _ := c.Clusters(c.t.Context())
		at := slices.IndexFunc(clusters, func(cluster schemas.Cluster) bool { return cluster.Name == name })
		if at < 0 {
			return false, schemas.Cluster{}
		}
		return check(clusters[at]), clusters[at]
	})
}
