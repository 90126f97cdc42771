package api

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/measure"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

type nodeChange[T any] struct {
	NodePath
	Body T
}

// changeNode answers with a node as a change has left it.
func (s *Server) changeNode(ctx context.Context, id schemas.NodeID, change func(context.Context) error) (view schemas.Node, err error) {
	err = change(intent.AnsweringAfter(ctx, func(st *state.State) schemas.Node { return st.Nodes[id].View(time.Now()) }))
	s.view.Read(func(st *state.State) {
		if node := st.LiveNode(id); node != nil {
			view = node.View(time.Now())
		} else if err == nil {
			err = intent.Refuse(intent.NotFound, "node %s was removed meanwhile", id)
		}
	})
	return view, err
}

func (s *Server) labelNode(ctx context.Context, in *nodeChange[schemas.LabelChange]) (schemas.Node, error) {
	return s.changeNode(ctx, in.id(), func(ctx context.Context) error { return s.intents.LabelNode(ctx, actor(ctx), in.id(), in.Body) })
}

func (s *Server) taintNode(ctx context.Context, in *nodeChange[schemas.TaintChange]) (schemas.Node, error) {
	return s.changeNode(ctx, in.id(), func(ctx context.Context) error { return s.intents.TaintNode(ctx, actor(ctx), in.id(), in.Body) })
}

func (s *Server) listMetricLabels(ctx context.Context, _ *struct{}) ([]schemas.MetricLabel, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.MetricLabel, error) {
		list := []schemas.MetricLabel{}
		for _, name := range slices.Sorted(maps.Keys(st.Metrics)) {
			list = append(list, measure.View(st, name))
		}
		return list, nil
	})
}
