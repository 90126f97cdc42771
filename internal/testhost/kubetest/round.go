package kubetest

import (
	"slices"
	"strconv"
	"sync"
	"testing"
)

var rounds = struct {
	sync.Mutex
	byName map[string][]testing.TB
}{byName: map[string][]testing.TB{}}

// Round tells apart the runs of one test under -count. As part of Options.Name, it gives each run a shared cluster
// without what the run before has left there.
func Round(t testing.TB) string {
	rounds.Lock()
	defer rounds.Unlock()
	if !slices.Contains(rounds.byName[t.Name()], t) {
		rounds.byName[t.Name()] = append(rounds.byName[t.Name()], t)
	}
	return strconv.Itoa(len(rounds.byName[t.Name()]))
}
