package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	zoneLabel = "topology.kubernetes.io/zone"
	self      = `"labelSelector": {"matchLabels": {"app": "bench"}}`
	// Every task asks for these, and every node has four CPUs and 32 GiB.
	requests = `{"cpu": "100m", "memory": "500Mi"}`
)

// workload is one row.
type workload struct {
	name, title, target string
	nodes, tasks, apps  int
	rounds              int
	// constraints is JSON that fits both an app's spec and a pod's, with a comma before it.
	constraints string
	// single places the tasks one at a time. With uneven, no two nodes have the same load, and no two apps the same size.
	single, uneven bool
	// memory is set if that is reported, and so worth measuring with care.
	memory     bool
	offerEvery time.Duration
	// peerAs names the row whose figure for Kubernetes stands for this one's. alone has none.
	peerAs string
	alone  bool
}

func workloads(o options) []workload {
	all := []workload{
		{name: "apps", title: "10,000 tasks, as 100 apps", target: "100 times", tasks: 10_000, apps: 100, memory: true},
		{name: "singles", title: "10,000 tasks, each its own app, in one apply", target: "20 times", tasks: 10_000, apps: 10_000, peerAs: "apps"},
		{
			name: "apart", title: "2,000 with required anti-affinity by host", target: "100 times", tasks: 2000, apps: 1,
			constraints: `, "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{` + self + `, "topologyKey": "` + schemas.LabelHostname + `"}]}}`,
		},
		{
			name: "near", title: "5,000 with preferred affinity by zone", target: "100 times", tasks: 5000, apps: 1,
			constraints: `, "affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": {` + self + `, "topologyKey": "` + zoneLabel + `"}}]}}`,
		},
		{
			name: "spread", title: "5,000 spread over zones", target: "100 times", tasks: 5000, apps: 1,
			constraints: `, "topologySpreadConstraints": [{` + self + `, "maxSkew": 1, "topologyKey": "` + zoneLabel + `", "whenUnsatisfiable": "DoNotSchedule"}]`,
		},
		{name: "latency", title: "One task on an idle fleet", target: "half", single: true, rounds: 1},
		{name: "uneven", title: "The first row, with every node's load and every app's size different", tasks: 10_000, apps: 100, uneven: true, peerAs: "apps", alone: true},
		// Ten times the nodes offer a tenth as often, or their offers alone would take both cores.
		{name: "tenfold", title: "The first row, with ten times the tasks and nodes", nodes: 10 * o.nodes, tasks: 100_000, apps: 1000, memory: true, rounds: 1, offerEvery: 50 * time.Second, alone: true},
	}
	for i := range all {
		w := &all[i]
		w.tasks = int(float64(w.tasks) * o.share)
		if w.apps = max(1, int(float64(w.apps)*o.share)); w.single {
			w.tasks, w.apps = o.samples, o.samples
		}
		if w.nodes == 0 {
			w.nodes, w.offerEvery = o.nodes, schemas.DefaultTimings().OfferEvery()
		}
		if w.rounds == 0 {
			w.rounds = o.rounds
		}
	}
	return all
}

// manifests are admitted, as those are that skerry apply sends.
func (w workload) manifests() []schemas.Manifest {
	manifests := make([]schemas.Manifest, w.apps)
	for i := range manifests {
		resources := requests
		if w.uneven {
			resources = fmt.Sprintf(`{"cpu": "%dm", "memory": "%dMi"}`, 50+i, 450+i)
		}
		manifests[i], _ = kinds.Admit(schemas.Manifest{ // the server would refuse one that is not
			APIVersion: schemas.APIVersion, Kind: schemas.KindApp,
			Metadata: schemas.Metadata{Name: fmt.Sprint("app-", i), Namespace: "bench", Labels: map[string]string{"app": "bench"}},
			Spec:     json.RawMessage(fmt.Sprintf(`{"image": "pause", "replicas": %d, "resources": %s%s}`, w.tasks/w.apps, resources, w.constraints)),
		})
	}
	return manifests
}

func (w workload) pod(i int) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod-%d", "labels": {"app": "bench"}},
		"spec": {"containers": [{"name": "c", "image": "pause", "resources": {"requests": %s}}]%s}}`, i, requests, w.constraints)
}

func nodeID(i int) schemas.NodeID {
	return schemas.NodeID{Site: fmt.Sprint("zone-", i%zones), Host: fmt.Sprint("node-", i)}
}

func kubernetesNode(i int) string {
	const room = `{"cpu": "4", "memory": "32Gi", "pods": "110"}`
	id := nodeID(i)
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q, "labels": {%q: %[1]q, %[3]q: %q}},
		"status": {"capacity": %s, "allocatable": %[5]s, "conditions": [{"type": "Ready", "status": "True"}]}}`, id.Host, schemas.LabelHostname, zoneLabel, id.Site, room)
}
