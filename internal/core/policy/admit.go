package policy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	app := &App{Template: &resolved.Template, Priority: resolved.Spec.Priority}
	var denials []string
	for _, r := range p.admission {
		input := r.reads.input(app, nil)
		if r.reads.manifest {
			encoded, _ := json.Marshal(m) // its spec has just been decoded
			document, _ := ast.ValueFromReader(bytes.NewReader(encoded))
			input.Insert(ast.InternedTerm("manifest"), ast.NewTerm(document))
		}
		found := p.run(ctx, r, input)
		if found.err != nil {
			return failed + found.err.Error()
		}
		denials = append(denials, found.messages...)
	}
	return sentence(denials)
}
