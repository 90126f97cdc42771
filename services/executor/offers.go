package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *session) sendOffers(ctx context.Context) error {
	var host meter
	for {
		var command *schemas.Command
		var site surveyed
		var listHash string
		var roundTrip time.Duration
		s.locked(func() {
			command, site, listHash, roundTrip = s.machine.Command(), s.site, s.outbox.listHash, s.roundTrip
		})

		var offer schemas.Offer
		switch info := cmp.Or(site.info, &runtimes.Info{DataPath: s.config.DataDir}); s.config.Runtime {
		case sim.Name:
			offer = simulate(command, info.Capacity, site.lines)
		default:
			offer = host.measure(ctx, info.DataPath, site.lines)
		}
		offer.Version, offer.ListHash, offer.RoundTripMicros = schemas.ReportVersion, listHash, min(roundTrip, time.Minute).Microseconds()
		if offer.Apps = s.appUse(); command != nil {
			offer.Revision, offer.Network = command.Revision, s.network.revision()
		}
		data, _ := json.Marshal(offer) // numbers always encode
		if err := s.conn.Publish(s.node.Subject(schemas.SubjectOffer), data); err != nil {
			return fmt.Errorf("send an offer: %w", err)
		}
		if !s.retime.Wait(ctx, s.timings().OfferEvery()) {
			return ctx.Err()
		}
	}
}

// simulate is the load of a node whose tasks use just what they reserve.
func simulate(command *schemas.Command, capacity schemas.Resources, lines []resolvedLine) schemas.Offer {
	var used schemas.Resources
	if command != nil {
		for _, task := range command.Tasks {
			used = used.Plus(command.Templates[task.Template].Resources)
		}
	}
	busy := percent(float64(used.CPUMillis), float64(capacity.CPUMillis), 100)
	return schemas.Offer{
		CPUPercent: busy, LoadPercent: busy,
		MemoryPercent: percent(float64(used.MemoryBytes), float64(capacity.MemoryBytes), 100),
		DiskPercent:   percent(float64(used.DiskBytes), float64(capacity.DiskBytes), 100),
		Traffic:       make([]schemas.Traffic, len(lines)),
	}
}
