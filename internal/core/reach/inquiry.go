package reach

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Bounds on the work for one question.
const (
	maxSites = 8
	maxTasks = 16
)

// nowhere is the site of two ends of which neither has one. It has no nodes.
const nowhere = "-"

// Inquiry is a question with all that its answer needs, so that the state may move on.
type Inquiry struct {
	from, to end
	ports    netpolicy.Ports
	// only is the tenant whose token asks, if any.
	only string
	// public reports whether a name ends in a top-level domain of the internet.
	public func(name string) bool
	scenes []*scene
	notes  []string
}

// Prepare reads what a question needs. With only set, the answer tells nothing of any other tenant. An error is a *Refusal.
func Prepare(s *state.State, q schemas.NetworkQuestion, only string, public func(name string) bool) (*Inquiry, error) {
	to, ports, err := splitPort(q)
	if err != nil {
		return nil, err
	}
	f := finder{State: s, tenant: q.Tenant, site: q.Site, only: only}
	in := &Inquiry{ports: ports, only: only, public: public}
	if in.from, err = f.find(q.From, false, false); err != nil {
		return nil, err
	}
	if in.from.isTasks() && to != q.To {
		f.tenant = in.from.app.Tenant // whose names those are
	}
	if in.to, err = f.find(to, true, in.from.isTasks() && to != q.To); err != nil {
		return nil, err
	}
	if in.to.name != "" && !in.from.isTasks() {
		return nil, f.unknown(to)
	}
	sites, err := in.sites(f)
	if err != nil {
		return nil, err
	}
	for _, site := range sites {
		in.scenes = append(in.scenes, in.stage(f, site))
	}
	return in, nil
}

// sitesOf is empty for an end that may be anywhere.
func (f finder) sitesOf(e end) map[string]bool {
	sites := map[string]bool{}
	if e.isTasks() {
		for id, task := range f.Apps[e.app].Tasks {
			if e.task == "" || id == e.task {
				sites[task.Node.ID.Site] = true
			}
		}
	} else if e.node.Host != "" {
		sites[e.node.Site] = true
	}
	return sites
}

func (in *Inquiry) sites(f finder) ([]string, error) {
	from, to := f.sitesOf(in.from), f.sitesOf(in.to)
	if len(from)+len(to) == 0 && in.to.address.IsValid() {
		block, _ := state.BlockOf(in.to.address)
		owns := func(b state.Block) bool { return b.ID == block }
		for id, node := range f.Nodes {
			if f.seesNode(id) && (slices.Contains(node.Addresses(), in.to.address) || slices.ContainsFunc(node.Blocks, owns)) {
				to[id.Site] = true
			}
		}
		if len(to) == 0 && !in.from.isTasks() {
			return nil, refuse(Invalid, "neither %s nor %s is a task or a node's published port; make one end an app", in.from.title, in.to.title)
		}
	}
	both := maps.Clone(from)
	maps.Copy(both, to)
	maps.DeleteFunc(both, func(site string, _ bool) bool { return len(from) > 0 && !from[site] || len(to) > 0 && !to[site] })
	switch sites := slices.Sorted(maps.Keys(both)); {
	case len(sites) == 0 && len(from) > 0:
		in.notef("they share no site (%s, and %s), and a tenant's network ends at its site; from another, only a published port leads in: see skerry network check internet %s",
			few(slices.Sorted(maps.Keys(from))), few(slices.Sorted(maps.Keys(to))), in.to.word())
		return nil, nil
	case len(sites) == 0:
		return []string{nowhere}, nil
	case f.site != "" && !both[f.site]:
		return nil, refuse(Invalid, "the two are not both in the site %.80q; they are in %s", f.site, few(sites))
	case f.site != "":
		return []string{f.site}, nil
	case len(sites) > maxSites:
		in.notef("this covers %d of their %d sites, up to %s; name another with --site", maxSites, len(sites), sites[maxSites-1])
		return sites[:maxSites], nil
	default:
		return sites, nil
	}
}

func (in *Inquiry) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(in.notes, note) {
		in.notes = append(in.notes, note)
	}
}
