package process

import (
	"context"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// lacks has what a process of the host cannot be given.
var lacks = []schemas.Feature{schemas.FeatureMounts, schemas.FeatureSidecars, schemas.FeatureInit, schemas.FeatureSecurity}

// Part finds none.
func (r *Runtime) Part(context.Context, string, string) (string, error) {
	return "", runtimes.ErrNoContainer
}

// Volumes lists none.
func (r *Runtime) Volumes(context.Context) ([]string, error) { return nil, nil }

// RemoveVolume has none to remove.
func (r *Runtime) RemoveVolume(context.Context, schemas.VolumeID) error { return nil }
