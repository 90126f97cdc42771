package state

// Divided is what an event says of an app on clusters.
type Divided struct{}

func (s *State) applyDivided(_ *Applied) bool { return false }

func (s *State) forgetShares(_ string) {}

// ReadyOn has, by cluster, how many of the app's Pods are ready there. It leaves out those with none.
func (a *App) ReadyOn() map[string]int { return nil }
