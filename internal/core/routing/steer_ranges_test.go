package routing_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

// The seed is fixed unless -rapid.seed gives another.
func init() { _ = flag.Set("rapid.seed", "1") }

// crowdedAddress has few values for each byte, so that ranges nest, touch, and reach both ends of the space.
var crowdedAddress = rapid.Custom(func(t *rapid.T) netip.Addr {
	size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
	bytes := rapid.SampledFrom([]byte{0, 1, 0x80, 0xff})
	raw, fill := make([]byte, size), bytes.Draw(t, "fill")
	for i := range raw {
		raw[i] = fill
	}
	raw[rapid.IntRange(0, size-1).Draw(t, "at")] = bytes.Draw(t, "byte")
	address, _ := netip.AddrFromSlice(raw)
	return address
})

func TestMatchIsTheLongestRangeAndItsScopeHidesNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := routing.Empty()
		var ranges []netip.Prefix
		for _, address := range rapid.SliceOfN(crowdedAddress, 0, 40).Draw(t, "ranges") {
			prefix := netip.PrefixFrom(address, rapid.IntRange(0, address.BitLen()).Draw(t, "bits")).Masked()
			ranges, config.Fleet.Clients = append(ranges, prefix), append(config.Fleet.Clients, schemas.ClientRange{CIDRs: []string{prefix.String()}})
		}
		steering := routing.NewSteering(config)
		for _, client := range rapid.SliceOfN(crowdedAddress, 30, 30).Draw(t, "clients") {
			var want routing.Match
			for i, prefix := range ranges {
				if prefix.Contains(client) && prefix.Bits() > want.Range.Bits() {
					want.Range, want.Clients = prefix, &config.Fleet.Clients[i]
				}
			}
			want.Scope = max(want.Range.Bits(), 0)
			for _, other := range ranges {
				for other.Bits() > want.Range.Bits() && other.Overlaps(netip.PrefixFrom(client, want.Scope)) {
					want.Scope++
				}
			}
			for _, other := range ranges {
				if other != want.Range || other.Bits() == 0 {
					want.Scope = max(want.Scope, 1)
				}
			}
			got := steering.Match(client)
			require.Equal(t, want, got, client)
			require.True(t, want.Clients == got.Clients, "of equal ranges the first counts")
		}
	})
}

// largeFleet has 500,000 ranges, and a gateway in each of some sites.
func largeFleet(b *testing.B, sites int) *routing.Config {
	config, random := steeredFleet(b, ""), rand.New(rand.NewPCG(1, 1))
	config.Fleet, config.Latency.Sites["s0"] = &routing.Fleet{Clients: make([]schemas.ClientRange, 20)}, map[string]time.Duration{}
	for i := range 500_000 {
		address := netip.AddrFrom4([4]byte{byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())})
		config.Fleet.Clients[i%20].CIDRs = append(config.Fleet.Clients[i%20].CIDRs, netip.PrefixFrom(address, 20+i%5).Masked().String())
	}
	for i := range sites {
		config.Fleet.Gateways = append(config.Fleet.Gateways, gatewayAt(fmt.Sprintf("s%d/1", i), "192.0.2.1"))
		config.Latency.Sites["s0"][fmt.Sprint("s", i%32)] = time.Duration(i%32) * time.Millisecond
	}
	return config
}

func BenchmarkSteering(b *testing.B) {
	config, client := largeFleet(b, 1000), netip.MustParseAddr("198.51.100.7")
	steering := routing.NewSteering(config)
	for name, work := range map[string]func(){
		"index":  func() { routing.NewSteering(config) },
		"next":   func() { steering.Next(config) },
		"match":  func() { steering.Match(client) },
		"choose": func() { steering.Choose(config.Routes["red/web"], client, "s0", faults{}) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				work()
			}
		})
	}
}
