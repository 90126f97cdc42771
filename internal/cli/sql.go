package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) sql() *cobra.Command {
	return c.brief(&cobra.Command{
		Use: `sql "SELECT ..."`, Short: "Query the report views, read-only", Args: arguments(1, 1),
		Long: "Query the views in the schema report, read-only: tasks, apps, nodes, events, audit, offers,\n" +
			"updates, containers and images. The rows are an array of JSON objects or, on a terminal, a table.",
		Example: `  skerry sql "SELECT site, count(*) FROM report.tasks WHERE state = 'running' GROUP BY site"`,
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		rows, err := centre.Query(ctx, args[0])
		if err != nil {
			return err
		}
		if c.format == "" && !isTerminal(c.out) {
			c.format = formatJSON
		}
		return show(c, objects(rows), func(p *page) {
			p.row(rows.Columns...)
			for _, row := range rows.Rows {
				cells := make([]string, len(row))
				for i, value := range row {
					if json.Unmarshal(value, &cells[i]) != nil {
						cells[i] = string(value)
					}
				}
				p.row(cells...)
			}
		})
	})
}

// objects keeps the order of the columns, and numbers those that share a name so that no value is lost.
func objects(rows schemas.Rows) []json.RawMessage {
	keys, used := make([][]byte, len(rows.Columns)), map[string]bool{}
	for i, column := range rows.Columns {
		name := column
		for n := 2; used[name]; n++ {
			name = fmt.Sprintf("%s_%d", column, n)
		}
		used[name] = true
		keys[i], _ = json.Marshal(name) // a string always encodes
	}
	encoded := make([]json.RawMessage, len(rows.Rows))
	for i, row := range rows.Rows {
		object := []byte{'{'}
		for j, value := range row {
			if j > 0 {
				object = append(object, ',')
			}
			object = fmt.Appendf(object, "%s:%s", keys[j], value)
		}
		encoded[i] = append(object, '}')
	}
	return encoded
}

func (c *cli) projection() *cobra.Command {
	return group("projection", "Maintain what is in Postgres", c.remote(&cobra.Command{
		Use: "rebuild", Short: "Fill Postgres afresh from the log and the reports that NATS retains", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		rebuilt, err := centre.RebuildProjection(ctx)
		if err != nil {
			return err
		}
		return show(c, rebuilt, func(p *page) {
			p.linef("rebuilt from %s and %s", units.Count(rebuilt.Events, "event"), units.Count(rebuilt.Reports, "report"))
		})
	}))
}
