package bundle

import (
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

// MaxErrorBytes bounds an Error or a Trouble.
const MaxErrorBytes = 1024

const (
	maxNameBytes   = 253
	maxDeployments = 1000
	maxCount       = 10_000_000
	// maxAmount is beyond any cluster, and leaves room to sum and scale amounts.
	maxAmount = 1 << 52
)

// Bounded returns what an agent sent with every text and number within bounds, and only the owners that known is true of.
func (r *Report) Bounded(known func(owner string) bool) *Report {
	bounded := &Report{}
	if l := r.Load; l != nil {
		bounded.Load = &schemas.ClusterLoad{
			Nodes: count(l.Nodes), Pods: count(l.Pods), Capacity: amounts(l.Capacity), Requested: amounts(l.Requested),
			CPUPercent: min(count(l.CPUPercent), 100), MemoryPercent: min(count(l.MemoryPercent), 100), Measured: l.Measured,
		}
	}
	if r.Bundles != nil {
		bounded.Bundles = map[string]Status{}
	}
	for owner, sent := range r.Bundles {
		if !known(owner) {
			continue
		}
		status := Status{Version: report.Text(sent.Version, MaxErrorBytes), Error: report.Text(sent.Error, MaxErrorBytes)}
		if status.Error == "" && sent.Error != "" {
			status.Error = "it failed, and the agent does not say why"
		}
		for _, d := range sent.Deployments[:min(len(sent.Deployments), maxDeployments)] {
			status.Deployments = append(status.Deployments, Deployment{
				Namespace: report.Text(d.Namespace, maxNameBytes), Name: report.Text(d.Name, maxNameBytes), Observed: d.Observed,
				Replicas: count(d.Replicas), Updated: count(d.Updated), Ready: count(d.Ready), Unschedulable: count(d.Unschedulable),
				Trouble: report.Text(d.Trouble, MaxErrorBytes),
			})
		}
		bounded.Bundles[owner] = status
	}
	return bounded
}

func count(n int) int { return min(max(n, 0), maxCount) }

func amounts(r schemas.Resources) schemas.Resources {
	amount := func(n int64) int64 { return min(max(n, 0), maxAmount) }
	return schemas.Resources{CPUMillis: amount(r.CPUMillis), MemoryBytes: amount(r.MemoryBytes), DiskBytes: amount(r.DiskBytes)}
}
