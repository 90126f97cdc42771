package state

// Exports is what each cluster offers to gateways. It is stored in a Snapshot as JSON.
type Exports struct{}

// Exported is what an event says of that.
type Exported struct{}

// clone shares only what the fold never changes in place. That of the zero value is ready for use.
func (x Exports) clone() Exports { return x }

func (x Exports) forget(_ string) {}

func (s *State) applyExported(_ *Applied) bool { return false }
