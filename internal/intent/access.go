package intent

import (
	"context"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/schemas"
)

func aboutNode(kind schemas.EventType, id schemas.NodeID) state.Event {
	return state.Event{Type: kind, EventData: schemas.EventData{Site: id.Site, Node: id.Host}}
}

// joinToken looks a secret up before its request queues, so that a stranger's never does.
func (w *Writer) joinToken(ctx context.Context, secret, role string) (token state.Token, err error) {
	if err := w.view.Sync(ctx); err != nil {
		return token, unreachable(err)
	}
	w.view.Read(func(s *state.State) { token, err = admits(s, identity.Hash(secret), role) })
	if token.Role == role {
		return token, nil // a join that is repeated needs no more of it
	}
	return token, err
}

// Join registers a node's key, or gives one that has expired a new life. A name stays with its
// key until an operator removes the node, so a join token cannot be used to take over another node.
func (w *Writer) Join(ctx context.Context, request schemas.JoinRequest) (schemas.JoinResponse, error) {
	id := request.Node
	token, err := w.joinToken(ctx, request.Secret, schemas.RoleNode)
	switch {
	case err != nil:
		return schemas.JoinResponse{}, err
	case id.Check() != nil:
		return schemas.JoinResponse{}, Refuse(Invalid, "%v", id.Check())
	case token.Site != "" && token.Site != id.Site:
		return schemas.JoinResponse{}, Refuse(Forbidden, "the token admits only nodes of the site %s; make one with --site %s", token.Site, id.Site)
	case !nkeys.IsValidPublicUserKey(request.Key):
		return schemas.JoinResponse{}, Refuse(Invalid, "key: this is not the public half of a user nkey")
	}
	touches := []string{id.String(), request.Key}
	if token.Uses > 0 {
		touches = append(touches, token.Hash)
	}
	err = w.submit(ctx, token.Actor(), touches, func(s *state.State) ([]state.Event, error) {
		node, holder := s.LiveNode(id), s.NodeKeys[request.Key]
		if node != nil && node == holder && !node.Expired {
			return nil, nil
		}
		_, revoked := s.Revoked[id]
		switch _, err := admits(s, token.Hash, schemas.RoleNode); {
		case revoked:
			return nil, refuseRevoked(id)
		case err != nil:
			return nil, err
		case node != nil && node != holder:
			return nil, Refuse(Conflict, "the fleet already has a node %s; give this one another --host, or if it replaces that one, first run skerry node remove %[1]s", id)
		case node != holder:
			return nil, Refuse(Conflict, "another node has this key; give each agent its own --data-dir")
		case node == nil && mayStillRun(s.Nodes[id]):
			return nil, Refuse(Later, "the node that had the name %s may still run a task under a lease; this one can join once that has run out", id)
		}
		event := aboutNode(schemas.EventNodeJoined, id)
		event.NodeKey, event.TokenHash = request.Key, token.Hash
		return []state.Event{event}, nil
	})
	return w.standing(request.Key), err
}

func mayStillRun(removed *state.Node) bool {
	if removed != nil {
		for _, task := range removed.Tasks {
			if task.Leased() {
				return true
			}
		}
	}
	return false
}

func refuseRevoked(id schemas.NodeID) error {
	return Refuse(Forbidden, "the node %s was revoked; to let that name join again, run skerry node remove %[1]s", id)
}

func (w *Writer) standing(key string) (joined schemas.JoinResponse) {
	w.view.Read(func(s *state.State) {
		if node := s.NodeKeys[key]; node != nil {
			joined = schemas.JoinResponse{Fleet: s.Fleet.ID, Join: node.Joined}
		}
	})
	return joined
}

// leastKeyAge keeps a node from growing the log by renewing.
const leastKeyAge = time.Second

// Renew gives a node the key that its present one has signed for.
func (w *Writer) Renew(ctx context.Context, request schemas.Renewal) (schemas.JoinResponse, error) {
	key, err := nkeys.FromPublicKey(request.Key)
	if err != nil || !nkeys.IsValidPublicUserKey(request.NextKey) || key.Verify(request.Signed(), request.Signature) != nil {
		return schemas.JoinResponse{}, Refuse(Forbidden, "the renewal is not signed by the key that it names")
	}
	var id schemas.NodeID
	decide := func(s *state.State) ([]state.Event, error) {
		node, next := s.NodeKeys[request.Key], s.NodeKeys[request.NextKey]
		switch {
		case node != nil && node.Expired:
			return nil, Refuse(Forbidden, "this node's credential expired while it was away; start its agent with a new join token, and it keeps its tasks")
		case next != nil && (node == nil || node == next):
			return nil, nil
		case next != nil:
			return nil, Refuse(Conflict, "another node has the new key")
		case node != nil && time.Since(node.KeySince).Abs() < leastKeyAge:
			return nil, Refuse(Later, "the key was renewed a moment ago")
		case node != nil:
			id = node.ID
			event := aboutNode(schemas.EventNodeRenewed, id)
			event.NodeKey = request.NextKey
			return []state.Event{event}, nil
		}
		for id, key := range s.Revoked {
			if key == request.Key {
				return nil, refuseRevoked(id)
			}
		}
		return nil, Refuse(NotFound, "the centre does not know this node's key; if the node was removed, start its agent again with a join token")
	}
	// Only a renewal that is sound queues.
	if err := w.view.Sync(ctx); err != nil {
		return schemas.JoinResponse{}, unreachable(err)
	}
	var events []state.Event
	if w.view.Read(func(s *state.State) { events, err = decide(s) }); len(events) > 0 {
		err = w.submit(ctx, "node:"+id.String(), []string{id.String(), request.NextKey}, decide)
	}
	return w.standing(request.NextKey), err
}

// RemoveNode forgets a node that is out of touch, revoked, or drained and empty, and its key. Its tasks are replaced.
func (w *Writer) RemoveNode(ctx context.Context, actor string, id schemas.NodeID, dryRun bool) error {
	return w.submit(AnsweringWith(ctx, &id), actor, []string{id.String()}, func(s *state.State) ([]state.Event, error) {
		_, revoked := s.Revoked[id]
		switch node := s.LiveNode(id); {
		case revoked:
		case node == nil:
			return nil, missingNode(id)
		case node.State == schemas.NodeReady && (!node.Draining() || len(node.Tasks) > 0):
			return nil, Refuse(Conflict, "node %s is ready; drain it of all its tasks first, or shut it out now with skerry node revoke", id)
		}
		if dryRun {
			return nil, nil
		}
		return []state.Event{aboutNode(schemas.EventNodeRemoved, id)}, nil
	})
}

// RevokeNode shuts a node out and keeps its name from joining. The token that it joined with goes too, as the machine may hold it.
func (w *Writer) RevokeNode(ctx context.Context, actor string, id schemas.NodeID) (schemas.Revoked, error) {
	revoked := schemas.Revoked{NodeID: id}
	err := w.submit(AnsweringWith(ctx, &revoked), actor, []string{id.String()}, func(s *state.State) ([]state.Event, error) {
		node := s.LiveNode(id)
		if _, already := s.Revoked[id]; already {
			return nil, nil
		} else if node == nil {
			return nil, missingNode(id)
		}
		events := []state.Event{aboutNode(schemas.EventNodeRevoked, id)}
		if token, err := admits(s, node.Token, schemas.RoleNode); err == nil {
			revoked.Token, events = token.ID, append(events, revocation(token))
		}
		return events, nil
	})
	return revoked, err
}
