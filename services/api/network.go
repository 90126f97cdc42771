package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/reach"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) networkRoutes(viewer, operator section) {
	for _, name := range []string{schemas.KindNetworkPolicy, schemas.KindService} {
		kind, _ := kinds.Lookup(name)
		route(viewer, "list-"+kind.Plural, "GET /"+kind.Plural, "List "+kind.Plural, func(ctx context.Context, in *appsInput) ([]schemas.Declared, error) {
			return s.declared(ctx, state.ObjectKey{Kind: name, Tenant: within(ctx, in.Tenant)})
		})
		route(viewer, "get-"+strings.ToLower(name), "GET /tenants/{tenant}/"+kind.Plural+"/{name}", "Get a "+name, func(ctx context.Context, in *ObjectPath) (schemas.Declared, error) {
			found, err := s.declared(ctx, state.ObjectKey{Kind: name, Tenant: in.Tenant, Name: in.Name})
			if err != nil {
				return schemas.Declared{}, err
			}
			return found[0], nil
		})
	}
	route(viewer, "check-network", "GET /network/check", "Say whether one end may reach another, and by which rule", s.checkNetwork)
	route(operator, "list-addresspools", "GET /addresspools", "List addresspools", func(ctx context.Context, _ *struct{}) ([]schemas.Declared, error) {
		return s.declared(ctx, state.ObjectKey{Kind: schemas.KindAddressPool})
	})
}

type checkInput struct {
	From   string `query:"from" maxLength:"300" doc:"TENANT/APP, a task, an IPv4 address or internet"`
	To     string `query:"to" maxLength:"300" doc:"The same, SITE/HOST or a name, each with or without :PORT"`
	Port   string `query:"port" maxLength:"300" doc:"As in 80 or 53/udp"`
	Tenant string `query:"tenant" doc:"That of an app that names none"`
	Site   string `query:"site"`
}

func isPublic(name string) bool {
	_, listed := publicsuffix.PublicSuffix("x" + name[max(0, strings.LastIndex(name, ".")):])
	return listed
}

func (s *Server) checkNetwork(ctx context.Context, in *checkInput) (schemas.NetworkAnswer, error) {
	question := schemas.NetworkQuestion(*in)
	question.Tenant = cmp.Or(within(ctx, in.Tenant), schemas.DefaultTenant)
	inquiry, err := read(ctx, s, func(st *state.State) (*reach.Inquiry, error) {
		return reach.Prepare(st, question, by(ctx).Tenant, isPublic)
	})
	var answer schemas.NetworkAnswer
	if err == nil {
		answer, err = inquiry.Answer()
	}
	if refusal, refused := errors.AsType[*reach.Refusal](err); refused {
		fault := map[reach.Fault]intent.Fault{reach.Invalid: intent.Invalid, reach.Unknown: intent.NotFound, reach.Foreign: intent.Forbidden}[refusal.Fault]
		err = intent.Refuse(fault, "%v", refusal)
	}
	return answer, err
}

// labelled is as much of an app as is needed once the fold may go on.
type labelled struct {
	name       string
	labels     map[string]string
	unenforced int
}

func unenforced(app *state.App) (count int) {
	for _, task := range app.Tasks {
		if !task.Node.GivesAddresses() || !task.Address().IsValid() {
			count++
		}
	}
	return count
}

// declared lists the objects of a kind, in a tenant if one is given. With a name too, it has that one or fails.
func (s *Server) declared(ctx context.Context, want state.ObjectKey) ([]schemas.Declared, error) {
	apps := map[string][]labelled{}
	found, err := read(ctx, s, func(st *state.State) ([]schemas.Declared, error) {
		if want.Name != "" && st.Objects[want] == nil {
			return nil, intent.Missing(st, by(ctx), want)
		}
		found := []schemas.Declared{}
		for key, object := range st.Objects {
			if key.Kind == want.Kind && matches(want.Tenant, key.Tenant) && matches(want.Name, key.Name) {
				found = append(found, schemas.Declared{Tenant: key.Tenant, Name: key.Name, Created: object.Created, Manifest: object.Manifest})
				apps[key.Tenant] = []labelled{}
			}
		}
		for key, app := range st.Apps {
			if apps[key.Tenant] != nil && !app.Deleted {
				apps[key.Tenant] = append(apps[key.Tenant], labelled{key.Name, app.Revision.Template.Labels, unenforced(app)})
			}
		}
		return found, nil
	})
	for i := range found {
		selects := selection(found[i].Manifest)
		for _, app := range apps[found[i].Tenant] {
			if !selects(app.name, app.labels) {
				continue
			}
			if found[i].Apps = append(found[i].Apps, app.name); want.Kind == schemas.KindNetworkPolicy {
				found[i].Unenforced += app.unenforced
			}
		}
		slices.Sort(found[i].Apps)
	}
	slices.SortFunc(found, func(a, b schemas.Declared) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name))
	})
	return found, err
}

// selection says which apps an admitted NetworkPolicy or Service is for.
func selection(m schemas.Manifest) func(app string, labels map[string]string) bool {
	var spec struct {
		PodSelector *schemas.LabelSelector `json:"podSelector"`
		schemas.ServiceSpec
	}
	_ = json.Unmarshal(m.Spec, &spec) // it was admitted
	selector := match.Of(cmp.Or(spec.PodSelector, &schemas.LabelSelector{MatchLabels: spec.Selector}))
	return func(app string, labels map[string]string) bool {
		return app == spec.App || (spec.PodSelector != nil || selector != nil) && selector.Unmet(labels) == nil
	}
}
