package runtimes

import (
	"context"
	"fmt"

	"github.com/skerry-edge/skerry/schemas"
)

// Supplies is what it takes to make a task's containers, but not to start them again.
type Supplies struct {
	// Images has the name under which the machine holds a container's image, by the container's name.
	Images  map[string]string
	Secrets Secrets
}

// Secrets has the values that a task needs.
type Secrets map[schemas.SecretValue][]byte

// Value fails for one that is not there.
func (s Secrets) Value(ref schemas.SecretValue) ([]byte, error) {
	data, ok := s[ref]
	if !ok {
		return nil, fmt.Errorf("the node lacks the key %s of the secret %s", ref.Key, ref.Secret)
	}
	return data, nil
}

// Image is the one to run a container from.
func (s Supplies) Image(c *schemas.TaskContainer) string {
	if name, ok := s.Images[c.Name]; ok {
		return name
	}
	return c.Image
}

// Supplies asks the task's Supply, if it has one.
func (t Task) Supplies(ctx context.Context) (Supplies, error) {
	if t.Supply == nil {
		return Supplies{}, nil
	}
	return t.Supply(ctx)
}
