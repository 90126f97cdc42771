package client_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

func TestARestartWhoseAnswerIsLostIsRepeatedElsewhereAndHappensOnce(t *testing.T) {
	config, err := client.ParseToken(os.Getenv("SKERRY_TOKEN"))
	require.NoError(t, err)
	target, err := url.Parse(config.Server)
	require.NoError(t, err)
	lossy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{TLSClientConfig: client.PinnedTLS(config.Pin)},
		ModifyResponse: func(r *http.Response) error {
			if r.Request.URL.Path == "/api/v1/tenants/acme/apps/lost/restart" {
				return errors.New("lost")
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	defer lossy.Close()
	config.Server, config.Others = lossy.URL, []string{config.Server}
	centre, err := client.New(config)
	require.NoError(t, err)
	defer centre.Close()
	_, err = centre.Apply(t.Context(), []schemas.Manifest{{APIVersion: schemas.APIVersion, Kind: schemas.KindApp, Metadata: schemas.Metadata{Name: "lost"}, Spec: []byte(`{"image": "x"}`)}})
	require.NoError(t, err)
	change, err := centre.RestartApp(t.Context(), "acme", "lost")
	require.NoError(t, err)
	require.Equal(t, 2, change.Revision)
}
