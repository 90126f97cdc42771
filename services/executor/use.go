package executor

import (
	"context"

	"github.com/skerry-edge/skerry/schemas"
)

// use is what the metered tasks were last seen to use.
type use struct{}

// meterTasks keeps that fresh, until ctx ends.
func (a *Agent) meterTasks(ctx context.Context) {}

// appUse is for an offer. It takes the agent's lock itself.
func (a *Agent) appUse() map[string]schemas.Use { return nil }
