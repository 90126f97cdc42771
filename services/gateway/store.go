package gateway

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	configFile = "gateway.json"
	// After a write the next waits for storeGap, and for ten times as long as that one took.
	storeGap = 100 * time.Millisecond
	// latencyStoredEvery spares the disk, as measurements keep changing.
	latencyStoredEvery = 15 * time.Minute
)

// stored is what a gateway serves. Its format is routing.Version.
type stored struct {
	// Pin is that of the fleet.
	Pin     string          `json:"pin"`
	Config  *routing.Config `json:"config"`
	Vantage routing.Vantage `json:"vantage"`
	Centres []string        `json:"centres,omitempty"`
}

func (g *Gateway) load() error {
	last, found, err := atomicfile.Load[stored](filepath.Join(g.config.DataDir, configFile), routing.Version)
	if found {
		err = last.Config.Check()
	}
	switch {
	case errors.Is(err, atomicfile.ErrNewer):
		return err
	case err != nil:
		g.config.Log.Warn("the stored config is damaged; waiting for the centre's", "error", err)
	case found && last.Pin != g.token.Pin:
		g.config.Log.Warn("the stored config is another fleet's; waiting for the centre's")
	case found:
		last.Vantage.Site = g.info.Site
		g.serve(&last)
	}
	return nil
}

// keepStored writes each config that it has time for, and the last one when ctx ends.
func (g *Gateway) keepStored(ctx context.Context) error {
	saved, savedAt, failing := g.served.Load(), time.Now(), false
	for more := true; more; {
		more = g.store.Wait(ctx, latencyStoredEvery)
		next := g.served.Load()
		if next == saved || more && saved != nil && sameButForLatency(saved, next) && time.Since(savedAt) < latencyStoredEvery {
			continue
		}
		began := time.Now()
		err := atomicfile.Save(filepath.Join(g.config.DataDir, configFile), routing.Version, next)
		if err == nil {
			saved, savedAt = next, began
		} else if g.store.Send(); !failing {
			g.config.Log.Error("cannot store the config; after a restart this gateway will need the centre", "error", err)
		}
		if failing = err != nil; failing {
			wake.Sleep(ctx, reportEvery)
		}
		wake.Sleep(ctx, storeGap+10*time.Since(began))
	}
	return nil
}

func sameButForLatency(a, b *stored) bool {
	u := b.Config.Since(a.Config)
	return len(u.Routes)+len(u.Pools)+len(u.Certificates) == 0 && u.Fleet == nil && a.Vantage == b.Vantage && slices.Equal(a.Centres, b.Centres)
}
