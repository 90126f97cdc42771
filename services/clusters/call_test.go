package clusters

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// scripted is an agent that gives the answer that it is told to.
type scripted struct {
	relay.Clusters
	answer string
	body   []byte
}

func (s *scripted) Transport(_, _ string) http.RoundTripper { return s }

func (s *scripted) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	s.body, err = io.ReadAll(r.Body)
	w := httptest.NewRecorder()
	_, _ = w.WriteString(s.answer)
	return w.Result(), err
}

// script returns a talk, and what makes it call and be given an answer.
func script(t *testing.T) (*talk, func(wanted *set, answer string) (bundle.Call, error)) {
	agent := &scripted{}
	l := &leader{Config: Config{View: eventlog.NewView(nil), Reach: agent}, work: wake.New()}
	k := &talk{link: &link{leader: l, name: "east", agent: "a"}, agent: "a"}
	return k, func(wanted *set, answer string) (call bundle.Call, err error) {
		agent.answer = answer
		err = k.call(t.Context(), t.Context(), wanted)
		require.NoError(t, json.Unmarshal(agent.body, &call))
		return call, err
	}
}

func setOf(bundles ...bundle.Bundle) *set {
	return (*set)(nil).revised(state.New(), "east", bundles, nil)
}

const reported = `{"report": {"bundles": {}}, "seen": {"load": "l", "bundles": "b"}}`

func TestOnlyWhatAnAgentLacksIsSpeltOut(t *testing.T) {
	_, exchange := script(t)
	large := []json.RawMessage{json.RawMessage(`"` + strings.Repeat("x", batchBytes) + `"`)}
	a, b := bundle.Bundle{Owner: "a", Version: "1", Objects: large}, bundle.Bundle{Owner: "b", Version: "1"}
	first, second := setOf(a, b), setOf(a, bundle.Bundle{Owner: "b", Version: "2"})
	for i, step := range []struct {
		wanted           *set
		versions, bodies string
		answer           string
	}{
		{first, "11", "", `{"lacks": ["a", "b", "b", "unheard-of"]}`},
		{first, "11", "a", `{"lacks": ["b"]}`},
		{first, "11", "b", reported},
		{first, "", "", reported},
		{second, "12", "b", reported},
		{second, "", "", `{"unknown": true}`},
		{second, "12", "", reported},
	} {
		call, err := exchange(step.wanted, step.answer)
		require.NoError(t, err)
		bodies := ""
		for _, b := range call.Bundles {
			bodies += b.Owner
		}
		require.Equal(t, []string{step.versions, step.bodies, step.wanted.head.Set}, []string{call.Versions["a"] + call.Versions["b"], bodies, call.Set}, "step %d", i)
	}
}

func TestASecretThatCannotBeOpenedHoldsUpNoOtherBundleAndIsTriedAgain(t *testing.T) {
	k, exchange := script(t)
	failure := errors.New("its key is out of reach")
	k.leader.open = func(context.Context, string, string, schemas.Sealed) (keyring.Values, error) {
		return keyring.Values{"password": []byte("value")}, failure
	}
	wanted := setOf(bundle.Bundle{Owner: "a", Version: "1", Secrets: []bundle.Secret{{Name: "db"}}}, bundle.Bundle{Owner: "b", Version: "1"})
	_, _ = exchange(wanted, `{"lacks": ["a", "b"]}`)
	call, err := exchange(wanted, `{"report": {"bundles": {"a": {"version": "1+unopened", "error": "withheld"}}}}`)
	require.NoError(t, err)
	require.Contains(t, call.Bundles[0].Withheld, failure.Error())
	require.Equal(t, map[string]string{"a": call.Bundles[0].Version, "b": "1"}, call.Versions)
	require.Equal(t, bundle.Status{Version: "1", Error: "withheld"}, k.heard().report.Bundles["a"])

	failure, k.tried = nil, time.Time{}
	call, _ = exchange(wanted, reported)
	require.Equal(t, "1", call.Versions["a"])
	require.Contains(t, string(call.Bundles[0].Objects[0]), `"password":"dmFsdWU="`)
}

func TestWhatAnAgentSaysIsBounded(t *testing.T) {
	k, exchange := script(t)
	wanted := setOf(bundle.Bundle{Owner: "a", Version: "1"})
	for _, answer := range []string{"", "[]", "{}", `{"report": {}, "seen": {"load": "` + strings.Repeat("x", 1000) + `"}}`} {
		_, err := exchange(wanted, answer)
		require.Error(t, err, answer)
		require.Nil(t, k.heard().report)
	}
	sent := bundle.Report{Load: &schemas.ClusterLoad{Nodes: -1, CPUPercent: 900}, Bundles: map[string]bundle.Status{
		"a": {Error: "\x1b[2J\x00" + strings.Repeat("x", 5000), Deployments: []bundle.Deployment{{Ready: -5}}},
	}}
	for i := range 2 * maxLeaving {
		sent.Bundles[bundle.Digest(i)] = bundle.Status{}
	}
	answer, _ := json.Marshal(bundle.Answer{Report: &sent})
	_, err := exchange(wanted, string(answer))
	require.NoError(t, err)
	got := k.heard().report
	require.Equal(t, &schemas.ClusterLoad{CPUPercent: 100}, got.Load)
	require.Len(t, got.Bundles, maxLeaving+1)
	require.Len(t, got.Bundles["a"].Error, bundle.MaxErrorBytes)
	require.NotContains(t, got.Bundles["a"].Error, "\x1b")
	require.Zero(t, got.Bundles["a"].Deployments[0].Ready)
}

func TestTheSteadiestAgentThatCanKeepIsCalled(t *testing.T) {
	sick := schemas.ClusterAgent{Instance: "sick", UID: "u", ClusterHealth: schemas.ClusterHealth{Trouble: "no API"}}
	other := schemas.ClusterAgent{Instance: "other", UID: "v"}
	sighting, keeper := sight("u", []schemas.ClusterAgent{sick, other, {Instance: "tunnel", UID: "u", TunnelOnly: true}, {Instance: "older", UID: "u"}, {Instance: "newer", UID: "u"}})
	require.True(t, sighting.Healthy)
	require.Equal(t, "older", keeper)
	sighting, keeper = sight("u", []schemas.ClusterAgent{sick, other})
	require.False(t, sighting.Healthy)
	require.Empty(t, keeper)
}
