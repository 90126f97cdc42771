package state_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAPullAheadIsGrantedOnlyTheSecretsForRegistries(t *testing.T) {
	revision := func(version string) *state.Revision {
		return state.NewRevision(1, schemas.Template{
			Tenant: "acme", PullSecrets: []schemas.SecretValue{{Secret: "login", Version: version}},
			Setup: &schemas.Setup{SecretEnv: map[string]schemas.SecretValue{"A": {Secret: "db", Version: version}}},
		})
	}
	s, key, node := state.New(), state.AppKey{Tenant: "acme", Name: "web"}, &state.Node{}
	s.Apps[key] = &state.App{Revision: revision("new")}
	node.Tasks = map[string]*state.Task{"t": {App: key, Node: node, Revision: revision("old"), Ahead: &state.Ahead{}}}
	var granted []string
	for tenant, value := range s.Granted(node) {
		granted = append(granted, tenant+"/"+value.Secret+" "+value.Version)
	}
	require.ElementsMatch(t, []string{"acme/login old", "acme/db old", "acme/login new"}, granted)
}
