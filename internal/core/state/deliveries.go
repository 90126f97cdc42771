package state

// Deliveries is how each Propagation stands in each cluster. It is stored in a Snapshot as JSON.
type Deliveries struct{}

// Delivered is what an event says of a Propagation.
type Delivered struct{}

// clone shares only what the fold never changes in place. That of the zero value is ready for use.
func (d Deliveries) clone() Deliveries { return d }

func (d Deliveries) forget(_ string) {}

// applyPropagation follows one that is applied or deleted.
func (s *State) applyPropagation(_ *Applied) {}

func (s *State) applyDelivered(_ *Applied) bool { return false }
