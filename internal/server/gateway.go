package server

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway"
)

// The centre's own gateway keeps its config in gatewayDir, and its token beside that.
const (
	gatewayDir       = "gateway"
	gatewayTokenFile = "gateway-token"
)

func (c *Config) hasGateway() bool { return c.Gateway.Listen != "" }

func (c *Config) checkGateway() error {
	switch g := &c.Gateway; {
	case c.hasGateway() && !c.runs(API):
		return errors.New("--gateway-listen needs the api service; to run a gateway apart, use skerry gateway --join")
	case !c.hasGateway() && (g.TLSListen != "" || g.DNSListen != "" || len(g.Addresses) > 0 || g.AccessLog != nil):
		return errors.New("the centre has no gateway without --gateway-listen; give that too")
	}
	return nil
}

// openGateway opens the centre's own. It dials the centre as any other does, and so goes on serving while that starts afresh.
func (s *Server) openGateway(first *life) (err error) {
	config := first.Gateway
	token, _ := identity.ParseToken(first.gatewayToken) // it was just made
	config.Token, config.Centre, config.Site = first.gatewayToken, first.url, schemas.CentreSite
	config.Name = fmt.Sprintf("server-%.4x", sha256.Sum256([]byte("name of "+token.Secret)))
	config.DataDir, config.Log, config.Metrics = first.path(gatewayDir), first.Log, s.gatewayMetrics
	s.Gateway, err = gateway.Open(config)
	return err
}

func (s *Server) awaitGateway() {
	for s.Gateway.Ready(s.running) != nil && wake.Sleep(s.running, readyPoll) {
	}
	s.awaitsGateway.Store(false)
}

// showingLocally adds the gateway's metrics to the centre's for this machine only, as they name tenants' Routes.
func (l *life) showingLocally(gatewayMetrics prometheus.Gatherer, next http.Handler) http.Handler {
	both := promhttp.HandlerFor(prometheus.Gatherers{l.metrics, gatewayMetrics}, promhttp.HandlerOpts{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.hasGateway() && r.URL.Path == "/metrics" && isLocal(r) {
			both.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
