package kinds

import (
	_ "crypto/sha256" // a reference's digest parses only if its hash is linked in
	_ "crypto/sha512"
	"errors"
	"fmt"
	"strings"

	"github.com/distribution/reference"

	"github.com/skerry-edge/skerry/internal/core/logins"
	"github.com/skerry-edge/skerry/schemas"
)

// maxImageLength is more than the longest valid name, tag and digest together.
const maxImageLength = 1024

// CheckImage says why ref does not name an image as Docker reads it.
func CheckImage(ref string) error {
	const remedy = "write [REGISTRY/]NAME[:TAG][@DIGEST] with NAME in lower case, such as nginx:1.27"
	switch {
	case ref == "":
		return errors.New("an image is required; " + remedy)
	case len(ref) > maxImageLength:
		return fmt.Errorf("%.80q is too long for an image reference; %s", ref, remedy)
	case strings.Contains(ref, "://"):
		return fmt.Errorf("%.80q is a URL, not an image reference; %s", ref, remedy)
	}
	if _, err := reference.ParseNormalizedNamed(ref); err != nil {
		return fmt.Errorf("%.160q is not a valid image reference; %s", ref, remedy)
	}
	return nil
}

// CheckMirror says what is wrong with a mirror, or else returns it in canonical form.
func CheckMirror(m schemas.Mirror) (schemas.Mirror, error) {
	m.Registry = logins.Registry(m.Registry)
	if strings.Contains(m.Registry, "/") || !beginsWithRegistry(m.Registry) {
		return m, fmt.Errorf("%.80q is not a registry; write HOST[:PORT] as images name it, such as docker.io or ghcr.io", m.Registry)
	}
	if m.Mirror == "" {
		return m, nil
	}
	written := m.Mirror
	host, path, _ := strings.Cut(m.Mirror, "/")
	m.Mirror = strings.TrimSuffix(strings.ToLower(host)+"/"+path, "/")
	switch {
	case !beginsWithRegistry(m.Mirror):
		return m, fmt.Errorf("%.80q is not a mirror; write HOST[:PORT][/PATH] with a dot or a port in the host and no https://, such as cache.example:5000", written)
	case m.Mirror == m.Registry:
		return m, fmt.Errorf("%s cannot be its own mirror; name another host", m.Registry)
	}
	return m, nil
}

// beginsWithRegistry reports whether Docker would take the start of prefix/NAME for a registry's host.
func beginsWithRegistry(prefix string) bool {
	host, _, _ := strings.Cut(prefix, "/")
	named, err := reference.ParseNormalizedNamed(prefix + "/a/b")
	return err == nil && reference.Domain(named) == host
}
