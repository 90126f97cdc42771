package kinds

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// App is an admitted App manifest, decoded.
type App struct {
	Spec     schemas.AppSpec
	Template schemas.Template
	// Sites has the templates of the sites that have overrides. Sites with the same overrides share one.
	Sites map[string]*schemas.Template
	// PerSite has the replicas of the sites that override them, and TargetBits is that of its Autoscale.
	PerSite    map[string]int
	TargetBits int64
}

// ResolveApp decodes an admitted App and resolves its quantities. It validates
// nothing and ignores unknown fields, because replay must open every manifest
// that any version admitted. The result shares its labels with m.
func ResolveApp(m schemas.Manifest) (App, error) {
	var spec schemas.AppSpec
	decodeErr := json.Unmarshal(m.Spec, &spec)
	cpu, cpuErr := cpuMeasure.resolve(spec.Resources.CPU)
	memory, memoryErr := memoryMeasure.resolve(spec.Resources.Memory)
	disk, diskErr := diskMeasure.resolve(spec.Resources.Disk)
	bandwidth, bandwidthErr := bandwidthMeasure.resolve(spec.Resources.Bandwidth)
	extended, extendedErr := resolveExtended(spec.Resources.Extended)
	if err := cmp.Or(decodeErr, cpuErr, memoryErr, diskErr, bandwidthErr, extendedErr); err != nil {
		return App{}, fmt.Errorf("resolve app %s/%s: %w", m.Metadata.Namespace, m.Metadata.Name, err)
	}

	grace := defaultGraceSeconds
	if spec.TerminationGracePeriodSeconds != nil {
		grace = *spec.TerminationGracePeriodSeconds
	}
	return App{Spec: spec, Template: schemas.Template{
		Tenant:           m.Metadata.Namespace,
		App:              m.Metadata.Name,
		Labels:           m.Metadata.Labels,
		Image:            spec.Image,
		Command:          spec.Command,
		Args:             spec.Args,
		Env:              spec.Env,
		Resources:        schemas.Resources{CPUMillis: cpu, MemoryBytes: memory, DiskBytes: disk},
		Extended:         extended,
		BandwidthBits:    bandwidth,
		ISPs:             spec.ISPs,
		Ports:            spec.Ports,
		NodeSelector:     spec.NodeSelector,
		Affinity:         spec.Affinity,
		Tolerations:      spec.Tolerations,
		Spread:           spec.Spread,
		WhenDisconnected: cmp.Or(spec.WhenDisconnected, schemas.DisconnectedReplace),
		StopGraceSeconds: grace,
		AwayGraceSeconds: spec.DisconnectedGracePeriodSeconds,
	}}, nil
}

// DescribeScale says how many tasks an admitted app wants.
func DescribeScale(spec *schemas.AppSpec) string {
	switch {
	case spec.Replicas != nil:
		return units.Count(*spec.Replicas, "replica")
	case spec.PerSite != nil:
		return units.Count(*spec.PerSite, "replica") + " per site"
	}
	return "on every node"
}
