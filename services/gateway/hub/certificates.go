package hub

import (
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"sync"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/schemas"
)

type sealedSecret struct {
	tenant, name string
	manifest     schemas.Manifest
}

// secretsOf has those that Routes name and that exist, by state.SecretID.
func secretsOf(s *state.State) map[string]sealedSecret {
	secrets := map[string]sealedSecret{}
	for tenant, routes := range s.Routes {
		for _, spec := range routes {
			for _, entry := range spec.TLS {
				if object := s.Objects[state.ObjectKey{Kind: schemas.KindSecret, Tenant: tenant, Name: entry.SecretName}]; object != nil {
					secrets[state.SecretID(tenant, entry.SecretName)] = sealedSecret{tenant, entry.SecretName, object.Manifest}
				}
			}
		}
	}
	return secrets
}

// certificate is one version of a Secret, opened. With trouble set, it has nothing else.
type certificate struct {
	version string
	// issuer is the CertificateIssuer that it came from, if any.
	issuer  string
	served  *routing.Certificate
	leaf    *x509.Certificate
	trouble error
}

// certificates has those that Routes name. Its maps are replaced, never changed.
type certificates struct {
	mu     sync.Mutex
	opened map[string]certificate
	usable map[string]*routing.Certificate
}

// open reads the versions that are new. One that cannot be read just now leaves the one before in place.
func (c *certificates) open(ctx context.Context, keys *keyring.Ring, secrets map[string]sealedSecret) (failed error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AckTimeout)
	defer cancel()
	opened, usable := map[string]certificate{}, map[string]*routing.Certificate{}
	for id, secret := range secrets {
		sealed := state.SealedIn(secret.manifest)
		known, had := c.get(id)
		if known.version != sealed.Version {
			values, err := keys.Open(ctx, secret.tenant, secret.name, sealed)
			switch {
			case err == nil:
				known, had = certificate{version: sealed.Version}, true
				known.served, known.leaf, known.trouble = routing.ReadCertificate(values)
			case errors.Is(err, keyring.ErrLost):
				known, had = certificate{version: sealed.Version, trouble: errors.New(err.Error() + "; apply the secret again")}, true
			default:
				failed = err
			}
		}
		if known.issuer = secret.manifest.Metadata.Annotations[schemas.AnnotationIssuer]; had {
			opened[id] = known
		}
		if known.served != nil {
			usable[id] = known.served
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.opened = opened; c.usable == nil || !maps.Equal(usable, c.usable) {
		c.usable = usable
	}
	return failed
}

func (c *certificates) get(id string) (certificate, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, had := c.opened[id]
	return known, had
}

func (c *certificates) served() map[string]*routing.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.usable
}
