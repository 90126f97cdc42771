package intent

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// deployerQuota bounds what a tenant's own quota does not, for its deployers.
var deployerQuota = kinds.Amounts{kinds.Apps: 1000, kinds.Tasks: 10_000}

const maxConfigs = 1000

// Permit refuses the manifests that a token may not apply, whatever they would come to.
func Permit(by state.Token, manifests []schemas.Manifest) error {
	for _, m := range manifests {
		if err := mayChange(by, state.KeyOf(m)); err != nil {
			return err
		}
	}
	return nil
}

func mayChange(by state.Token, key state.ObjectKey) error {
	switch kind, _ := kinds.Lookup(key.Kind); {
	case kind.Grants && by.Role != schemas.RoleAdmin:
		return Refuse(Forbidden, "forbidden: only an admin may change %s", kind.Plural)
	case by.Tenant == "":
	case !kind.Tenanted:
		return Refuse(Forbidden, "forbidden: %s belong to the whole fleet, and this token is for the tenant %s", kind.Plural, by.Tenant)
	case key.Tenant != by.Tenant:
		return Refuse(Forbidden, "forbidden: the %s %.80s is in the tenant %.80s, and this token is for %s; change its metadata.namespace", strings.ToLower(key.Kind), key.Name, key.Tenant, by.Tenant)
	}
	return nil
}

// withinQuota refuses changes that would take a tenant over its quota. One that is over already may still shrink.
func withinQuota(s *state.State, by state.Token, changes []state.Event) error {
	// In changed, nil stands for an app that is deleted.
	tenants, changed := map[string]kinds.Tenant{}, map[string]map[state.AppKey]*state.App{}
	for _, e := range changes {
		if m := e.Object.Manifest; m != nil && m.Kind == schemas.KindTenant {
			tenants[m.Metadata.Name], _ = kinds.ResolveTenant(*m) // it was admitted
		}
	}
	given, configs := maps.Clone(tenants), map[string]int{}
	for i := range changes {
		e := &changes[i]
		tenant, declared := given[e.Tenant]
		if !declared {
			tenant, declared = s.Tenants[e.Tenant]
		}
		tenants[e.Tenant] = tenant
		bounded := by.Tenant != "" || len(tenant.Quota) > 0
		if e.App != "" && bounded && changed[e.Tenant] == nil {
			changed[e.Tenant] = map[state.AppKey]*state.App{}
		}
		switch deleted := e.Object.Manifest == nil; {
		case e.App == "" && e.Object.Key.Kind != schemas.KindConfigMap && e.Object.Key.Kind != schemas.KindSecret:
		case e.App == "" && deleted:
			configs[e.Tenant]--
		case e.App == "" && e.Reason == string(schemas.OutcomeCreated):
			configs[e.Tenant]++
		case deleted && bounded:
			changed[e.Tenant][e.AppKey()] = nil
		}
		if e.App == "" || e.Object.Manifest == nil {
			continue
		}
		app, old := e.Object.App(), s.LiveApp(e.AppKey())
		// An app that the tenant is no longer allowed may still shrink.
		if (declared || by.Tenant != "") && (old == nil || !old.Revision.Same(app.Revision) || grows(old, app)) {
			if err := withinAccess(e.AppKey(), app, tenant); err != nil {
				return err
			}
		}
		if !bounded {
			continue
		}
		if most := tenants[e.Tenant].MaxPriority; by.Tenant != "" && app.Spec.Priority > most && (old == nil || app.Spec.Priority > old.Spec.Priority) {
			return Refuse(Forbidden, "app %s: spec.priority: %d is over the tenant's maxPriority of %d; lower it, or ask an admin to raise that", e.AppKey(), app.Spec.Priority, most)
		}
		if by.Tenant != "" && !tenants[e.Tenant].CrossTenantAffinity && crossesTenants(app) && (old == nil || old.Revision.Hash != app.Revision.Hash) {
			return Refuse(Forbidden, "app %s: spec.affinity: a term with a namespaceSelector, or another tenant in its namespaces, bears on other tenants' tasks; "+
				"leave that out, or ask an admin to give the tenant crossTenantAffinity", e.AppKey())
		}
		if old != nil {
			app.Succeed(old)
		}
		changed[e.Tenant][e.AppKey()] = app
	}
	if added := configs[by.Tenant]; by.Tenant != "" && added > 0 && countConfigs(s, by.Tenant)+added > maxConfigs {
		return Refuse(Forbidden, "a tenant's deployers may give it %d ConfigMaps and Secrets; delete some first", maxConfigs)
	}
	for _, tenant := range slices.Sorted(maps.Keys(changed)) {
		quota := kinds.Amounts{}
		if by.Tenant != "" {
			maps.Copy(quota, deployerQuota)
		}
		maps.Copy(quota, tenants[tenant].Quota)
		if err := checkQuota(s, tenant, quota, changed[tenant]); err != nil {
			return err
		}
		// Placement holds apps that grow with the fleet to a tenant's own quota, but knows nothing of who applied them.
		if _, own := tenants[tenant].Quota[kinds.Tasks]; by.Tenant != "" && !own {
			if after := mostTasks(s, tenant, changed[tenant]); after > quota[kinds.Tasks] && after > mostTasks(s, tenant, nil) {
				return Refuse(Forbidden, "with every site and node, that could take the tenant %s to %d tasks, and it may have %d; ask for fewer, or have an admin give it a quota of tasks",
					tenant, after, quota[kinds.Tasks])
			}
		}
	}
	return nil
}

