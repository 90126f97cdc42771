package tunnel

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/grant"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

// The bounds on what the audit keeps of a request's own text.
const maxURIBytes, maxNameBytes = 2048, 253

var kubeURL, _ = url.Parse(relay.AgentURL + link.KubePath)

// refusal is an answer of the centre's own.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

// call is one user's request to a cluster.
type call struct {
	*Hub
	cluster string
	request grant.Request
	// fault is what is wrong with it, whoever makes it.
	fault  error
	token  state.Token
	access grant.Access
	entry  schemas.ClusterRequest
}

func (h *Hub) serveKubernetes(w http.ResponseWriter, r *http.Request, cluster, prefix string) {
	if h.running.Load() == nil {
		w.Header().Set("Retry-After", "1")
		link.Refuse(w, http.StatusServiceUnavailable, starting)
		return
	}
	if r.URL.Path == prefix {
		r.URL.Path, r.URL.RawPath = prefix+"/", ""
	}
	c := h.newCall(r, cluster, prefix)
	var ctx context.Context
	var leave func()
	err := h.look(r.Context(), func(s *state.State) (err error) {
		if err = c.admit(s, r.Header.Get("Authorization")); err == nil {
			ctx, leave, err = h.guests.enter(r.Context(), c.token, c.still)
		}
		return err
	})
	c.entry.Role, c.entry.Token, c.entry.Name, c.entry.Tenant, c.entry.User = c.token.Role, c.token.ID, c.token.Name, c.token.Tenant, c.access.User
	if refused, ok := errors.AsType[*refusal](err); ok {
		if c.token.ID == "" {
			c.entry = schemas.ClusterRequest{
				ID: c.entry.ID, Time: c.entry.Time, Address: c.entry.Address,
				Cluster: report.Text(cluster, schemas.MaxNameLength), Verb: report.Text(c.entry.Verb, schemas.MaxNameLength), URI: report.Text(c.entry.URI, maxNameBytes),
			}
		}
		if c.refuse(w, refused); h.guests.auditsRefusal(c.token) {
			c.finish(r.Context())
		}
		return
	}
	defer leave()
	defer c.finish(ctx) // a stream that breaks ends in a panic
	h.open.Inc()
	defer h.open.Dec()
	if !c.request.Brief() {
		h.audit.add(c.entry)
	}
	c.pass(w, r.WithContext(ctx), prefix)
}

func (h *Hub) newCall(r *http.Request, cluster, prefix string) *call {
	c := &call{Hub: h, cluster: cluster}
	var err error
	if c.request, err = grant.ReadRequest(r.Method, strings.TrimPrefix(r.URL.Path, prefix), r.URL.Query()); err != nil {
		c.fault = &refusal{http.StatusBadRequest, err.Error()}
	}
	for name := range r.Header {
		if strings.HasPrefix(name, "Impersonate-") {
			c.fault = &refusal{http.StatusForbidden, "the tunnel acts only as the holder of the token; leave out --as, --as-group and --as-uid"}
		}
	}
	name := func(text string) string { return report.Text(text, maxNameBytes) }
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	c.entry = schemas.ClusterRequest{
		ID: intent.NewID() + intent.NewID(), Time: time.Now().UTC(), Cluster: name(cluster), Address: address, Verb: name(c.request.Verb), APIGroup: name(c.request.APIGroup),
		Resource: name(c.request.Resource), Subresource: name(c.request.Subresource), Namespace: name(c.request.Namespace), Object: name(c.request.Object),
		URI: report.Text(strings.TrimPrefix(r.URL.RequestURI(), prefix), maxURIBytes),
	}
	return c
}

func (c *call) admit(s *state.State, authorization string) error {
	scheme, secret, _ := strings.Cut(authorization, " ")
	if whole, err := identity.ParseToken(secret); err == nil {
		secret = whole.Secret
	}
	var known, granted bool
	c.token, known = s.Tokens[identity.Hash(secret)]
	if err := intent.Unusable(c.token, known && strings.EqualFold(scheme, "Bearer"), time.Now()); err != nil {
		return &refusal{http.StatusUnauthorized, err.Error() + "; run skerry login, and skerry kubeconfig again"}
	}
	if !slices.Contains(kinds.People, c.token.Role) {
		return &refusal{http.StatusForbidden, "a token with the role " + c.token.Role + " is not for the Kubernetes API"}
	}
	if c.access, granted = grant.Of(s, c.token, s.Clusters[c.cluster]); !granted {
		return &refusal{http.StatusForbidden, grant.Refusal(c.token, c.cluster)}
	}
	if c.fault != nil {
		return c.fault
	}
	if err := c.access.Allow(c.request); err != nil {
		return &refusal{http.StatusForbidden, err.Error()}
	}
	if err := c.audit.trouble(); err != nil {
		return &refusal{http.StatusServiceUnavailable, err.Error()}
	}
	return nil
}

func (c *call) still(s *state.State) error {
	if access, granted := grant.Of(s, c.token, s.Clusters[c.cluster]); !granted || !access.Keeps(c.access) {
		return errors.New("access to the cluster was taken away")
	}
	return nil
}

func (c *call) refuse(w http.ResponseWriter, why *refusal) {
	if why.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	c.entry.Status, c.entry.Message = why.status, why.message
	link.Refuse(w, why.status, why.message)
}

func (c *call) finish(ctx context.Context) {
	if cause, sentAway := errors.AsType[ended](context.Cause(ctx)); sentAway {
		c.entry.Message = "ended, as " + cause.Error()
	}
	c.entry.Ended, c.entry.Message = time.Now().UTC(), report.Text(c.entry.Message, report.MaxTextBytes)
	c.requests.WithLabelValues(strconv.Itoa(c.entry.Status)).Inc()
	c.audit.add(c.entry)
}

func (c *call) pass(w http.ResponseWriter, r *http.Request, prefix string) {
	link.Pass(httputil.ReverseProxy{
		Transport: transport{Hub: c.Hub, cluster: c.cluster, patience: awaitAgent, fits: func(way) bool { return true }},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host = link.Rebase(kubeURL, p.In.URL, prefix), ""
			link.Sift(p.Out.Header)
			p.Out.Header[link.HeaderUser], p.Out.Header[link.HeaderGroup] = []string{c.access.User}, c.access.Groups
		},
		ModifyResponse: func(response *http.Response) error {
			// A cluster is not trusted, and its answers come from the centre's own origin.
			c.entry.Status = response.StatusCode
			response.Header.Del("Set-Cookie")
			response.Header.Del(link.HeaderUnserved)
			response.Header.Set("Content-Security-Policy", "sandbox")
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			why := &refusal{http.StatusServiceUnavailable, fmt.Sprintf("the link to the cluster %s failed: %v; see skerry get clusters", c.cluster, err)}
			switch cause, sentAway := errors.AsType[ended](context.Cause(r.Context())); {
			case sentAway:
				why = &refusal{http.StatusUnauthorized, cause.Error()}
			case r.Context().Err() != nil:
				c.entry.Message = "the client did not wait for the answer"
				return
			case errors.Is(err, relay.ErrNoAgent):
				why.message = "no agent of the cluster " + c.cluster + " is connected; see skerry get clusters"
			}
			c.refuse(w, why)
		},
	}, w, r)
}
