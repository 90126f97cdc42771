package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

const providerTimeout = 10 * time.Second

func providerSpec(m schemas.Manifest) (spec schemas.IdentityProviderSpec) {
	_ = json.Unmarshal(m.Spec, &spec) // it was admitted
	return spec
}

func (s *Server) listProviders(w http.ResponseWriter, _ *http.Request) {
	if !s.strangers.Allow() {
		w.Header().Set("Retry-After", "1")
		writeProblem(w, http.StatusTooManyRequests, errTooMany.Error())
		return
	}
	providers := []schemas.Provider{}
	s.view.Read(func(st *state.State) {
		for key, object := range st.Objects {
			if key.Kind == schemas.KindIdentityProvider {
				spec := providerSpec(object.Manifest)
				providers = append(providers, schemas.Provider{Name: key.Name, Issuer: spec.Issuer, ClientID: spec.ClientID, Scopes: spec.Scopes})
			}
		}
	})
	slices.SortFunc(providers, func(a, b schemas.Provider) int { return strings.Compare(a.Name, b.Name) })
	writeJSON(w, providers)
}

type providerKey struct{ issuer, clientID string }

// verifier finds a provider's keys once. It fetches them again when it meets one that it does not know.
func (s *Server) verifier(ctx context.Context, spec schemas.IdentityProviderSpec) (*oidc.IDTokenVerifier, error) {
	key := providerKey{spec.Issuer, spec.ClientID}
	known, _ := s.providers.Load(key)
	if verifier, ok := known.(*oidc.IDTokenVerifier); ok {
		return verifier, nil
	}
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: providerTimeout}), spec.Issuer)
	if err != nil {
		return nil, fmt.Errorf("the centre cannot read the configuration of %s: %.300s", spec.Issuer, err.Error())
	}
	verifier := provider.Verifier(&oidc.Config{ClientID: spec.ClientID})
	s.providers.Store(key, verifier)
	return verifier, nil
}

func (s *Server) signIn(ctx context.Context, request schemas.SignIn) (schemas.Token, error) {
	queued, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	if s.signIns.Wait(queued) != nil {
		return schemas.Token{}, intent.Refuse(intent.Later, "too many are signing in; try again in a moment")
	}
	provider, err := read(ctx, s, func(st *state.State) (schemas.Manifest, error) {
		if object := st.Objects[state.ObjectKey{Kind: schemas.KindIdentityProvider, Name: request.Provider}]; object != nil {
			return object.Manifest, nil
		}
		return schemas.Manifest{}, intent.Refuse(intent.NotFound, "the fleet has no IdentityProvider %.80q", request.Provider)
	})
	if err != nil {
		return schemas.Token{}, err
	}
	spec := providerSpec(provider)
	verifier, err := s.verifier(ctx, spec)
	if err != nil {
		return schemas.Token{}, err
	}
	var claims map[string]json.RawMessage
	verified, err := verifier.Verify(ctx, request.IDToken)
	if err == nil {
		err = verified.Claims(&claims)
	}
	if err != nil {
		return schemas.Token{}, intent.Refuse(intent.Forbidden, "the ID token is not valid: %.200s", err.Error())
	}

	user, groups := "", make([]string, 1)
	if json.Unmarshal(claims[spec.GroupsClaim], &groups[0]) != nil && json.Unmarshal(claims[spec.GroupsClaim], &groups) != nil {
		groups = nil
	}
	if json.Unmarshal(claims[spec.UsernameClaim], &user) != nil || user == "" {
		return schemas.Token{}, intent.Refuse(intent.Forbidden, "the ID token has no claim %s; check the provider's scopes and usernameClaim", spec.UsernameClaim)
	}
	if said := strings.Trim(string(claims["email_verified"]), `"`); spec.UsernameClaim == "email" && said != "" && said != "true" {
		return schemas.Token{}, intent.Refuse(intent.Forbidden, "the provider has not verified the address %.100q", user)
	}
	for _, grant := range spec.Grants {
		if (grant.User == user || grant.Group != "" && slices.Contains(groups, grant.Group)) && matches(request.Role, grant.Role) && matches(request.Tenant, grant.Tenant) {
			session, _ := time.ParseDuration(spec.Session) // it was admitted
			return s.issue(ctx, schemas.TokenRequest{Role: grant.Role, Tenant: grant.Tenant, Name: user, ExpiresInSeconds: int64(session.Seconds())}, &provider)
		}
	}
	return schemas.Token{}, intent.Refuse(intent.Forbidden, "the IdentityProvider %s has no such grant for %.100q or their groups; ask an admin to add one", request.Provider, user)
}
