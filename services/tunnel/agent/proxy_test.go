package agent

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/skerry-edge/skerry/services/tunnel/link"
)

func TestAnAgentTakesOnNoNameButSkerrysWhateverTheCentreAsks(t *testing.T) {
	for _, header := range []http.Header{
		{},
		{link.HeaderGroup: {"skerry:role:admin"}},
		{link.HeaderUser: {"system:admin"}},
		{link.HeaderUser: {"kubernetes-admin"}},
		{link.HeaderUser: {"skerry:user:ana"}, link.HeaderGroup: {"skerry:role:admin", "system:masters"}},
	} {
		request, answer := httptest.NewRequest(http.MethodGet, link.KubePath+"/api", nil), httptest.NewRecorder()
		request.Header = header
		if new(Agent).ServeHTTP(answer, request); answer.Code != http.StatusForbidden {
			t.Errorf("%v gives %d", header, answer.Code)
		}
	}
}
