package clusters

import (
	"context"
	"sync"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// link stands between the leader and the loop that calls one cluster, so that neither waits for the other.
type link struct {
	leader    *leader
	name, uid string
	stop      context.CancelFunc
	changed   wake.Signal

	mu sync.Mutex
	// agent is the Instance to call on. While it is empty, or set is nil, nothing is sent.
	agent string
	set   *set
	last  heard
	// interrupt ends the wait for news, and abandon any call to the agent.
	interrupt, abandon context.CancelFunc
}

// heard is the last that is known of a cluster. At most one field is set.
type heard struct {
	report     *bundle.Report
	ahead      *schemas.Held
	tunnelOnly bool
}

func newLink(ctx context.Context, l *leader, cluster *state.Cluster, running *sync.WaitGroup) *link {
	k := &link{leader: l, name: cluster.Name, uid: cluster.UID, changed: wake.New(), interrupt: func() {}, abandon: func() {}}
	ctx, k.stop = context.WithCancel(ctx)
	running.Go(func() { k.run(ctx) })
	return k
}

// serves reports whether its name is still that of the cluster that it was made for.
func (k *link) serves(s *state.State) bool {
	cluster := s.Clusters[k.name]
	return cluster != nil && cluster.UID == k.uid
}

func (k *link) aim(agent string, tunnelOnly bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if tunnelOnly != k.last.tunnelOnly {
		k.last = heard{tunnelOnly: tunnelOnly}
	}
	if agent != k.agent {
		k.agent = agent
		k.abandon()
		k.changed.Send()
	}
}

func (k *link) want(next *set) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if next != k.set {
		k.set = next
		k.interrupt()
		k.changed.Send()
	}
}

func (k *link) wanted() *set {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.set
}

func (k *link) heard() heard {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.last
}

func (k *link) hear(agent string, h heard) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if agent == k.agent {
		k.last = h
		k.leader.work.Send()
	}
}

// next returns whom to call with what. calling ends once another agent is to be called, and waiting also once the set changes.
func (k *link) next(ctx context.Context) (agent string, wanted *set, calling, waiting context.Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.abandon()
	calling, k.abandon = context.WithCancel(ctx)
	waiting, k.interrupt = context.WithCancel(calling)
	return k.agent, k.set, calling, waiting
}
