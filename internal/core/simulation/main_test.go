package simulation

import (
	"flag"
	"testing"
)

// The seed is fixed unless -rapid.seed gives another; 0 draws one.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}
