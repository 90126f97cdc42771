package runtimes

import (
	_ "crypto/sha256" // a digest parses only if its hash is linked
	"strings"

	"github.com/distribution/reference"
)

// ShortName gives the form of an image's name that Image.Name has, so that two
// ways to write one image compare equal: "docker.io/library/nginx" is
// "nginx:latest". A digest outranks a tag. What is no valid name stays as it is.
func ShortName(image string) string {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return image
	}
	return reference.FamiliarString(named)
}

// AtMirror gives an image's name at the mirror of its registry, if that has one.
func AtMirror(image string, mirrors map[string]string) (string, bool) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return "", false
	}
	registry := reference.Domain(named)
	return mirrors[registry] + strings.TrimPrefix(named.String(), registry), mirrors[registry] != ""
}

// DigestFrom returns the digest in a name, if that is from an image's repository or from any mirror of it.
func DigestFrom(name, image string) (string, bool) {
	held, digest, digested := strings.Cut(name, "@")
	named, err := reference.ParseDockerRef(image)
	if !digested || err != nil {
		return "", false
	}
	return digest, held == reference.FamiliarName(named) || strings.HasSuffix(held, "/"+reference.Path(named))
}

// Login is the credentials for one registry.
type Login struct {
	Username, Password, IdentityToken string
}
