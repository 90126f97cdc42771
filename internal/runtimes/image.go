package runtimes

import (
	_ "crypto/sha256" // a digest parses only if its hash is linked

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

// Login is the credentials for one registry.
type Login struct {
	Username, Password, IdentityToken string
}
