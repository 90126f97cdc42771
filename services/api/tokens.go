package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

// manages reports whether the caller may make, see and revoke the tokens of a role.
func manages(ctx context.Context, role string) bool {
	return role == schemas.RoleNode || may(by(ctx), schemas.RoleAdmin)
}

func (s *Server) createToken(ctx context.Context, in *body[schemas.TokenRequest]) (schemas.Token, error) {
	if !manages(ctx, in.Body.Role) {
		return schemas.Token{}, intent.Refuse(intent.Forbidden, "forbidden: an operator makes only tokens with the role node")
	}
	return s.issue(ctx, in.Body, nil)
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
	token, err := s.intents.RevokeToken(ctx, actor(ctx), in.ID, func(token state.Token) bool { return manages(ctx, token.Role) })
	return token.View(), err
}

func (s *Server) identity(ctx context.Context, _ *struct{}) (schemas.Identity, error) {
	return read(ctx, s, func(st *state.State) (schemas.Identity, error) {
		return schemas.Identity{Token: by(ctx).View(), Servers: append([]string{}, st.Centres()...)}, nil
	})
}
