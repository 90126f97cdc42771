package intent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const touchPolicy = "policy"

// SetPolicy replaces the operator's files, if they compile.
func (w *Writer) SetPolicy(ctx context.Context, actor string, files []schemas.PolicyFile) (schemas.Policy, error) {
	return w.setPolicy(ctx, actor, files, "")
}

func (w *Writer) setPolicy(ctx context.Context, actor string, files []schemas.PolicyFile, remark string) (schemas.Policy, error) {
	next, err := CompilePolicy(ctx, files)
	if err != nil {
		return next, err
	}
	return next, w.submit(AnsweringWith(ctx, &next), actor, []string{touchPolicy}, func(s *state.State) ([]state.Event, error) {
		return policyEvents(s, &next, remark), nil
	})
}

// CompilePolicy returns an operator's files as they are stored, if they compile.
func CompilePolicy(ctx context.Context, files []schemas.PolicyFile) (schemas.Policy, error) {
	files = slices.DeleteFunc(append([]schemas.PolicyFile{}, files...), func(f schemas.PolicyFile) bool { return policy.IsTest(f.Name) })
	slices.SortFunc(files, func(a, b schemas.PolicyFile) int { return cmp.Compare(a.Name, b.Name) })
	compiled, err := policy.Compile(ctx, files)
	if err != nil {
		return schemas.Policy{}, Refuse(Invalid, "%v\nthe policy was refused, and the last good one stays in force", err)
	}
	return schemas.Policy{Version: compiled.Version(), Files: files}, nil
}

// policyEvents has none for the policy that is in force.
func policyEvents(s *state.State, next *schemas.Policy, remark string) []state.Event {
	if slices.Equal(s.Policy.Files, next.Files) {
		return nil
	}
	return []state.Event{{Type: schemas.EventPolicyApplied, Policy: next, EventData: schemas.EventData{
		Version: next.Version, Message: "version " + next.Version + ", " + units.Count(len(next.Files), "file") + remark,
	}}}
}

// admitUnder judges manifests by a policy that is to be applied with them.
func admitUnder(ctx context.Context, by state.Token, next schemas.Policy, manifests []schemas.Manifest) error {
	if by.Tenant != "" {
		return Refuse(Forbidden, "forbidden: the policy belongs to the whole fleet")
	}
	return new(gate).admit(ctx, next, 0, manifests)
}

// History lists the revisions of the policy that the state remembers, oldest first. The first is the built-in one.
func History(s *state.State) []schemas.PolicyRevision {
	return append([]schemas.PolicyRevision{{Message: "the built-in rules alone", Policy: policy.Default()}}, s.Policies...)
}

// Revision finds a revision by its number, or the latest that has a version.
func Revision(history []schemas.PolicyRevision, name string) (schemas.PolicyRevision, error) {
	for _, revision := range slices.Backward(history) {
		if name == strconv.Itoa(revision.Revision) || name == revision.Version {
			return revision, nil
		}
	}
	return schemas.PolicyRevision{}, Refuse(NotFound, "the policy has no revision or version %.80q among its last %d; see skerry policy history", name, state.MaxPolicies)
}

// Rollback applies an earlier revision again, as a new one. With no name, it is the one before this.
func (w *Writer) Rollback(ctx context.Context, actor, name string) (schemas.Policy, error) {
	if err := w.view.Sync(ctx); err != nil {
		return schemas.Policy{}, unreachable(err)
	}
	var history []schemas.PolicyRevision
	w.view.Read(func(s *state.State) { history = History(s) })
	if name == "" && len(history) == 1 {
		return schemas.Policy{}, Refuse(Conflict, "no policy has been applied, so there is none to go back to")
	}
	earlier, err := Revision(history, cmp.Or(name, strconv.Itoa(history[len(history)-1].Revision-1)))
	if err != nil {
		return schemas.Policy{}, err
	}
	return w.setPolicy(ctx, actor, earlier.Files, fmt.Sprintf(", rolled back to revision %d", earlier.Revision))
}

// gate is the policy in force, compiled for admission.
type gate struct {
	mu     sync.Mutex
	policy *policy.Policy
	seq    uint64
}

var errJudgeAgain = errors.New("the policy, or what it judged, has changed meanwhile")

// admitted submits what the policy lets in. Rego runs before the request queues, so that a slow rule
// holds up no other kind of request, and runs again if the policy has changed by the request's turn.
func (w *Writer) admitted(ctx context.Context, manifests func(*state.State) []schemas.Manifest, submit func(stillAdmitted func(*state.State) error) error) error {
	for {
		var stored schemas.Policy
		var seq uint64
		var asked []schemas.Manifest
		w.view.Read(func(s *state.State) { stored, seq, asked = s.Policy, s.PolicySeq, manifests(s) })
		refusal := w.gate.admit(ctx, stored, seq, asked)
		err := submit(func(s *state.State) error {
			if s.PolicySeq != seq {
				return errJudgeAgain
			}
			return refusal
		})
		if !errors.Is(err, errJudgeAgain) {
			return err
		}
	}
}

func (g *gate) admit(ctx context.Context, stored schemas.Policy, seq uint64, manifests []schemas.Manifest) error {
	if len(stored.Files) == 0 {
		return nil
	}
	// A policy serves one request at a time. Another compiles its own, and so waits for nobody's.
	g.mu.Lock()
	compiled, current := g.policy, g.seq == seq
	g.policy = nil
	g.mu.Unlock()
	if compiled == nil || !current {
		compiled = policy.Stored(context.WithoutCancel(ctx), stored)
	}
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.policy, g.seq = compiled, seq
	}()
	if err := compiled.AdmitAll(ctx, manifests); err != nil {
		return Refuse(Forbidden, "%v", err)
	}
	return nil
}
