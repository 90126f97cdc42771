package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) getWebhooks() *cobra.Command {
	return c.listing(c.brief(&cobra.Command{
		Use: "webhooks [NAME]", Aliases: []string{"webhook"}, Short: "List Webhooks, with their lag and last error", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		hooks, err := allOrNamed(ctx, c, args, centre.Webhooks, centre.Webhook)
		if err != nil {
			return err
		}
		if c.format == formatYAML && len(hooks) > 0 {
			var manifests []schemas.Manifest
			for _, hook := range hooks {
				manifests = append(manifests, hook.Manifest)
			}
			return writeManifests(c.out, manifests...)
		}
		header := c.tenantColumn("TENANT", "WEBHOOK", "STATE", "DELIVERED", "LAG", "LAST ERROR")
		return showTable(c, hooks, c.noneOf("webhooks"), header, func(h schemas.Webhook) []string {
			lag := "-"
			if !h.Waiting.IsZero() {
				lag = age(h.Waiting)
			}
			return c.tenantColumn(h.Tenant, h.Name, string(h.State), strconv.FormatUint(h.Delivered, 10), lag, webhookTrouble(h))
		})
	}))
}

func webhookTrouble(hook schemas.Webhook) string {
	var parts []string
	if hook.LastError != "" {
		parts = append(parts, fmt.Sprintf("%s ago: %s", age(hook.LastErrorTime), hook.LastError))
	}
	if hook.Skipped != "" {
		parts = append(parts, hook.Skipped)
	}
	return strings.Join(parts, " | ")
}
