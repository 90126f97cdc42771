package proxy_test

import (
	"flag"
	"testing"
)

// The tests spend most of their time waiting for timers, so more run at once than there are cores, unless -parallel says otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "32")
	m.Run()
}
