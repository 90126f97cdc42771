package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/report"
)

// workers is how many owners are seen to at once. Half are kept for those that have changed, so that slow ones hold up no news.
const workers = 16

// dispatch sees to each owner when it is due, until the shift ends.
func (s *shift) dispatch() {
	for wait := time.Hour; s.work.Wait(s.ctx, wait); {
		s.mu.Lock()
		var due []*owner
		now, running := time.Now(), 0
		wait = time.Hour
		for _, o := range s.owners.byName {
			switch {
			case o.running:
				running++
			case o.due.After(now):
				wait = min(wait, o.due.Sub(now))
			case s.enforced:
				due = append(due, o)
			}
		}
		// Bindings go first: someone may be waiting to be let in, or should no longer be.
		first := func(o *owner) bool { return o.wants == nil || o.wants.revokes }
		slices.SortFunc(due, func(a, b *owner) int {
			if order := a.due.Compare(b.due); order != 0 || first(a) == first(b) {
				return cmp.Or(order, cmp.Compare(a.name, b.name))
			} else if first(a) {
				return -1
			}
			return 1
		})
		for _, o := range due {
			if running < workers/2 || running < workers && o.due.IsZero() {
				o.running, o.due, running = true, now, running+1
				go s.attend(o, o.wants)
			}
		}
		s.mu.Unlock()
	}
}

// attend makes one attempt at an owner, and says when the next is due.
func (s *shift) attend(o *owner, w *wants) {
	result, err := s.keep(o, w)
	s.endIfLost(err)
	if _, refused := errors.AsType[refusal](err); refused {
		result.trouble, err = report.Text("the agent cannot keep its inventory: "+err.Error(), bundle.MaxErrorBytes), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.work.Send()
	defer s.news.tell()
	// That the API server is out of reach says nothing of a bundle.
	if o.running = false; err == nil {
		if result.trouble != "" && result.trouble != o.outcome.trouble {
			s.log.Warn("not applied", "owner", o.name, "cause", result.trouble)
		}
		o.outcome = result
	}
	switch {
	case o.due.IsZero(): // it changed meanwhile
	case err != nil || result.trouble != "":
		o.retry = min(max(2*o.retry, s.pace.firstRetry), s.pace.lastRetry)
		o.due = time.Now().Add(o.retry)
	case w == nil:
		delete(s.owners.byName, o.name)
	default:
		o.retry, o.due = 0, time.Now().Add(s.pace.driftEvery-rand.N(s.pace.driftEvery/4))
	}
}

// errSuperseded ends an attempt at what is no longer wanted.
var errSuperseded = errors.New("a newer version has come")

// keep lists an owner's objects, applies them, and then removes those that it no longer has. As nothing is made
// before it is listed, and nothing is struck off before it is gone, it may be cut short anywhere.
func (s *shift) keep(o *owner, w *wants) (result outcome, err error) {
	if w != nil {
		if result.version = w.version; w.withheld != "" {
			s.mu.Lock()
			defer s.mu.Unlock()
			return outcome{version: w.version, trouble: w.withheld, deployments: o.outcome.deployments}, nil
		}
	}
	if err := s.inventory.confirm(s.ctx); err != nil {
		return result, err
	}
	var troubles []string
	note := func(of fmt.Stringer, err error) error {
		if _, refused := errors.AsType[refusal](err); !refused {
			return err
		}
		troubles = append(troubles, of.String()+": "+err.Error())
		return nil
	}
	if w != nil {
		s.mu.Lock()
		for _, wanted := range w.objects {
			o.listed[wanted.Ref] = entry{Ref: wanted.Ref, Digest: o.listed[wanted.Ref].Digest}
		}
		s.mu.Unlock()
		if err := s.store(o, w); err != nil {
			return result, err
		}
		for _, wanted := range w.objects {
			if err := note(wanted, s.apply(o, w, wanted, &result)); err != nil {
				return result, err
			}
		}
	}
	if w == nil || w.revokes || len(troubles) == 0 {
		for _, left := range s.leavers(o) {
			if err := note(left, s.prune(o, w, left)); err != nil {
				return result, err
			}
		}
	}
	result.trouble = summary(troubles)
	return result, s.store(o, w)
}

// summary has as many as fit.
func summary(troubles []string) string {
	const room = bundle.MaxErrorBytes - len("; and 1000000 more")
	shown := min(len(troubles), 1)
	for shown < len(troubles) && len(strings.Join(troubles[:shown+1], "; ")) <= room {
		shown++
	}
	text := report.Text(strings.Join(troubles[:shown], "; "), room)
	if shown < len(troubles) {
		text += fmt.Sprintf("; and %d more", len(troubles)-shown)
	}
	return text
}

// leavers has what an owner has listed and no longer wants, in the order in which it is removed.
func (s *shift) leavers(o *owner) []entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	left := slices.DeleteFunc(slices.SortedFunc(maps.Values(o.listed), entry.compare), func(e entry) bool {
		_, wanted := s.owners.claims[e.Ref][o]
		return wanted
	})
	slices.Reverse(left)
	return left
}

// store writes an owner's part of the inventory, if that has changed.
func (s *shift) store(o *owner, w *wants) error {
	s.mu.Lock()
	old, next := o.stored, o.stored
	next.Owner, next.Objects = o.name, slices.SortedFunc(maps.Values(o.listed), entry.compare)
	s.mu.Unlock()
	if w != nil {
		next.MayDelete = w.mayDelete
	}
	if slices.Equal(old.Objects, next.Objects) && slices.Equal(old.MayDelete, next.MayDelete) {
		return nil
	}
	if err := s.inventory.store(s.ctx, &next); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o.stored = next
	return nil
}
