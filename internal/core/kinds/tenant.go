package kinds

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"strconv"

	"github.com/skerry-edge/skerry/schemas"
)

// Amounts is by the names below, and those of extended resources.
type Amounts map[string]int64

// What a quota counts.
const (
	Apps      = "apps"
	Tasks     = "tasks"
	CPU       = "cpu"
	Memory    = "memory"
	Disk      = "disk"
	Bandwidth = "bandwidth"
)

// Tenant is an admitted Tenant manifest, decoded.
type Tenant struct {
	Quota               Amounts
	MaxPriority         int
	CrossTenantAffinity bool
	Allow               schemas.HostAccess
}

func admitTenant(_ string, spec *schemas.TenantSpec, errs *FieldErrors) {
	for i, count := range []*int{spec.Quota.Apps, spec.Quota.Tasks} {
		if count != nil {
			errs.checkRange(Path("spec.quota").Field([]string{Apps, Tasks}[i]), *count, 0, math.MaxInt32)
		}
	}
	// To an app 0 is the same as nothing, and to a quota it is not.
	limits := &spec.Quota.Resources
	asked := limits.All()
	admitRequests("spec.quota.resources", limits, errs)
	for name, amount := range map[string]*schemas.Quantity{CPU: &limits.CPU, Memory: &limits.Memory, Disk: &limits.Disk, Bandwidth: &limits.Bandwidth} {
		if asked[name] != "" {
			*amount = cmp.Or(*amount, "0")
		}
		delete(asked, name)
	}
	for name := range asked {
		asked[name] = cmp.Or(limits.Extended[name], "0")
	}
	if len(asked) > 0 {
		limits.Extended = asked
	}
	errs.checkRange("spec.maxPriority", spec.MaxPriority, math.MinInt32, math.MaxInt32)
	admitAllow(&spec.Allow, errs)
}

// ResolveTenant decodes an admitted Tenant. Like ResolveApp, it validates nothing.
func ResolveTenant(m schemas.Manifest) (Tenant, error) {
	var spec schemas.TenantSpec
	if err := json.Unmarshal(m.Spec, &spec); err != nil {
		return Tenant{}, err
	}
	tenant := Tenant{Quota: Amounts{}, MaxPriority: spec.MaxPriority, CrossTenantAffinity: spec.CrossTenantAffinity, Allow: spec.Allow}
	for name, count := range map[string]*int{Apps: spec.Quota.Apps, Tasks: spec.Quota.Tasks} {
		if count != nil {
			tenant.Quota[name] = int64(*count)
		}
	}
	for name, quantity := range spec.Quota.Resources.All() {
		var err error
		if tenant.Quota[name], err = measureOf(name).resolve(quantity); err != nil {
			return Tenant{}, err
		}
	}
	return tenant, nil
}

func measureOf(name string) measure {
	for _, m := range []measure{cpuMeasure, memoryMeasure, diskMeasure, bandwidthMeasure} {
		if m.name == name {
			return m
		}
	}
	return extendedMeasure(name)
}

// Format writes one of Amounts as a manifest would.
func Format(name string, amount int64) string {
	if name == Apps || name == Tasks {
		return strconv.FormatInt(amount, 10)
	}
	return string(measureOf(name).format(amount))
}

// AmountsOf is what one task counts for: the larger of what it reserves and what it may use.
// Its cpu or memory is 0 if any of its containers has no limit on that.
func AmountsOf(t *schemas.Template) Amounts {
	each := Amounts{Tasks: 1, CPU: t.Resources.CPUMillis, Memory: t.Resources.MemoryBytes, Disk: t.Resources.DiskBytes, Bandwidth: t.BandwidthBits}
	maps.Copy(each, t.Extended)
	if t.Setup != nil || len(t.Sidecars)+len(t.Init) > 0 {
		each[CPU] = mostUsed(t, func(r *schemas.Resources) int64 { return r.CPUMillis })
		each[Memory] = mostUsed(t, func(r *schemas.Resources) int64 { return r.MemoryBytes })
	}
	return each
}

func mostUsed(t *schemas.Template, of func(*schemas.Resources) int64) (most int64) {
	for i, c := range t.Containers() {
		switch {
		case c.Limits == nil || of(c.Limits) == 0:
			return 0
		case i <= len(t.Sidecars):
			most += of(c.Limits)
		default:
			most = max(most, of(c.Limits))
		}
	}
	return max(most, of(&t.Resources))
}

// Add counts some tasks. A sum too large to hold stays at the largest that can be.
func (a Amounts) Add(each Amounts, tasks int) {
	for name, amount := range each {
		if tasks > 0 && amount > (math.MaxInt64-a[name])/int64(tasks) {
			a[name] = math.MaxInt64
		} else {
			a[name] += amount * int64(tasks)
		}
	}
}
