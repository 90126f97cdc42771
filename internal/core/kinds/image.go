package kinds

import (
	_ "crypto/sha256" // a reference's digest parses only if its hash is linked in
	_ "crypto/sha512"
	"errors"
	"fmt"
	"strings"

	"github.com/distribution/reference"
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
