package api

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/version"
	"github.com/skerry-edge/skerry/schemas"
)

// count is the part of a Status that is sums over the state.
func count(s *state.State) schemas.Status {
	status := schemas.Status{
		Fleet: s.Fleet.ID, Version: version.String(), HeldSince: s.Held, Log: schemas.LogStatus{Name: s.Fleet.Log}, Warnings: []string{},
		Nodes: map[schemas.NodeState]int{schemas.NodeReady: 0, schemas.NodeSilent: 0, schemas.NodeLost: 0},
		Tasks: map[schemas.TaskState]int{schemas.TaskRunning: 0},
	}
	for _, node := range s.Nodes {
		status.Nodes[node.State]++
	}
	for _, task := range s.Tasks {
		status.Tasks[task.State()]++
	}
	for _, app := range s.Apps {
		if !app.Deleted {
			status.Apps, status.Pending = status.Apps+1, status.Pending+app.Pending.Count
		}
	}
	return status
}

// missing counts the records that the log lacks between its first and its last.
func missing(extent jetstream.StreamState) uint64 {
	return extent.LastSeq + 1 - extent.FirstSeq - extent.Msgs
}

func (s *Server) status(ctx context.Context, _ *struct{}) (schemas.Status, error) {
	log, err := s.config.Bus.Stream(ctx, schemas.StreamEvents)
	if err != nil {
		return schemas.Status{}, unanswered(err)
	}
	info := log.CachedInfo()
	servers := []schemas.Server{s.config.Self}
	status, err := read(ctx, s, func(st *state.State) (schemas.Status, error) {
		status := count(st)
		if status.Warnings = append(status.Warnings, slices.Concat(fleetWarnings(st), clusterWarnings(st), gitWarnings(st))...); len(st.Servers) > 0 {
			servers = st.Servers
		}
		addGateways(&status, s.config.Traffic.Gateways(st))
		if lacks := missing(info.State) + info.State.FirstSeq - min(info.State.FirstSeq, st.Archived+1); lacks > 0 {
			status.Warnings = append(status.Warnings, fmt.Sprintf(
				"the log is damaged: it lacks %d records behind its snapshot; restore a backup, or one from skerry backup --no-history", lacks))
		}
		return status, nil
	})
	if err != nil {
		return status, err
	}
	warn := func(format string, args ...any) {
		status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
	}

	status.Log = schemas.LogStatus{Name: status.Log.Name, First: info.State.FirstSeq, Last: info.State.LastSeq, Bytes: info.State.Bytes, Replicas: info.Config.Replicas, Snapshots: []uint64{}}
	snapshots, _ := s.view.Log().Snapshots(ctx, info.State.FirstSeq) // the rest is still worth saying
	for _, snapshot := range snapshots {
		status.Log.Snapshots = append(status.Log.Snapshots, snapshot.Seq)
	}
	status.Warnings = append(status.Warnings, s.webhookWarnings(ctx)...)
	if err := s.config.Bus.Room(bus.RoomForChanges); err != nil {
		warn("changes are refused, as %v", err)
	}
	if len(servers) > 1 && servers[0].Route != "" && !s.config.Bus.Clustered() {
		warn("the log has one copy until three servers have joined, and this one can reach the others at their --cluster-listen")
	}
	for _, server := range servers {
		found := schemas.ServerStatus{Server: server, Up: true}
		if len(servers) > 1 {
			found = s.ask(ctx, server)
		}
		if status.Servers = append(status.Servers, found); found.CatchingUp {
			warn("the server at %s is catching up; do not stop another yet", server.URL)
		} else if !found.Up && (server.Route == "" || s.config.Bus.Clustered()) {
			warn("the server at %s is down or cut off", server.URL)
		}
	}
	return status, nil
}

func (s *Server) ask(ctx context.Context, server schemas.Server) schemas.ServerStatus {
	ctx, cancel := s.config.Bus.Attempt(ctx)
	defer cancel()
	answer, err := s.config.Bus.Conn.RequestWithContext(ctx, bus.SubjectServer+"."+server.Name, nil)
	return schemas.ServerStatus{Server: server, Up: err == nil, CatchingUp: err == nil && len(answer.Data) > 0}
}

func addGateways(status *schemas.Status, gateways []schemas.Gateway) {
	const named = 3
	troubled := 0
	status.Gateways = map[string]int{}
	for _, gateway := range gateways {
		if status.Gateways[gateway.State()]++; len(gateway.Troubles) == 0 {
			continue
		}
		if troubled++; troubled <= named {
			status.Warnings = append(status.Warnings, "the gateway "+gateway.ID()+": "+gateway.Troubles[0])
		}
	}
	if troubled > named {
		status.Warnings = append(status.Warnings, fmt.Sprintf("%d gateways in all have trouble; see skerry get gateways", troubled))
	}
}

func fleetWarnings(s *state.State) (warnings []string) {
	if !s.Held.IsZero() {
		warnings = append(warnings, "migration is held, as over half of the fleet is silent; check the centre's own link, or give up on a site with skerry site evacuate SITE")
	}
	for _, site := range slices.Sorted(maps.Keys(s.SiteHolds)) {
		warnings = append(warnings, fmt.Sprintf("the site %s is held until %s; skerry site release %[1]s ends that", site, s.SiteHolds[site].Format(time.RFC3339)))
	}
	var ahead, expired, flapping int
	for _, node := range s.Nodes {
		switch {
		case node.Expired:
			expired++
		case node.Resource != nil && node.Resource.AheadOf != "":
			ahead++
		case node.Flapping(time.Now()):
			flapping++
		}
	}
	if ahead > 0 {
		warnings = append(warnings, "the log is older than the commands of "+units.Count(ahead, "node")+", as after a restore; they keep their tasks as they are until you run skerry restore --resume")
	}
	if expired > 0 {
		warnings = append(warnings, "the credentials of "+units.Count(expired, "node")+" have expired; start their agents with a new join token, or remove them")
	}
	if flapping > 0 {
		warnings = append(warnings, "the links of "+units.Count(flapping, "node")+" keep failing, so they are waited for longer and get new tasks last; see skerry get sites")
	}
	return warnings
}

func clusterWarnings(s *state.State) (warnings []string) {
	var unheard, held int
	for name, cluster := range s.Clusters {
		if cluster.State == schemas.ClusterSilent || cluster.State == schemas.ClusterLost {
			unheard++
		} else if s.ClusterHeld(name) {
			held++
		}
	}
	if unheard > 0 {
		warnings = append(warnings, "the centre does not hear "+units.Count(unheard, "attached cluster")+"; see skerry get clusters")
	}
	if held > 0 {
		warnings = append(warnings, "the log is older than the objects of "+units.Count(held, "attached cluster")+", as after a restore; nothing changes there until you run skerry restore --resume")
	}
	return warnings
}

func gitWarnings(s *state.State) []string {
	failing := 0
	for _, source := range s.Git.Sources {
		if source.Status.Error != "" && !source.Spec.Suspend {
			failing++
		}
	}
	if failing == 0 {
		return nil
	}
	return []string{units.Count(failing, "GitSource") + " cannot sync; see skerry get gitsources -A"}
}

func (s *Server) webhookWarnings(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	hooks, _ := s.listWebhooks(ctx, &appsInput{}) // those that were read are still worth a warning
	failing := 0
	for _, hook := range hooks {
		if hook.State == schemas.WebhookFailing || hook.State == schemas.WebhookStopped {
			failing++
		}
	}
	if failing == 0 {
		return nil
	}
	return []string{units.Count(failing, "Webhook") + " cannot deliver; see skerry get webhooks -A"}
}
