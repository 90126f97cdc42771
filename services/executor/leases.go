package executor

import (
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	leasesFile    = "leases.json"
	leasesVersion = 1
	// leaseRetry is the least time between two requests.
	leaseRetry = 200 * time.Millisecond
)

// uptime is the same for every process, is never set, and runs on while the machine sleeps.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(uptimeClock, &now) // it fails only for a clock that the system lacks
	return time.Duration(now.Nano())
}

// lease is what the watchdog needs to know of one.
type lease struct {
	// End is an uptime.
	End   time.Duration `json:"end"`
	Grace time.Duration `json:"grace"`
}

// forgotten reports whether even a start that was under way at its end must be over.
func (l lease) forgotten(now time.Duration) bool { return now > l.End+l.Grace+stepTimeout }

type storedLeases struct {
	Boot   string           `json:"boot"`
	Leases map[string]lease `json:"leases"`
}

// readLeases takes those from before a reboot for ended.
func readLeases(dataDir string) (map[string]lease, error) {
	stored, _, err := atomicfile.Load[storedLeases](filepath.Join(dataDir, leasesFile), leasesVersion)
	if stored.Boot == "" || stored.Boot != bootID() {
		for task := range stored.Leases {
			stored.Leases[task] = lease{}
		}
	}
	return stored.Leases, err
}

func (a *Agent) loadLeases() {
	leases, err := readLeases(a.config.DataDir)
	if err == nil && len(leases) > 0 {
		err = a.startWatchdog()
	}
	if err != nil {
		a.log.Warn("the stored leases do not count; their tasks stop until the centre renews them", "error", err)
		return
	}
	a.locked(func() { a.leases = leases })
}

func (a *Agent) leaseEnds(now time.Time) map[string]time.Time {
	if len(a.leases) == 0 {
		return nil
	}
	ends, up := make(map[string]time.Time, len(a.leases)), uptime()
	for task, l := range a.leases {
		ends[task] = now.Add(l.End - up)
	}
	return ends
}

// renewLeases asks as often as the node offers, and at once for a task that has none.
func (s *session) renewLeases(ctx context.Context) error {
	for {
		var graces map[string]time.Duration
		var waiting bool
		s.locked(func() { graces, waiting = s.machine.Leased(time.Now()) })
		wait := s.timings().OfferEvery()
		if len(graces) == 0 {
			wait = time.Hour
		} else if err := s.renew(ctx, graces); err != nil || waiting {
			s.log.Debug("asking for leases again", "error", err)
			wait = 0
		}
		if !wake.Sleep(ctx, min(leaseRetry, s.timings().OfferEvery())) || !s.ask.Wait(ctx, wait-leaseRetry) {
			return ctx.Err()
		}
	}
}

// renew lets no task run on a lease that the watchdog does not know.
func (s *session) renew(ctx context.Context, graces map[string]time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, max(s.timings().LostAfter()/10, minPingTimeout))
	defer cancel()
	asked := uptime()
	data, err := s.request(ctx, s.node.Subject(schemas.SubjectLease), nil)
	var answer schemas.Leases
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	if err != nil {
		return err
	}
	leases := map[string]lease{}
	s.locked(func() { maps.Copy(leases, s.leases) })
	maps.DeleteFunc(leases, func(task string, l lease) bool {
		_, held := graces[task]
		return !held && l.forgotten(asked)
	})
	for task, millis := range answer.Millis {
		if grace, held := graces[task]; held {
			leases[task] = lease{End: asked + time.Duration(millis)*time.Millisecond, Grace: grace}
		}
	}
	if !s.config.Simulated {
		err = atomicfile.Save(filepath.Join(s.config.DataDir, leasesFile), leasesVersion, storedLeases{Boot: bootID(), Leases: leases})
	}
	if err == nil {
		err = s.startWatchdog()
	}
	if err != nil {
		s.complaint.Do(func() { s.log.Error("cannot keep leases, so their tasks will stop", "error", err) })
		s.change(func() { s.leaseFailedAt = time.Now() })
		return err
	}
	s.change(func() { s.leases, s.leaseFailedAt = leases, time.Time{} })
	return nil
}
