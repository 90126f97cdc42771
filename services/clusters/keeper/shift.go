package keeper

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/kubeobject"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// shift is one spell as the agent that keeps the cluster.
type shift struct {
	*Keeper
	ctx       context.Context
	end       context.CancelCauseFunc
	idle      *time.Timer
	api       *api
	inventory *inventory
	survey    *survey
	work      wake.Signal
	news      news

	// set is the digest of the one in force, and staged has bodies of the next. The Keeper's taking guards both.
	set    string
	staged map[string]*bundle.Bundle

	mu sync.Mutex
	// enforced is set once there is a set. Until then nothing is known to be unwanted.
	enforced bool
	owners   owners
	// busy has the objects that are being changed, and freed tells of one that no longer is.
	busy  map[kubeobject.Ref]bool
	freed *sync.Cond
}

// begin takes the cluster over, unless it holds something that the call is behind.
func (k *Keeper) begin(call *bundle.Call) (_ *shift, ahead *schemas.Held, _ error) {
	s := &shift{Keeper: k, api: newAPI(k.client), work: wake.New(), staged: map[string]*bundle.Bundle{}, busy: map[kubeobject.Ref]bool{}}
	s.freed, s.inventory = sync.NewCond(&s.mu), newInventory(k.client, k.namespace, scopeOf(call))
	if err := s.inventory.read(k.life); err != nil {
		return nil, nil, err
	}
	if call.Behind(s.inventory.held) {
		return nil, &s.inventory.held, nil
	}
	lists, err := s.inventory.takeOver(k.life, call.Held)
	if err != nil {
		return nil, nil, err
	}
	s.owners = ownersOf(lists)
	s.ctx, s.end = context.WithCancelCause(k.life)
	s.idle = time.AfterFunc(k.pace.idleAfter, func() { s.end(errors.New("the centre has stopped calling on it")) })
	s.survey = startSurvey(s.ctx, k, s.news.tell)
	k.log.Info("this agent keeps the cluster")
	go func() {
		s.dispatch()
		s.idle.Stop()
		if k.shift.CompareAndSwap(s, nil); k.life.Err() == nil {
			k.log.Info("this agent no longer keeps the cluster", "cause", context.Cause(s.ctx))
		}
	}()
	return s, nil, nil
}

// endIfLost ends the shift if the inventory is not as it left it. Should the centre call again, that is read afresh.
func (s *shift) endIfLost(err error) {
	if errors.Is(err, errTakenOver) {
		s.end(err)
	}
}

// stage keeps a call's bodies, and returns the owners whose bodies are still lacking.
func (s *shift) stage(call *bundle.Call) (lacks []string) {
	for i := range call.Bundles {
		s.staged[call.Bundles[i].Owner] = &call.Bundles[i]
	}
	maps.DeleteFunc(s.staged, func(owner string, b *bundle.Bundle) bool {
		version, wanted := call.Versions[owner]
		return !wanted || version != b.Version
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, version := range call.Versions {
		if o := s.owners.byName[name]; s.staged[name] == nil && (o == nil || o.wants == nil || o.wants.version != version) {
			lacks = append(lacks, name)
		}
	}
	slices.Sort(lacks)
	return lacks
}

// enforce puts a set in force, all of whose bodies are at hand.
func (s *shift) enforce(call *bundle.Call) {
	parsed := map[string]*wants{}
	for name, b := range s.staged {
		parsed[name] = parse(b)
	}
	s.set = call.Set
	clear(s.staged)
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, w := range parsed {
		s.owners.want(name, w)
	}
	for name, o := range s.owners.byName {
		if _, wanted := call.Versions[name]; !wanted && o.wants != nil {
			s.owners.want(name, nil)
		}
	}
	s.enforced = true
	s.work.Send()
	s.news.tell()
}

// claim waits until no other owner is changing an object, and keeps them from it until release is called.
func (s *shift) claim(ref kubeobject.Ref) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.busy[ref] {
		s.freed.Wait()
	}
	s.busy[ref] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.busy, ref)
		s.freed.Broadcast()
	}
}
