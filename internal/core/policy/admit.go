package policy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// maxRefused bounds the apps that one error names.
const maxRefused = 20

// AdmitAll returns an error with a line for each of some admitted manifests that the policy refuses.
func (p *Policy) AdmitAll(ctx context.Context, manifests []schemas.Manifest) error {
	p.Renew()
	var lines []string
	for _, m := range manifests {
		reason := p.Admit(ctx, m)
		if reason == "" {
			continue
		}
		if len(lines) == maxRefused {
			lines = append(lines, "and more after these")
			break
		}
		lines = append(lines, fmt.Sprintf("app %s/%s is refused by policy %s: %s", m.Metadata.Namespace, m.Metadata.Name, p.version, reason))
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n") + "\nnothing was changed; change the app, or see skerry policy show")
}

// Admit returns why the policy refuses an admitted manifest, or "". A rule that fails refuses it too.
func (p *Policy) Admit(ctx context.Context, m schemas.Manifest) string {
	if m.Kind != schemas.KindApp || len(p.admission) == 0 && p.broken == nil {
		return ""
	}
	const failed = "the policy failed: "
	resolved, err := kinds.ResolveApp(m)
	if err := cmp.Or(p.broken, err); err != nil {
		return failed + err.Error()
	}
	var document ast.Object
	asked := map[string]bool{}
	for where, app := range views(resolved) {
		var denials []string
		for i, r := range p.admission {
			key := fmt.Sprintln(i, r.reads.appKey(app))
			if r.reads.manifest {
				key += app.Image
			}
			if asked[key] {
				continue
			}
			asked[key] = true
			input := r.reads.input(app, nil)
			if r.reads.manifest {
				if document == nil {
					encoded, _ := json.Marshal(m) // its spec has just been decoded
					value, _ := ast.ValueFromReader(bytes.NewReader(encoded))
					document = value.(ast.Object)
				}
				input.Insert(ast.InternedTerm("manifest"), withImage(document, app.Image))
			}
			found := p.run(ctx, r, input)
			if found.err != nil {
				return failed + found.err.Error()
			}
			denials = append(denials, found.messages...)
		}
		if len(denials) > 0 {
			return sentence(denials) + where
		}
	}
	return ""
}

// views yields an app as each of its sites has it, and with the image of each of its containers as the
// main one, so that a rule on app.image covers them all. Each comes with words that tell it from the first.
func views(app kinds.App) iter.Seq2[string, *App] {
	return func(yield func(string, *App) bool) {
		seen := map[*schemas.Template]bool{}
		for _, site := range append([]string{""}, slices.Sorted(maps.Keys(app.Sites))...) {
			t := cmp.Or(app.Sites[site], &app.Template)
			if seen[t] {
				continue
			}
			seen[t] = true
			for _, c := range t.Containers() {
				var where string
				if c.Name != "" {
					where = " (for the container " + c.Name + ")"
				}
				if site != "" {
					where += " (in the site " + site + ")"
				}
				view := *t
				view.Image = c.Image
				if !yield(where, &App{Template: &view, Priority: app.Spec.Priority, whole: t}) {
					return
				}
			}
		}
	}
}

// withImage is a manifest with another spec.image. It shares all else.
func withImage(manifest ast.Object, image string) *ast.Term {
	with := func(object ast.Value, name string, value *ast.Term) *ast.Term {
		copied := ast.NewObject()
		object.(ast.Object).Foreach(copied.Insert)
		copied.Insert(ast.InternedTerm(name), value)
		return ast.NewTerm(copied)
	}
	return with(manifest, "spec", with(manifest.Get(ast.InternedTerm("spec")).Value, "image", ast.StringTerm(image)))
}
