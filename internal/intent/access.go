package intent

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/nats-io/nkeys"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/schemas"
)

// Server is the actor of what a server does as it starts.
const Server = "server"

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// Found gives an empty log its fleet.
func (w *Writer) Found(ctx context.Context) error {
	return w.submit(ctx, Server, []string{"fleet"}, func(s *state.State) ([]state.Event, error) {
		if s.Fleet.ID != "" {
			return nil, nil
		}
		fleet := &state.Fleet{ID: newID(), Log: newID()}
		return []state.Event{{Type: schemas.EventFleetCreated, Fleet: fleet, EventData: schemas.EventData{Message: "fleet " + fleet.ID}}}, nil
	})
}

// AddToken makes a secret valid, unless it already is.
func (w *Writer) AddToken(ctx context.Context, actor, secret string, request schemas.TokenRequest) (state.Token, error) {
	token := state.Token{ID: newID(), Hash: identity.Hash(secret), Role: request.Role, Site: request.Site}
	switch {
	case token.Role != schemas.RoleNode && token.Role != schemas.RoleAdmin:
		return token, Refuse(Invalid, "role: %.80q is not known; use node or admin", token.Role)
	case token.Site == "":
	case token.Role != schemas.RoleNode:
		return token, Refuse(Invalid, "site: only a node's token is limited to a site; leave it out")
	case schemas.CheckName(token.Site) != nil:
		return token, Refuse(Invalid, "site: %v", schemas.CheckName(token.Site))
	}
	err := w.submit(ctx, actor, []string{token.Hash}, func(s *state.State) ([]state.Event, error) {
		if known, ok := s.Tokens[token.Hash]; ok {
			token = known
			return nil, nil
		}
		return []state.Event{{Type: schemas.EventTokenCreated, Token: &token, EventData: schemas.EventData{
			Site: token.Site, Message: token.Role + " token " + token.ID,
		}}}, nil
	})
	return token, err
}

// Join registers a node's key. A name stays with its key until an operator
// removes the node, so a join token cannot be used to take over another node.
func (w *Writer) Join(ctx context.Context, request schemas.JoinRequest) (schemas.JoinResponse, error) {
	id := request.Node
	var token state.Token
	w.view.Read(func(s *state.State) { token = s.Tokens[identity.Hash(request.Secret)] })
	switch {
	case token.Role != schemas.RoleNode:
		return schemas.JoinResponse{}, Refuse(Forbidden, "this is not one of the fleet's join tokens; make one with skerry token create --role node")
	case id.Check() != nil:
		return schemas.JoinResponse{}, Refuse(Invalid, "%v", id.Check())
	case token.Site != "" && token.Site != id.Site:
		return schemas.JoinResponse{}, Refuse(Forbidden, "the token admits only nodes of the site %s; make one with --site %s", token.Site, id.Site)
	case !nkeys.IsValidPublicUserKey(request.Key):
		return schemas.JoinResponse{}, Refuse(Invalid, "key: this is not the public half of a user nkey")
	}
	err := w.submit(ctx, token.Actor(), []string{id.String(), request.Key}, func(s *state.State) ([]state.Event, error) {
		switch node, holder := s.LiveNode(id), s.NodeKeys[request.Key]; {
		case node != nil && node == holder:
			return nil, nil
		case node != nil:
			return nil, Refuse(Conflict, "the fleet already has a node %s; give this one another --host, or if it replaces that one, first run skerry node remove %[1]s", id)
		case holder != nil:
			return nil, Refuse(Conflict, "another node has this key; give each agent its own --data-dir")
		}
		return []state.Event{{Type: schemas.EventNodeJoined, NodeKey: request.Key, EventData: schemas.EventData{Site: id.Site, Node: id.Host}}}, nil
	})
	var joined schemas.JoinResponse
	w.view.Read(func(s *state.State) {
		if node := s.LiveNode(id); node != nil {
			joined = schemas.JoinResponse{Fleet: s.Fleet.ID, Join: node.Joined}
		}
	})
	return joined, err
}

// RemoveNode forgets a node that is out of touch, and its key. Its tasks are replaced.
func (w *Writer) RemoveNode(ctx context.Context, actor string, id schemas.NodeID) error {
	return w.submit(ctx, actor, []string{id.String()}, func(s *state.State) ([]state.Event, error) {
		switch node := s.LiveNode(id); {
		case node == nil:
			return nil, missingNode(id)
		case node.State == schemas.NodeReady:
			return nil, Refuse(Conflict, "node %s is ready; stop its agent, and remove it once it is silent", id)
		}
		return []state.Event{{Type: schemas.EventNodeRemoved, EventData: schemas.EventData{Site: id.Site, Node: id.Host}}}, nil
	})
}
