package api

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func init() { keepAliveEvery = 200 * time.Millisecond }

func TestAServerThatIsStartingHasAReaderThatResumesTryAgain(t *testing.T) {
	ask := func(lastID string) *httptest.ResponseRecorder {
		answer, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/api/v1/events", nil)
		request.Header = http.Header{"Accept": {mediaSSE}, "Last-Event-Id": {lastID}}
		new(Server).ServeHTTP(answer, request)
		return answer
	}
	require.Equal(t, http.StatusServiceUnavailable, ask("").Code)
	answer := ask("4-0")
	require.Equal(t, http.StatusOK, answer.Code)
	require.Equal(t, mediaSSE, answer.Header().Get("Content-Type"))
	require.Regexp(t, `^retry: 1000\n\n: .*is starting.*\n$`, answer.Body.String())
}
