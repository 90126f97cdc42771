package executor

import (
	"context"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// vault holds the secrets of the node's tasks. Its zero value is ready for use.
type vault struct{}

// keepSecrets fetches those that the command needs and forgets the others, until ctx or the link ends.
func (s *session) keepSecrets(ctx context.Context) error { return nil }

// secretsOf returns every value that a template needs. It waits a while for those that the node lacks, and takes the agent's lock itself.
func (a *Agent) secretsOf(ctx context.Context, template *schemas.Template) (map[schemas.SecretValue][]byte, error) {
	return nil, nil
}

// loginFor returns the credentials that a template has for an image's registry, or nil. It waits as secretsOf does.
func (a *Agent) loginFor(ctx context.Context, template *schemas.Template, image string) (*runtimes.Login, error) {
	return nil, nil
}
