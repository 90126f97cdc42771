package agent

import (
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/skerry-edge/skerry/internal/core/grant"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

const (
	connectTimeout = 5 * time.Second
	maxIdle        = 64
)

// upstreamOf speaks HTTP/1.1, which upgrades need. It also gives each stream a connection to itself, so that none holds up another.
func upstreamOf(cluster *kube.Client) (http.RoundTripper, error) {
	config := rest.CopyConfig(cluster.Config)
	config.NextProtos, config.DisableCompression, config.Impersonate = []string{"http/1.1"}, true, rest.ImpersonationConfig{}
	config.Dial = (&net.Dialer{Timeout: connectTimeout}).DialContext
	config.Wrap(func(base http.RoundTripper) http.RoundTripper {
		if transport, ok := base.(*http.Transport); ok {
			transport.MaxIdleConnsPerHost = maxIdle
		}
		return base
	})
	return rest.TransportFor(config)
}

func (a *Agent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasPrefix(r.URL.Path, link.KubePath+"/"):
		a.streams.Add(1)
		defer a.streams.Add(-1)
		a.pass(w, r)
	case a.config.Routes != nil:
		a.config.Routes.ServeHTTP(w, r)
	default:
		http.Error(w, "the agent runs with --tunnel-only", http.StatusNotImplemented)
	}
}

// pass never acts as the agent itself, or under a name that is not Skerry's, whatever the centre asks.
func (a *Agent) pass(w http.ResponseWriter, r *http.Request) {
	user, groups := r.Header.Get(link.HeaderUser), r.Header.Values(link.HeaderGroup)
	if foreign := func(name string) bool { return !strings.HasPrefix(name, grant.Prefix) }; foreign(user) || slices.ContainsFunc(groups, foreign) {
		link.Refuse(w, http.StatusForbidden, "the agent acts only for users and groups whose names begin with "+grant.Prefix)
		return
	}
	<-a.bound
	link.Pass(httputil.ReverseProxy{
		Transport: a.upstream,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host = link.Rebase(a.config.Cluster.URL, p.In.URL, link.KubePath), ""
			link.Sift(p.Out.Header)
			p.Out.Header["Impersonate-User"], p.Out.Header["Impersonate-Group"] = []string{user}, groups
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				a.recheck.Send()
			}
			if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
				w.Header().Set(link.HeaderUnserved, "true")
			}
			link.Refuse(w, http.StatusServiceUnavailable, "the agent "+a.self.Name+" got no answer from its API server: "+err.Error())
		},
	}, w, r)
}
