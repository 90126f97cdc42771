package link

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
)

// lateLook sends a body back, and only then looks for more of it, as a busy http.Transport may.
type lateLook struct{}

func (lateLook) RoundTrip(r *http.Request) (*http.Response, error) {
	sent, err := io.ReadAll(io.LimitReader(r.Body, r.ContentLength))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(io.MultiReader(strings.NewReader(string(sent)), r.Body))}, err
}

func TestAnAnswerIsWholeThoughItBeginsBeforeTheRequestIsFoundToHaveEnded(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		Pass(httputil.ReverseProxy{Transport: lateLook{}, Rewrite: func(*httputil.ProxyRequest) {}}, w, r)
	}))
	defer proxy.Close()
	body := strings.Repeat("x", 100_000)
	response, err := proxy.Client().Post(proxy.URL, "text/plain", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	if got, err := io.ReadAll(response.Body); err != nil || string(got) != body {
		t.Errorf("it has %d bytes, and %v", len(got), err)
	}
}
