package intent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxTokens bounds those that are neither revoked nor expired, and maxSessions those of one person.
	maxTokens    = 20_000
	maxSessions  = 50
	maxNameBytes = 254
	maxLifetime  = 100 * 365 * 24 * 60 * 60
)

// NewID returns a name that nothing else has.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// AddToken makes a secret valid, unless it is known already. provider names the IdentityProvider that vouched for its holder, if any.
func (w *Writer) AddToken(ctx context.Context, actor, secret string, request schemas.TokenRequest, provider *schemas.Manifest) (state.Token, error) {
	token := state.Token{
		ID: NewID(), Hash: identity.Hash(secret), Role: request.Role, Tenant: request.Tenant, Name: request.Name, Site: request.Site, Cluster: request.Cluster, Uses: request.Uses,
	}
	joins := token.Role == schemas.RoleNode || token.Role == schemas.RoleServer
	switch field, err := kinds.CheckRole(token.Role, token.Tenant, append(slices.Clone(kinds.People), schemas.RoleNode, schemas.RoleServer, schemas.RoleGateway, schemas.RoleCluster)); {
	case err != nil:
		return token, Refuse(Invalid, "%s: %v", field, err)
	case token.Site != "" && token.Role != schemas.RoleNode && token.Role != schemas.RoleGateway:
		return token, Refuse(Invalid, "site: only a node's or gateway's token is limited to a site; leave it out")
	case token.Site != "" && schemas.CheckName(token.Site) != nil:
		return token, Refuse(Invalid, "site: %v", schemas.CheckName(token.Site))
	case token.Role != schemas.RoleCluster && token.Cluster != "":
		return token, Refuse(Invalid, "cluster: only the token of a cluster's agents names one; to let someone use a cluster, apply a ClusterGrant")
	case token.Role == schemas.RoleCluster && token.Cluster == "":
		return token, Refuse(Invalid, "cluster: is required for the role cluster; give the name that it is to have")
	case token.Cluster != "" && schemas.CheckName(token.Cluster) != nil:
		return token, Refuse(Invalid, "cluster: %v", schemas.CheckName(token.Cluster))
	case token.Uses < 0 || token.Uses > 0 && !joins:
		return token, Refuse(Invalid, "uses: this is the number of joins that a node's or server's token allows; give one from 1 up, or leave it out")
	case request.ExpiresInSeconds < 0 || request.ExpiresInSeconds > maxLifetime:
		return token, Refuse(Invalid, "expires: give a time from 1s to 100 years, or leave it out")
	case report.Text(token.Name, maxNameBytes) != token.Name:
		return token, Refuse(Invalid, "name: use one line of up to %d bytes", maxNameBytes)
	}
	now, touches := time.Now().UTC(), []string{token.Hash}
	if request.ExpiresInSeconds > 0 {
		token.Expires = now.Add(time.Duration(request.ExpiresInSeconds) * time.Second)
	}
	if provider != nil {
		token.Provider, actor, touches = provider.Metadata.Name, token.Actor(), append(touches, touchOf(state.KeyOf(*provider)))
	}
	if token.Cluster != "" {
		touches = append(touches, touchCluster(token.Cluster))
	}
	err := w.submit(ctx, actor, touches, func(s *state.State) ([]state.Event, error) {
		if _, known := s.Tokens[token.Hash]; known {
			return nil, nil
		}
		if provider != nil {
			if current := s.Objects[state.KeyOf(*provider)]; current == nil || string(current.Manifest.Spec) != string(provider.Spec) {
				return nil, Refuse(Conflict, "the identity provider was changed meanwhile; sign in again")
			}
		}
		all, own := 0, 0
		for _, other := range s.Tokens {
			if !other.Revoked && !other.Expired(now) {
				if all++; provider != nil && other.Provider == token.Provider && other.Name == token.Name {
					own++
				}
			}
		}
		if all >= maxTokens || own >= maxSessions {
			return nil, Refuse(Conflict, "a fleet takes %d tokens, and one person %d sign-ins at a time; revoke some, or let them expire", maxTokens, maxSessions)
		}
		events, err := clusterFor(s, token)
		return append(events, state.Event{Type: schemas.EventTokenCreated, Token: new(token), EventData: schemas.EventData{
			Site: token.Site, Cluster: token.Cluster, Name: token.ID, Until: token.Expires, Message: describeToken(token),
		}}), err
	})
	w.view.Read(func(s *state.State) { token = s.Tokens[token.Hash] })
	return token, err
}

func describeToken(token state.Token) string {
	text := token.Role + " token " + token.ID
	if token.Tenant != "" {
		text += " of the tenant " + token.Tenant
	}
	if token.Cluster != "" {
		text += " of " + token.Cluster
	}
	if token.Name != "" {
		text += ", for " + token.Name
	}
	return text
}

func revocation(token state.Token) state.Event {
	return state.Event{Type: schemas.EventTokenRevoked, TokenHash: token.Hash, EventData: schemas.EventData{Name: token.ID, Message: describeToken(token)}}
}

// RevokeToken ends one of the tokens that may is true of.
func (w *Writer) RevokeToken(ctx context.Context, actor, id string, may func(state.Token) bool) (found schemas.Token, err error) {
	err = w.submit(AnsweringWith(ctx, &found), actor, []string{"token " + id}, func(s *state.State) ([]state.Event, error) {
		for _, token := range s.Tokens {
			if token.ID != id || !may(token) {
				continue
			}
			found = token.View()
			if found.Revoked = true; token.Revoked {
				return nil, nil
			}
			return []state.Event{revocation(token)}, nil
		}
		return nil, Refuse(NotFound, "token %.40q not found; see skerry token list", id)
	})
	return found, err
}

// Unusable says why a token lets nobody in, or is nil. known is false for a secret that is no token's.
func Unusable(token state.Token, known bool, now time.Time) error {
	switch {
	case !known:
		return errors.New("the token is missing or not one of this fleet's")
	case token.Revoked:
		return fmt.Errorf("the token %s was revoked", token.ID)
	case token.Expired(now):
		return fmt.Errorf("the token %s expired at %s", token.ID, token.Expires.Format(time.RFC3339))
	case token.Uses > 0 && token.Used >= token.Uses:
		return fmt.Errorf("the token %s has been used as often as it allows", token.ID)
	}
	return nil
}

// admits checks a token for a join.
func admits(s *state.State, hash, role string) (state.Token, error) {
	token, known := s.Tokens[hash]
	if err := Unusable(token, known && token.Role == role, time.Now()); known && token.Role == role && err != nil {
		return token, Refuse(Forbidden, "%v; make another with skerry token create --role %s", err, role)
	} else if err != nil {
		return token, Refuse(Forbidden, "this is not one of the fleet's join tokens; make one with skerry token create --role %s", role)
	}
	return token, nil
}
