package sim

import (
	"context"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// Part implements runtimes.Runtime.
func (r *Runtime) Part(context.Context, string, string) (string, error) {
	return "", runtimes.ErrNoContainer
}
