package converge

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

// drop is the deletion of a lasting volume.
type drop struct {
	volume     schemas.VolumeID
	busy, done bool
	failures   int
	retryAt    time.Time
}

func (m *Machine) dropOf(volume schemas.VolumeID) *drop {
	if i := slices.IndexFunc(m.drops, func(d *drop) bool { return d.volume == volume }); i >= 0 {
		return m.drops[i]
	}
	return nil
}

func (m *Machine) setDrops(volumes []schemas.VolumeID) {
	m.drops = slices.DeleteFunc(m.drops, func(d *drop) bool { return !slices.Contains(volumes, d.volume) })
	for _, volume := range volumes {
		if m.dropOf(volume) == nil {
			m.drops = append(m.drops, &drop{volume: volume})
		}
	}
}

// awaitsDrop reports whether one of a task's volumes is yet to be deleted.
func (m *Machine) awaitsDrop(t *task) bool {
	return slices.ContainsFunc(m.drops, func(d *drop) bool { return !d.done && slices.Contains(t.Volumes, d.volume) })
}

func (m *Machine) nextDrops(tasks []*task, due func(time.Time) bool) (volumes []schemas.VolumeID) {
	for _, d := range m.drops {
		mounts := func(t *task) bool {
			return slices.Contains(t.Volumes, d.volume) && (t.busy || t.unsure || t.container != "")
		}
		if !d.busy && !d.done && !slices.ContainsFunc(tasks, mounts) && due(d.retryAt) {
			d.busy = true
			volumes = append(volumes, d.volume)
		}
	}
	return volumes
}

// VolumeRemoved takes the result of one of Steps.Drops. With ok false it is tried again.
func (m *Machine) VolumeRemoved(volume schemas.VolumeID, ok bool, now time.Time) {
	if d := m.dropOf(volume); d != nil {
		d.failures++
		d.busy, d.done, d.retryAt = false, ok, now.Add(backOff(d.failures))
	}
}

// Dropped has those of the command's Drop that are gone.
func (m *Machine) Dropped() (volumes []schemas.VolumeID) {
	for _, d := range m.drops {
		if d.done && len(volumes) < report.MaxDropped {
			volumes = append(volumes, d.volume)
		}
	}
	return volumes
}
