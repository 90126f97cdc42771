package kinds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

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
	// Alike counts the variants that were resolved only to come to Template.
	Alike int
}

// ResolveApp is Resolve with no inputs.
func ResolveApp(m schemas.Manifest) (App, error) { return Resolve(m, Inputs{}) }

// Resolve decodes an admitted App and resolves its quantities and config. It validates nothing, ignores
// unknown fields and passes over what inputs lack, because replay must open every manifest that any
// version admitted. The result shares its labels with m, and the bytes of its files with inputs.
func Resolve(m schemas.Manifest, inputs Inputs) (App, error) {
	var app App
	r := resolver{inputs: inputs, err: json.Unmarshal(m.Spec, &app.Spec)}
	app.Template = r.template(m.Metadata, &app.Spec)
	for _, group := range groupSites(app.Spec.Overrides) {
		spec := group.apply(&app.Spec)
		template := r.template(m.Metadata, spec)
		differs := !reflect.DeepEqual(&template, &app.Template)
		if !differs {
			app.Alike++
		}
		for _, site := range group.sites {
			if differs {
				put(&app.Sites, site, &template)
			}
			if spec.PerSite != app.Spec.PerSite {
				put(&app.PerSite, site, *spec.PerSite)
			}
		}
	}
	if app.Spec.Autoscale != nil {
		app.TargetBits = r.amount(bandwidthMeasure, app.Spec.Autoscale.TargetBandwidth)
	}
	if r.err != nil {
		return App{}, fmt.Errorf("resolve app %s/%s: %w", m.Metadata.Namespace, m.Metadata.Name, r.err)
	}
	return app, nil
}

// resolver makes templates, and keeps the first error.
type resolver struct {
	inputs Inputs
	err    error
}

func (r *resolver) amount(m measure, q schemas.Quantity) int64 {
	amount, err := m.resolve(q)
	r.err = cmp.Or(r.err, err)
	return amount
}

// template must go on giving the same bytes for the same spec, as their hash is stored.
func (r *resolver) template(meta schemas.Metadata, spec *schemas.AppSpec) schemas.Template {
	main := r.container(spec.Main(), spec.Volumes)
	t := schemas.Template{
		Tenant:           meta.Namespace,
		App:              meta.Name,
		Labels:           meta.Labels,
		Image:            main.Image,
		Command:          main.Command,
		Args:             main.Args,
		Env:              main.Env,
		BandwidthBits:    r.amount(bandwidthMeasure, spec.Resources.Bandwidth),
		ISPs:             spec.ISPs,
		Ports:            resolvePorts(spec),
		NodeSelector:     spec.NodeSelector,
		Affinity:         spec.Affinity,
		Tolerations:      spec.Tolerations,
		Spread:           spec.Spread,
		WhenDisconnected: cmp.Or(spec.WhenDisconnected, schemas.DisconnectedReplace),
		StopGraceSeconds: *cmp.Or(spec.TerminationGracePeriodSeconds, new(defaultGraceSeconds)),
		AwayGraceSeconds: spec.DisconnectedGracePeriodSeconds,
		HostNetwork:      spec.HostNetwork,
		Hostname:         spec.Hostname,
		Job:              spec.Job != nil,
		Restarted:        r.inputs.Restarted,
	}
	sum, larger := func(a, b int64) int64 { return a + b }, func(a, b int64) int64 { return max(a, b) }
	r.reserve(&t, spec.Resources, sum)
	for _, c := range spec.Sidecars {
		t.Sidecars = append(t.Sidecars, r.container(c, spec.Volumes))
		r.reserve(&t, c.Resources, sum)
	}
	for _, c := range spec.InitContainers {
		t.Init = append(t.Init, r.container(c, spec.Volumes))
		r.reserve(&t, c.Resources, larger)
	}
	if main.Limits.CPUMillis == t.Resources.CPUMillis && main.Limits.MemoryBytes == t.Resources.MemoryBytes {
		main.Limits = nil
	}
	if !reflect.ValueOf(main.Setup).IsZero() {
		t.Setup = new(main.Setup)
	}
	for _, volume := range spec.Volumes {
		if mounted(spec, volume.Name) {
			t.Volumes = append(t.Volumes, r.volume(volume))
		}
	}
	for _, ref := range spec.ImagePullSecrets {
		if _, secret, found := r.value(use{kind: schemas.KindSecret, name: ref.Name}, schemas.KeyRegistry); found {
			t.PullSecrets = append(t.PullSecrets, *secret)
		}
	}
	return t
}

// reserve joins what one container asks for with what the template has so far.
func (r *resolver) reserve(t *schemas.Template, asked schemas.Requests, join func(a, b int64) int64) {
	t.Resources.CPUMillis = join(t.Resources.CPUMillis, r.amount(cpuMeasure, asked.CPU))
	t.Resources.MemoryBytes = join(t.Resources.MemoryBytes, r.amount(memoryMeasure, asked.Memory))
	t.Resources.DiskBytes = join(t.Resources.DiskBytes, r.amount(diskMeasure, asked.Disk))
	for name, quantity := range asked.Extended {
		put(&t.Extended, name, join(t.Extended[name], r.amount(extendedMeasure(name), quantity)))
	}
}

// resolvePorts gives a port on the host's network the same number inside and out.
func resolvePorts(spec *schemas.AppSpec) []schemas.Port {
	if !spec.HostNetwork {
		return spec.Ports
	}
	ports := slices.Clone(spec.Ports)
	for i, port := range ports {
		ports[i].HostPort = cmp.Or(port.HostPort, port.ContainerPort)
	}
	return ports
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
