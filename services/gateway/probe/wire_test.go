package probe

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// pair has an asker, and a gateway that serves that many Routes. It returns the asker's path to that, and the last answer.
func pair(t testing.TB, routes int) (a, b *gateway, to *path, last func() *httptest.ResponseRecorder) {
	a, b = newGateway(t, "a", true), newGateway(t, "b", false)
	config := fleetOf(t, "", a, b)
	var ids []string
	for i := range routes {
		id := fmt.Sprint("red/secret-", i)
		config.Routes[id], ids = &routing.Route{ID: id}, append(ids, id)
	}
	b.serve(ids...)
	a.Update(config)
	b.Update(config)
	b.readLocal()
	answers := make(chan *httptest.ResponseRecorder, 8)
	b.fail(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		b.ServeHTTP(answer, r)
		answers <- answer
		b.ServeHTTP(w, r)
	})
	t.Cleanup(a.transport.CloseIdleConnections)
	return a, b, a.peers["b/1"].paths[0], func() *httptest.ResponseRecorder { return <-answers }
}

func TestAnswerNamesNoRouteAndIsTinyWhileNothingChanges(t *testing.T) {
	a, _, to, last := pair(t, 1000)
	a.try(t.Context(), to)
	first := last().Body
	require.Equal(t, 48+1000*8, first.Len())
	require.NotContains(t, first.String(), "secret")
	a.try(t.Context(), to)
	require.Equal(t, 48, last().Body.Len())
	require.True(t, a.Serves("b/1", "red/secret-999"))
	require.False(t, a.Serves("b/1", route))
}

func TestOnlyAProbeWithTheKeyAndTheRightIDIsAnswered(t *testing.T) {
	a, b, to, last := pair(t, 1)
	for _, wrong := range []*peer{{id: "b/1", key: []byte("another fleet's")}, {id: "c/1", key: to.peer.key}} {
		_, _, err := a.ask(t.Context(), wrong, to.to, nil)
		require.ErrorIs(t, err, errStranger)
		require.Equal(t, http.StatusNotFound, last().Code)
	}
	for _, text := range []string{"", "!", "AAAA"} {
		request, answer := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Header.Set(header, text)
		b.ServeHTTP(answer, request)
		require.Equal(t, http.StatusNotFound, answer.Code)
	}
}

func TestRepeatedAnswerIsNotBelieved(t *testing.T) {
	a, b, to, last := pair(t, 1)
	_, _, err := a.ask(t.Context(), to.peer, to.to, nil)
	require.NoError(t, err)
	old := last().Body.Bytes()
	b.fail(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(old) })
	_, _, err = a.ask(t.Context(), to.peer, to.to, nil)
	require.ErrorIs(t, err, errStranger)
}

func TestOnlyAMachinesAddressIsDialable(t *testing.T) {
	for text, want := range map[string]bool{
		"192.0.2.1": true, "10.0.0.1": true, "127.0.0.1": true, "2001:db8::1": true,
		"169.254.0.1": false, "::ffff:169.254.0.1": false, "fe80::1": false, "224.0.0.1": false, "ff02::1": false, "0.0.0.0": false, "::": false, "255.255.255.255": false,
	} {
		require.Equal(t, want, dialable(netip.MustParseAddr(text)), text)
	}
}

// BenchmarkProbe has both ends of one, beside a plain request over the same kind of connection.
func BenchmarkProbe(b *testing.B) {
	asker, asked, to, _ := pair(b, 1000)
	b.Run("probe", func(b *testing.B) {
		for asked.fault.Store(nil); b.Loop(); {
			asker.try(b.Context(), to)
		}
	})
	b.Run("plain", func(b *testing.B) {
		for b.Loop() {
			response, err := asked.server.Client().Get(asked.server.URL)
			require.NoError(b, err)
			_ = response.Body.Close()
		}
	})
}
