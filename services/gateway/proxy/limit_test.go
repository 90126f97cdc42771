package proxy

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/schemas"
)

func TestEachClientHasItsBurstAndThenItsRate(t *testing.T) {
	l := newLimiter(schemas.RateLimit{RequestsPerSecond: 10, Burst: 3, PerClient: true})
	passed := func(client string, after time.Duration) (count int) {
		for l.allow(netip.MustParseAddr(client), l.born.Add(after)) {
			count++
		}
		return count
	}
	require.Equal(t, []int{3, 3, 3, 0}, []int{passed("192.0.2.1", 0), passed("192.0.2.2", 0), passed("2001:db8::1", 0), passed("2001:db8::2", 0)})
	require.Equal(t, []int{2, 3}, []int{passed("192.0.2.1", 250*time.Millisecond), passed("192.0.2.1", time.Hour)})
}

func TestALimiterStaysSmallAndKeepsAClientThatKeepsAsking(t *testing.T) {
	l := newLimiter(schemas.RateLimit{RequestsPerSecond: 1, Burst: 1, PerClient: true})
	eager, other := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("10.0.0.0")
	require.True(t, l.allow(eager, l.born))
	for i := range 5 * maxClients {
		other = other.Next()
		require.True(t, l.allow(other, l.born))
		require.False(t, i%1000 == 0 && l.allow(eager, l.born))
	}
	require.LessOrEqual(t, len(l.recent)+len(l.older), 2*maxClients)
}
