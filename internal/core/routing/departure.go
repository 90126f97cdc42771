package routing

import (
	"fmt"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// leastDrain is how long gateways get at least, however short a task's grace period.
	leastDrain = time.Second
	// mostUnanswered is how long a gateway may hold up a stop by not taking the config that lacks the task.
	mostUnanswered = 10 * time.Second
)

// Drained returns the departing tasks that may be stopped, each with why. heardAll is unset while a gateway may
// be serving that has yet to connect, as after the centre's start.
func Drained(s *state.State, reports []Report, heardAll bool, now time.Time) map[string]string {
	drained, busy := map[string]string{}, map[string]string{}
	for i := range reports {
		for _, task := range reports[i].Busy {
			busy[task] = reports[i].ID()
		}
	}
	for id := range s.Departing {
		task := s.Tasks[id]
		limit, waited := max(task.Revision.Template.StopGrace(), leastDrain), now.Sub(task.Departure.Since).Abs()
		behind := slices.IndexFunc(reports, func(r Report) bool {
			return r.Seq < task.Departure.Record && (r.Log != "" || r.Type != schemas.GatewayXDS) // such a client has accepted nothing
		})
		switch {
		case task.Node.State == schemas.NodeLost:
			drained[id] = "its node is lost"
		case busy[id] != "":
			if waited >= limit {
				drained[id] = fmt.Sprintf("the gateway %s still has connections to it after its grace period of %s", busy[id], limit)
			}
		case behind >= 0:
			if waited >= min(limit, mostUnanswered) {
				drained[id] = fmt.Sprintf("the gateway %s has not said in %s that it is out of traffic", reports[behind].ID(), min(limit, mostUnanswered))
			}
		case heardAll || waited >= limit:
			drained[id] = "no gateway has requests at it, or sends it any"
		}
	}
	return drained
}
