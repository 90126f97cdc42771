package intent

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxLabels = 64
	maxTaints = 32
)

func missingNode(id schemas.NodeID) error {
	return Refuse(NotFound, "node %.130q not found; see skerry get nodes", id)
}

// relabel returns the labels after a change. inherited says where else a label comes from, or "".
func relabel(s *state.State, old map[string]string, change schemas.LabelChange, inherited func(key string) string) (map[string]string, error) {
	if len(change.Set)+len(change.Remove) > 2*maxLabels {
		return nil, Refuse(Invalid, "that is too many labels; a node and a site each take up to %d", maxLabels)
	}
	labels := map[string]string{}
	maps.Copy(labels, old)
	for _, key := range slices.Concat(change.Remove, slices.Sorted(maps.Keys(change.Set))) {
		value, set := change.Set[key]
		_, had := old[key]
		if err := schemas.CheckOwnLabel(key, value); err != nil {
			return nil, Refuse(Invalid, "%v", err)
		}
		for name, metric := range s.Metrics {
			if (key == metric.Label || key == metric.TimeLabel) && (set || !had) {
				return nil, Refuse(Conflict, "the label %s is written by the MetricLabel %s; use another key, or delete that", key, name)
			}
		}
		switch {
		case set && slices.Contains(change.Remove, key):
			return nil, Refuse(Invalid, "the label %s is both set and removed; keep one", key)
		case set:
			labels[key] = value
		case !had && inherited(key) != "":
			return nil, Refuse(Conflict, "the label %s comes from %s; remove it there", key, inherited(key))
		default:
			delete(labels, key)
		}
	}
	if len(labels) > maxLabels {
		return nil, Refuse(Invalid, "that would make %d labels; remove some, to keep within %d", len(labels), maxLabels)
	}
	return labels, nil
}

func describeLabels(labels map[string]string) string {
	if len(labels) == 0 {
		return "the operator's labels are all removed"
	}
	return "the operator's labels are " + match.Equal(labels).String()
}

// LabelNode changes the operator's labels on one node. They outrank its site's and its agent's.
func (w *Writer) LabelNode(ctx context.Context, actor string, id schemas.NodeID, change schemas.LabelChange) error {
	return w.submit(ctx, actor, []string{id.String()}, func(s *state.State) ([]state.Event, error) {
		node := s.LiveNode(id)
		if node == nil {
			return nil, missingNode(id)
		}
		labels, err := relabel(s, node.OwnLabels, change, func(key string) string {
			if _, ok := s.SiteLabels[id.Site][key]; ok {
				return "skerry site label " + id.Site
			} else if _, ok := node.Labels[key]; ok {
				return "the agent's --label"
			}
			return ""
		})
		if err != nil || maps.Equal(labels, node.OwnLabels) {
			return nil, err
		}
		return []state.Event{{Type: schemas.EventNodeLabelled, EventData: schemas.EventData{Site: id.Site, Node: id.Host, Labels: labels, Message: describeLabels(labels)}}}, nil
	})
}

// LabelSite changes the labels of a site's present and future nodes.
func (w *Writer) LabelSite(ctx context.Context, actor, site string, change schemas.LabelChange) error {
	if err := schemas.CheckName(site); err != nil {
		return Refuse(Invalid, "site: %v", err)
	}
	return w.submit(ctx, actor, []string{"site " + site}, func(s *state.State) ([]state.Event, error) {
		labels, err := relabel(s, s.SiteLabels[site], change, func(string) string { return "" })
		if err != nil || maps.Equal(labels, s.SiteLabels[site]) {
			return nil, err
		}
		return []state.Event{{Type: schemas.EventSiteLabelled, EventData: schemas.EventData{Site: site, Labels: labels, Message: describeLabels(labels)}}}, nil
	})
}

// TaintNode changes a node's taints. One that is set again as it is keeps its time.
func (w *Writer) TaintNode(ctx context.Context, actor string, id schemas.NodeID, change schemas.TaintChange) error {
	if len(change.Set)+len(change.Remove) > 2*maxTaints {
		return Refuse(Invalid, "that is too many taints; a node takes up to %d", maxTaints)
	}
	for i, taint := range slices.Concat(change.Set, change.Remove) {
		err := schemas.CheckLabel(taint.Key, taint.Value)
		if err == nil && (i < len(change.Set) || taint.Effect != "") {
			err = taint.Effect.Check()
		}
		if err != nil {
			return Refuse(Invalid, "%v", err)
		}
	}
	return w.submit(ctx, actor, []string{id.String()}, func(s *state.State) ([]state.Event, error) {
		node := s.LiveNode(id)
		if node == nil {
			return nil, missingNode(id)
		}
		same := func(a schemas.Taint) func(schemas.Taint) bool {
			return func(b schemas.Taint) bool { return a.Key == b.Key && (a.Effect == "" || a.Effect == b.Effect) }
		}
		taints := slices.Clone(node.Taints)
		for _, taint := range change.Remove {
			taints = slices.DeleteFunc(taints, same(taint))
		}
		for _, taint := range change.Set {
			taint.Added = time.Now().UTC()
			if i := slices.IndexFunc(taints, same(taint)); i < 0 {
				taints = append(taints, taint)
			} else if taints[i].Value != taint.Value {
				taints[i] = taint
			}
		}
		if len(taints) > maxTaints {
			return nil, Refuse(Invalid, "that would make %d taints; remove some, to keep within %d", len(taints), maxTaints)
		}
		if slices.Equal(taints, node.Taints) {
			return nil, nil
		}
		var names []string
		for _, taint := range taints {
			names = append(names, taint.String())
		}
		message := "its taints are " + strings.Join(names, ", ")
		if len(taints) == 0 {
			message = "it has no taints"
		}
		return []state.Event{{Type: schemas.EventNodeTainted, EventData: schemas.EventData{Site: id.Site, Node: id.Host, Taints: taints, Message: message}}}, nil
	})
}