// grows reports whether an app could have more tasks than it could before, in all or in any site.
func grows(old, app *state.App) bool {
	// A count for the fleet, one for each site and one for each node cannot be compared.
	alike := (old.Spec.Replicas == nil) == (app.Spec.Replicas == nil) && old.Spec.EveryNode == app.Spec.EveryNode
	most := func(a *state.App, site string) int {
		switch {
		case a.Spec.Autoscale != nil:
			return a.Spec.Autoscale.MaxReplicas
		case a.Spec.Clusters != nil:
			return a.Whole()
		}
		return a.Wants(site)
	}
	sites := slices.AppendSeq(slices.AppendSeq([]string{""}, maps.Keys(old.Scale.PerSite)), maps.Keys(app.Scale.PerSite))
	return slices.ContainsFunc(sites, func(site string) bool {
		return most(app, site) > 0 && (!alike || most(app, site) > most(old, site))
	})
}

func countConfigs(s *state.State, tenant string) (count int) {
	for key := range s.Objects {
		if key.Tenant == tenant && (key.Kind == schemas.KindConfigMap || key.Kind == schemas.KindSecret) {
			count++
		}
	}
	return count
}

func crossesTenants(app *state.App) bool {
	foreign := func(term schemas.PodTerm) bool {
		return term.NamespaceSelector != nil || slices.ContainsFunc(term.Namespaces, func(tenant string) bool { return tenant != app.Revision.Template.Tenant })
	}
	affinity := &app.Revision.Template.Affinity
	for _, terms := range []*schemas.PodAffinity{&affinity.PodAffinity, &affinity.PodAntiAffinity} {
		for i := range terms.Preferred {
			if foreign(terms.Preferred[i].Term) {
				return true
			}
		}
		if slices.ContainsFunc(terms.Required, foreign) {
			return true
		}
	}
	return false
}

// taskCount is how many tasks some apps would have if every node allowed them.
type taskCount struct{ fixed, perSite, perNode int64 }

func (c *taskCount) add(spec *schemas.AppSpec, times int64) {
	for _, override := range spec.Overrides {
		if override.Replicas != nil {
			c.fixed += times * int64(*override.Replicas*len(override.Sites))
		}
	}
	most := cmp.Or(spec.Replicas, spec.PerSite)
	if spec.Autoscale != nil {
		most = &spec.Autoscale.MaxReplicas
	}
	switch {
	case spec.Replicas != nil:
		c.fixed += times * int64(*most)
	case spec.PerSite != nil:
		c.perSite += times * int64(*most)
	default:
		c.perNode += times
	}
}

func (c *taskCount) in(s *state.State) int64 {
	sites := map[string]bool{}
	if c.perSite > 0 {
		for id := range s.Nodes {
			sites[id.Site] = true
		}
	}
	return c.fixed + c.perSite*int64(len(sites)) + c.perNode*int64(len(s.Nodes))
}

// mostTasks is the taskCount of a tenant's apps, with some changed.
func mostTasks(s *state.State, tenant string, changed map[state.AppKey]*state.App) int64 {
	var count taskCount
	for key, app := range s.Apps {
		if _, changes := changed[key]; key.Tenant == tenant && !app.Deleted && !changes {
			count.add(app.Spec, 1)
		}
	}
	for _, app := range changed {
		if app != nil {
			count.add(app.Spec, 1)
		}
	}
	return count.in(s)
}

func checkQuota(s *state.State, tenant string, quota kinds.Amounts, changed map[state.AppKey]*state.App) error {
	before, after := s.Demands(tenant, nil), s.Demands(tenant, func(key state.AppKey) bool {
		_, changes := changed[key]
		return changes
	})
	for _, key := range slices.SortedFunc(maps.Keys(changed), state.AppKey.Compare) {
		if changed[key] == nil {
			continue
		}
		revision := changed[key].Revision
		after[kinds.Apps]++
		after.Add(changed[key].Demand(), 1)
		// Without an amount, a task has no limit.
		for _, name := range []string{kinds.CPU, kinds.Memory} {
			old := s.LiveApp(key)
			unlimited := func(r *state.Revision) bool { return kinds.AmountsOf(&r.Template)[name] == 0 }
			if _, bounded := quota[name]; bounded && (old == nil || !old.Revision.Same(revision)) &&
				(unlimited(revision) || slices.ContainsFunc(slices.Collect(maps.Values(revision.Sites)), unlimited)) {
				return Refuse(Forbidden, "app %s: spec.resources.%s: is required, as the tenant has a quota of it; say how much each task needs", key, name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(quota)) {
		if after[name] > quota[name] && after[name] > before[name] {
			return Refuse(Forbidden, "that would take the tenant %s to %s of %s, and its quota is %s; ask for less, or have an admin raise it",
				tenant, kinds.Format(name, after[name]), name, kinds.Format(name, quota[name]))
		}
	}
	return nil
}
