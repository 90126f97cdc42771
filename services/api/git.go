package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// syncTimeout is more than a fetch may take, with a wait for its turn.
const syncTimeout = 5 * time.Minute

func (s *Server) gitRoutes(viewer, deployer section) {
	const source = "/tenants/{tenant}/gitsources/{name}"
	route(viewer, "list-gitsources", "GET /gitsources", "List GitSources", s.listGitSources)
	route(viewer, "get-gitsource", "GET "+source, "Get a GitSource", s.getGitSource)
	route(deployer, "sync-gitsource", "POST "+source+"/sync", "Fetch and apply a GitSource's commit now, and say how that went", s.syncGitSource)
	change(deployer, "suspend-gitsource", "POST "+source+"/suspend", "Have a GitSource fetch and change nothing", s.suspender(true))
	change(deployer, "resume-gitsource", "POST "+source+"/resume", "Let a GitSource go on", s.suspender(false))
}

func (p ObjectPath) gitSource() state.ObjectKey {
	return state.ObjectKey{Kind: schemas.KindGitSource, Tenant: p.Tenant, Name: p.Name}
}

func (s *Server) listGitSources(ctx context.Context, in *appsInput) ([]schemas.GitSource, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.GitSource, error) {
		list := []schemas.GitSource{}
		for _, id := range slices.Sorted(maps.Keys(st.Git.Sources)) {
			if source := st.Git.Sources[id]; matches(within(ctx, in.Tenant), source.Key.Tenant) {
				list = append(list, st.DescribeSource(source))
			}
		}
		return list, nil
	})
}

func (s *Server) getGitSource(ctx context.Context, in *ObjectPath) (schemas.GitSource, error) {
	return read(ctx, s, func(st *state.State) (schemas.GitSource, error) {
		if source := st.Git.Sources[state.SourceID(in.Tenant, in.Name)]; source != nil {
			return st.DescribeSource(source), nil
		}
		return schemas.GitSource{}, intent.Missing(st, by(ctx), in.gitSource())
	})
}

func (s *Server) suspender(suspend bool) func(context.Context, *ObjectPath) (schemas.Change, error) {
	return func(ctx context.Context, in *ObjectPath) (schemas.Change, error) {
		return s.intents.Suspend(ctx, by(ctx), in.gitSource(), suspend)
	}
}

// syncGitSource asks again if the leader or the spec changes meanwhile.
func (s *Server) syncGitSource(ctx context.Context, in *ObjectPath) (schemas.GitSource, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	for {
		var epoch uint64
		poll, err := read(ctx, s, func(st *state.State) (bus.GitPoll, error) {
			source, err := intent.Steerable(st, by(ctx), in.gitSource())
			if err == nil && source.Spec.Suspend {
				err = intent.Refuse(intent.Conflict, "the GitSource %s is suspended; first run skerry git resume %[1]s", source.ID())
			}
			epoch = st.Epochs[state.GitOps]
			return bus.GitPoll{Source: state.SourceID(in.Tenant, in.Name), Seq: st.Seq, Whole: true}, err
		})
		if err != nil {
			return schemas.GitSource{}, err
		}
		if err = s.askGitLeader(ctx, epoch, poll); err == nil {
			return s.getGitSource(ctx, in)
		}
		if !wake.Sleep(ctx, retryWait) {
			return schemas.GitSource{}, fmt.Errorf("the sync has not ended (%w); see skerry get gitsources", err)
		}
	}
}

// askGitLeader stops waiting when another is elected, as one that has died sends no answer.
func (s *Server) askGitLeader(ctx context.Context, epoch uint64, poll bus.GitPoll) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_ = s.view.Until(ctx, func(st *state.State) bool { return st.Epochs[state.GitOps] != epoch })
		cancel()
	}()
	request, _ := json.Marshal(poll) // strings and numbers always encode
	reply, err := s.config.Bus.Conn.RequestWithContext(ctx, bus.SubjectGitPoll, request)
	if err == nil && len(reply.Data) > 0 {
		err = errors.New(string(reply.Data))
	}
	return err
}

// StoreCommit applies a batch that has a Sync, by the same way as a person's apply, and with the rights of its source.
func (s *Server) StoreCommit(ctx context.Context, batch intent.Batch) error {
	ctx = context.WithValue(ctx, callerKey{}, batch.Sync.Source.Rights())
	done, err := s.applying.take(ctx)
	if err != nil {
		return err
	}
	defer done()
	_, err = s.store(ctx, batch)
	return err
}

// AsStored returns admitted manifests in the form in which they can be compared with those of the state.
func (s *Server) AsStored(ctx context.Context, manifests []schemas.Manifest) ([]schemas.Manifest, error) {
	return s.sealForShow(ctx, manifests)
}
