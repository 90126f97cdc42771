package state

import (
	"maps"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// keepExpired is how long the fold can still say that a token has expired.
const keepExpired = 7 * 24 * time.Hour

// Token is what the centre keeps of a token.
type Token struct {
	ID     string `json:"id"`
	Hash   string `json:"hash"`
	Role   string `json:"role"`
	Tenant string `json:"tenant,omitempty"`
	Name   string `json:"name,omitempty"`
	Site   string `json:"site,omitempty"`
	// Cluster is the one whose agents it admits.
	Cluster string `json:"cluster,omitempty"`
	// Uses is 0 for any number.
	Uses    int       `json:"uses,omitempty"`
	Used    int       `json:"used,omitempty"`
	Created time.Time `json:"created,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	Revoked bool      `json:"revoked,omitempty"`
	// Provider is the IdentityProvider by which its holder signed in. A change to that revokes it.
	Provider string `json:"provider,omitempty"`
}

// Actor stands for the token's holder in events: ROLE:ID, and then :NAME if it has one.
func (t Token) Actor() string {
	if t.Name == "" {
		return t.Role + ":" + t.ID
	}
	return t.Role + ":" + t.ID + ":" + t.Name
}

// Expired reports whether the token's time is up.
func (t Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// View is the token as users see it.
func (t Token) View() schemas.Token {
	return schemas.Token{
		ID: t.ID, Role: t.Role, Tenant: t.Tenant, Name: t.Name, Site: t.Site, Cluster: t.Cluster,
		Uses: t.Uses, Used: t.Used, Created: t.Created, Expires: t.Expires, Revoked: t.Revoked,
	}
}

func (s *State) putToken(token Token, at time.Time) {
	maps.DeleteFunc(s.Tokens, func(_ string, old Token) bool { return old.Expired(at.Add(-keepExpired)) })
	token.Created = at
	s.Tokens[token.Hash] = token
}

func (s *State) revokeToken(hash string) bool {
	token, known := s.Tokens[hash]
	if known {
		token.Revoked = true
		s.Tokens[hash] = token
	}
	return known
}

func (s *State) useToken(hash string) {
	if token, known := s.Tokens[hash]; known {
		token.Used++
		s.Tokens[hash] = token
	}
}

func (s *State) revokeTokens(which func(Token) bool) {
	for hash, token := range s.Tokens {
		if which(token) {
			s.revokeToken(hash)
		}
	}
}
