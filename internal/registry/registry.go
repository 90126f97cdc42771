// Package registry finds what the tags of images stand for. Tenants name the registries,
// so it says nothing of a failure, and nothing of an answer but its digest.
package registry

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/distribution/reference"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/skerry-edge/skerry/internal/core/logins"
	"github.com/skerry-edge/skerry/internal/core/report"
)

const (
	// Timeout is for all the lookups of one apply.
	Timeout = 2 * time.Second
	// restFor is how long a registry that was out of reach is not asked for that tenant.
	restFor = time.Minute
	atOnce  = 32
)

// Reach says which registries are asked.
type Reach int

// The reaches. A registry on the loopback address is not the one that a node finds under that name, unless they share a machine.
const (
	Remote Reach = iota
	Anywhere
	Nowhere
)

// Query asks for an image as a manifest writes it. Login may be empty.
type Query struct {
	Image  string
	Login  logins.Login
	Tenant string
}

// asking is a registry as one tenant has found it. What one names, or how much, may be why it seems out of reach.
type asking struct{ tenant, host string }

// Client looks up tags.
type Client struct {
	reach         Reach
	remote, local *http.Client

	mu sync.Mutex
	// failed has the time at which each registry was last out of reach.
	failed map[asking]time.Time
}

// New returns a client.
func New(reach Reach) *Client {
	return &Client{reach: reach, remote: newWeb(false), local: newWeb(true), failed: map[asking]time.Time{}}
}

// Digests returns those that it finds within two seconds: the index's, for an image of several architectures.
func (c *Client) Digests(ctx context.Context, queries map[Query]bool) map[Query]string {
	limited, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var mu sync.Mutex
	digests, answered := map[Query]string{}, map[asking]bool{}
	var lookups errgroup.Group
	lookups.SetLimit(atOnce)
	for query := range queries {
		ref, ok := tagOf(query.Image)
		if who := (asking{query.Tenant, ref.Registry}); ok && limited.Err() == nil && c.asks(who) {
			lookups.Go(func() error {
				if limited.Err() != nil {
					return nil
				}
				digest, err := c.resolve(limited, ref, query.Login)
				_, unreachable := errors.AsType[*url.Error](err)
				mu.Lock()
				defer mu.Unlock()
				if answered[who] = answered[who] || !unreachable; err == nil && report.IsDigest(digest) {
					digests[query] = digest
				}
				return nil
			})
		}
	}
	_ = lookups.Wait() // none fails
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.failed, func(_ asking, at time.Time) bool { return time.Since(at) >= restFor })
	for who, reached := range answered {
		if !reached && !errors.Is(ctx.Err(), context.Canceled) {
			c.failed[who] = time.Now()
		}
	}
	return digests
}

// tagOf reads an image as Docker does, unless it has a digest.
func tagOf(image string) (ref registry.Reference, ok bool) {
	named, err := reference.ParseNormalizedNamed(image)
	if _, pinned := named.(reference.Digested); err != nil || pinned {
		return ref, false
	}
	if tagged, ok := named.(reference.Tagged); ok {
		ref.Reference = tagged.Tag()
	}
	return registry.Reference{Registry: reference.Domain(named), Repository: reference.Path(named), Reference: cmp.Or(ref.Reference, "latest")}, true
}

func (c *Client) asks(who asking) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return (c.reach == Anywhere || c.reach == Remote && !isLoopback(who.host)) && time.Since(c.failed[who]) >= restFor
}

func (c *Client) resolve(ctx context.Context, ref registry.Reference, login logins.Login) (string, error) {
	credential := auth.Credential{Username: login.Username, Password: login.Password, RefreshToken: login.IdentityToken}
	// It has no cache, so that no tenant's token serves another.
	web := &auth.Client{Client: c.remote, Credential: auth.StaticCredential(ref.Registry, credential)}
	if web.SetUserAgent("skerry"); isLoopback(ref.Registry) {
		web.Client = c.local
	}
	found, err := (&remote.Repository{Client: web, Reference: ref}).Resolve(ctx, ref.Reference)
	if errors.Is(err, http.ErrSchemeMismatch) && isLoopback(ref.Registry) {
		found, err = (&remote.Repository{Client: web, Reference: ref, PlainHTTP: true}).Resolve(ctx, ref.Reference)
	}
	return string(found.Digest), err
}
