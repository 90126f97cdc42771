package keeper

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// sumEvery is the least time between two sums over the Pods.
const sumEvery = 500 * time.Millisecond

// survey follows a cluster's nodes, Pods and Deployments.
type survey struct {
	*Keeper
	tell    func()
	changed wake.Signal
	load    atomic.Pointer[schemas.ClusterLoad]

	mu          sync.Mutex
	nodes       map[name]node
	pods        map[name]pod
	deployments map[name]deployment
	// used is by node, and empty where the cluster has no metrics.
	used map[string]schemas.Resources
	// troubles is by Deployment.
	troubles map[name]podTrouble
}

type podTrouble struct {
	unschedulable int
	// why is that of one Pod: always the same of those that have any, and an unschedulable one before others.
	why string
	pod string
}

func startSurvey(ctx context.Context, k *Keeper, tell func()) *survey {
	s := &survey{Keeper: k, tell: tell, changed: wake.New()}
	go follow(ctx, s, "/api/v1/nodes", "", nodeOf, &s.nodes)
	go follow(ctx, s, "/api/v1/pods", "status.phase!=Succeeded,status.phase!=Failed", podOf, &s.pods)
	go follow(ctx, s, "/apis/apps/v1/deployments", "", deploymentOf, &s.deployments)
	go s.measure(ctx)
	go func() {
		for s.changed.Wait(ctx, time.Hour) {
			s.sum()
			tell()
			wake.Sleep(ctx, sumEvery)
		}
	}()
	return s
}

// change runs what may change the survey, and reports whether it did.
func (s *survey) change(do func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if do() {
		s.changed.Send()
		s.tell()
	}
}

func (s *survey) measure(ctx context.Context) {
	type metrics struct {
		Items []struct {
			Metadata metav1.ObjectMeta   `json:"metadata"`
			Usage    corev1.ResourceList `json:"usage"`
		} `json:"items"`
	}
	for ; ctx.Err() == nil; wake.Sleep(ctx, s.pace.metricsEvery) {
		list, _ := get[metrics](ctx, s.client, "/apis/metrics.k8s.io/v1beta1/nodes") // without them, requests count
		used := map[string]schemas.Resources{}
		for _, item := range list.Items {
			used[item.Metadata.Name] = resourcesOf(item.Usage)
		}
		s.change(func() bool {
			s.used = used
			return true
		})
	}
}

func (s *survey) sum() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.troubles = map[name]podTrouble{}
	requested, load := map[string]schemas.Resources{}, &schemas.ClusterLoad{}
	for key, p := range s.pods {
		if on := p.node.Value(); s.nodes[name{name: on}].open {
			requested[on], load.Pods = requested[on].Plus(p.requests), load.Pods+1
		}
		if of := (name{key.namespace, p.deployment}); p.deployment != "" {
			s.troubles[of] = s.troubles[of].with(key.name, p)
		}
	}
	var used schemas.Resources
	for key, n := range s.nodes {
		if !n.open {
			continue
		}
		load.Nodes, load.Capacity, load.Requested = load.Nodes+1, load.Capacity.Plus(n.capacity), load.Requested.Plus(requested[key.name])
		// A node that has yet to be measured counts by its requests.
		if measured, is := s.used[key.name]; is {
			used, load.Measured = used.Plus(measured), true
		} else {
			used = used.Plus(requested[key.name])
		}
	}
	load.CPUPercent, load.MemoryPercent = percent(used.CPUMillis, load.Capacity.CPUMillis), percent(used.MemoryBytes, load.Capacity.MemoryBytes)
	if s.nodes != nil && s.pods != nil {
		s.load.Store(load)
	}
}

func percent(part, whole int64) int {
	if whole <= 0 {
		return 0
	}
	return int(min(100*float64(part)/float64(whole)+0.5, 100))
}

func (t podTrouble) with(name string, p pod) podTrouble {
	if t.pod == "" || p.unschedulable && t.unschedulable == 0 || p.unschedulable == (t.unschedulable > 0) && name < t.pod {
		t.pod, t.why = name, p.trouble
	}
	if p.unschedulable {
		t.unschedulable++
	}
	return t
}

// status is that of a Deployment now. Until the watch has caught up with how it was applied, that stands for it.
func (s *survey) status(applied deployment) bundle.Deployment {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, status := name{applied.Namespace, applied.Name}, applied.Deployment
	if watched, exists := s.deployments[key]; watched.uid == applied.uid && watched.generation >= applied.generation {
		status = watched.Deployment
	} else if !exists && s.deployments != nil {
		status = bundle.Deployment{Namespace: applied.Namespace, Name: applied.Name}
	}
	if trouble := s.troubles[key]; trouble.why != "" {
		status.Unschedulable, status.Trouble = trouble.unschedulable, trouble.why
	}
	return status
}
