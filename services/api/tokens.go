package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/version"
	"github.com/skerry-edge/skerry/schemas"
)

// manages reports whether the caller may make, see and revoke the tokens of a role.
func manages(ctx context.Context, role string) bool {
	return role == schemas.RoleNode || may(by(ctx), schemas.RoleAdmin)
}

// created is a token without its secret, as the log may keep it for an idempotency key.
type created struct {
	Token schemas.Token `json:"token"`
	URLs  []string      `json:"urls"`
	Salt  string        `json:"salt"`
}

// secretOf can be worked out again for a repeat, but only with the secret of the token that asked, which no server stores.
func (s *Server) secretOf(ctx context.Context, salt string) (string, error) {
	return digest(s, "token", []string{asked(ctx).secret, asked(ctx).key, salt})
}

func (s *Server) createToken(ctx context.Context, in *body[schemas.TokenRequest]) (created, error) {
	if !manages(ctx, in.Body.Role) {
		return created{}, intent.Refuse(intent.Forbidden, "forbidden: an operator makes only tokens with the role node")
	}
	urls, salt := s.urls(), identity.NewSecret()
	secret, err := s.secretOf(ctx, salt)
	if err != nil {
		return created{}, err
	}
	answering := intent.Answering(ctx, func(_ *state.State, events []state.Event) created {
		return created{Token: events[len(events)-1].Token.View(), URLs: urls, Salt: salt}
	})
	stored, err := s.intents.AddToken(answering, actor(ctx), secret, in.Body, nil)
	return created{Token: stored.View(), URLs: urls, Salt: salt}, err
}

func (s *Server) showCreated(ctx context.Context, c created) (schemas.Token, error) {
	secret, err := s.secretOf(ctx, c.Salt)
	if err != nil {
		return schemas.Token{}, err
	}
	s.view.Read(func(st *state.State) { c.Token.Created = st.Tokens[identity.Hash(secret)].Created })
	if c.Token.Created.IsZero() {
		return schemas.Token{}, intent.Refuse(intent.Invalid, "nothing was changed, as another token has made one with this idempotency key; give each request a key of its own")
	}
	c.Token.Token = identity.Token{URLs: c.URLs, Pin: s.config.Authority.Pin(), Secret: secret, Site: c.Token.Site, Tenant: c.Token.Tenant}.String()
	return c.Token, nil
}

func (s *Server) issue(ctx context.Context, request schemas.TokenRequest, provider *schemas.Manifest) (schemas.Token, error) {
	token := identity.Token{URLs: s.urls(), Pin: s.config.Authority.Pin(), Secret: identity.NewSecret(), Site: request.Site, Tenant: request.Tenant}
	stored, err := s.intents.AddToken(ctx, actor(ctx), token.Secret, request, provider)
	view := stored.View()
	view.Token = token.String()
	return view, err
}

// urls has this server's first.
func (s *Server) urls() []string {
	urls := slices.Clone(s.config.URLs)
	s.view.Read(func(st *state.State) {
		urls = append(urls, slices.DeleteFunc(st.Centres(), func(url string) bool { return slices.Contains(urls, url) })...)
	})
	return urls
}

func (s *Server) listTokens(ctx context.Context, _ *struct{}) ([]schemas.Token, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.Token, error) {
		tokens := []schemas.Token{}
		for _, token := range st.Tokens {
			if manages(ctx, token.Role) {
				tokens = append(tokens, token.View())
			}
		}
		slices.SortFunc(tokens, func(a, b schemas.Token) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
		return tokens, nil
	})
}

type tokenPath struct {
	ID string `path:"id"`
}

func (s *Server) revokeToken(ctx context.Context, in *tokenPath) (schemas.Token, error) {
	return s.intents.RevokeToken(ctx, actor(ctx), in.ID, func(token state.Token) bool { return manages(ctx, token.Role) })
}

func (s *Server) identity(ctx context.Context, _ *struct{}) (schemas.Identity, error) {
	return read(ctx, s, func(st *state.State) (schemas.Identity, error) {
		return schemas.Identity{Token: by(ctx).View(), Servers: append([]string{}, st.Centres()...), Version: version.String()}, nil
	})
}
