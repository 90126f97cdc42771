package propagate

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// So that no agent can fill the log, one version of a bundle changes between applied and failed only so
// often, and changes the words of its failure more seldom still. Its numbers, such as ports, may differ at every attempt.
const (
	flipEvery     = 2 * time.Second
	rewordEvery   = 30 * time.Second
	renumberEvery = time.Hour
)

var numbers = regexp.MustCompile(`[0-9]+`)

// patience is how long one outcome stands before another takes its place.
func patience(old, next string) time.Duration {
	switch {
	case old == "" || next == "":
		return flipEvery
	case numbers.ReplaceAllString(old, "0") == numbers.ReplaceAllString(next, "0"):
		return renumberEvery
	}
	return rewordEvery
}

// Conclude returns what is news in a cluster's report. wanted has the version of each bundle that it is to have, by owner.
func Conclude(s *state.State, cluster *state.Cluster, wanted map[string]string, report *bundle.Report, now time.Time) (events []state.Event) {
	found := s.Deliveries.Found[cluster.Name]
	judge := func(owner string) {
		status, reported := report.Bundles[owner]
		version, isWanted := wanted[owner]
		old, known := found[owner]
		next := &state.Delivery{Version: version, Error: status.Error}
		switch {
		case !isWanted && !reported:
			next = nil
		case !reported || status.Version != version || !isWanted && status.Error == "":
			return
		case !known || old.Version != version:
		case old.Error == status.Error, now.Sub(old.Since).Abs() < patience(old.Error, status.Error):
			return
		}
		if event, news := about(owner, next, known); news {
			event.Actor, event.Cluster, event.UID = string(state.Reconciler), cluster.Name, cluster.UID
			event.Message = "in " + cluster.Name + ": " + event.Message
			events = append(events, event)
		}
	}
	for owner := range found {
		if _, isWanted := wanted[owner]; !isWanted {
			judge(owner)
		}
	}
	for owner := range wanted {
		judge(owner)
	}
	slices.SortFunc(events, func(a, b state.Event) int { return strings.Compare(a.Delivered.Owner, b.Delivered.Owner) })
	return events
}

// about words a Delivery, which is nil for one that is gone. Of a grant only failures are kept, and of an app nothing.
func about(owner string, next *state.Delivery, known bool) (event state.Event, news bool) {
	event.Delivered = &state.Delivered{Owner: owner, Found: next}
	failed := next != nil && next.Error != ""
	if name, is := strings.CutPrefix(owner, grantPrefix); is {
		event.Name, event.Type, event.Message = name, schemas.EventGrantRecovered, "its bindings are as they should be"
		if failed {
			event.Type, event.Message = schemas.EventGrantFailing, next.Error
		} else {
			event.Delivered.Found = nil
		}
		return event, failed || known
	}
	switch event.Name, news = strings.CutPrefix(owner, propagationPrefix); {
	case next == nil:
		event.Type, event.Message = schemas.EventPropagationRemoved, "its objects are deleted or released"
	case failed:
		event.Type, event.Message = schemas.EventPropagationFailed, next.Error
	default:
		event.Type, event.Message = schemas.EventPropagationDelivered, "all its objects are applied"
	}
	return event, news
}

// Unkept is the report of a cluster whose agents only tunnel. Its Propagations fail; its bindings are its own affair.
func Unkept(wanted map[string]string) *bundle.Report {
	report := &bundle.Report{Bundles: map[string]bundle.Status{}}
	for owner, version := range wanted {
		status := bundle.Status{Version: version}
		if strings.HasPrefix(owner, propagationPrefix) {
			status.Error = "the cluster's agents only tunnel, and change nothing in it; run one that is not limited to that, or leave the cluster out"
		}
		report.Bundles[owner] = status
	}
	return report
}

const heldMessage = "the cluster holds what this log lacks, and is left as it is; apply what is missing, and then run skerry restore --resume"

// Ahead returns an event if it is news that a cluster has refused a set, for what it holds. A leader's sets are newer
// than all that its log has led to before, so either the log lacks that, or the leader is deposed and cannot append.
func Ahead(s *state.State, cluster *state.Cluster, held schemas.Held) []state.Event {
	if held.Log == "" || s.ClusterHeld(cluster.Name) || s.Fleet.Supersedes(held.Log) {
		return nil
	}
	return []state.Event{{Type: schemas.EventClusterAhead, Delivered: &state.Delivered{AheadOf: held.Log}, EventData: schemas.EventData{
		Actor: string(state.Reconciler), Cluster: cluster.Name, Name: cluster.Name, UID: cluster.UID, Message: heldMessage,
	}}}
}
