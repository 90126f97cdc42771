package state

// Git is how each GitSource stands. It is stored in a Snapshot as JSON.
type Git struct{}

// Synced is what an event says of a GitSource.
type Synced struct{}

// clone shares only what the fold never changes in place. That of the zero value is ready for use.
func (g Git) clone() Git { return g }

// applyGitSource follows one that is applied or deleted.
func (s *State) applyGitSource(_ *Applied) {}

func (s *State) applySynced(_ *Applied) bool { return false }
