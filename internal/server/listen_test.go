package server

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	for _, c := range []struct {
		peer string
		tls  *tls.ConnectionState
		want int
	}{
		{"127.0.0.1:1", nil, http.StatusNotFound}, {"[::1]:1", nil, http.StatusNotFound},
		{"192.0.2.1:1", nil, http.StatusForbidden}, {"192.0.2.1:1", &tls.ConnectionState{}, http.StatusNotFound},
	} {
		request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.RemoteAddr, request.TLS = c.peer, c.tls
		if loopbackOrTLS(http.NotFoundHandler()).ServeHTTP(response, request); response.Code != c.want {
			t.Errorf("%+v: got %d", c, response.Code)
		}
	}
}
