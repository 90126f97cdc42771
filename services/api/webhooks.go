package api

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) webhookRoutes(viewer section) {
	route(viewer, "list-webhooks", "GET /webhooks", "List Webhooks, with their lag and last error", s.listWebhooks)
	route(viewer, "get-webhook", "GET /tenants/{tenant}/webhooks/{name}", "Get a Webhook", s.getWebhook)
}

// declaredHook is what the log knows of a Webhook.
type declaredHook struct {
	*state.Webhook
	object state.Object
	log    string
}

func declareHook(st *state.State, hook *state.Webhook) declaredHook {
	return declaredHook{hook, *st.Objects[hook.Key], st.Fleet.Log}
}

func (s *Server) listWebhooks(ctx context.Context, in *appsInput) ([]schemas.Webhook, error) {
	hooks, err := read(ctx, s, func(st *state.State) (hooks []declaredHook, _ error) {
		for _, id := range slices.Sorted(maps.Keys(st.Webhooks)) {
			if hook := st.Webhooks[id]; matches(within(ctx, in.Tenant), hook.Key.Tenant) {
				hooks = append(hooks, declareHook(st, hook))
			}
		}
		return hooks, nil
	})
	list := make([]schemas.Webhook, len(hooks))
	for i := 0; i < len(hooks) && err == nil; i++ {
		list[i], err = s.describeWebhook(ctx, hooks[i])
	}
	return list, err
}

func (s *Server) getWebhook(ctx context.Context, in *ObjectPath) (schemas.Webhook, error) {
	hook, err := read(ctx, s, func(st *state.State) (declaredHook, error) {
		if hook := st.Webhooks[state.SourceID(in.Tenant, in.Name)]; hook != nil {
			return declareHook(st, hook), nil
		}
		return declaredHook{}, intent.Missing(st, by(ctx), state.ObjectKey{Kind: schemas.KindWebhook, Tenant: in.Tenant, Name: in.Name})
	})
	if err != nil {
		return schemas.Webhook{}, err
	}
	return s.describeWebhook(ctx, hook)
}

func (s *Server) describeWebhook(ctx context.Context, hook declaredHook) (schemas.Webhook, error) {
	progress, err := s.config.Bus.Progress(ctx, hook.Key.Tenant, hook.Key.Name, hook.Born)
	if err != nil {
		return schemas.Webhook{}, unanswered(err)
	}
	view := schemas.Webhook{
		Tenant: hook.Key.Tenant, Name: hook.Key.Name, WebhookStatus: progress.Status,
		ByAdmin: hook.ByAdmin, Created: hook.object.Created, Manifest: hook.object.Manifest,
	}
	if hook.Spec.Suspend {
		view.State = schemas.WebhookSuspended
	} else if progress.Generation != hook.Generation || progress.Log != hook.log {
		view.State = schemas.WebhookPending
	}
	if !view.Waiting.IsZero() {
		view.LagSeconds = max(0, int64(time.Since(view.Waiting).Seconds()))
	}
	return view, nil
}
