package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) sql() *cobra.Command {
	return c.tabular(c.brief(&cobra.Command{
		Use: `sql "SELECT ..."`, Short: "Query the report views, read-only", Args: arguments(1, 1),
		Long: "Query the views in the schema report, read-only. skerry report lists them.\n" +
			"The rows are an array of JSON objects or, on a terminal, a table; -o csv is safe in a spreadsheet.",
		Example: `  skerry sql "SELECT site, count(*) FROM report.tasks WHERE state = 'running' GROUP BY site"`,
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		rows, err := centre.Query(ctx, args[0])
		if err != nil {
			return err
		}
		if c.format == "" && !isTerminal(c.out) {
			c.format = formatJSON
		}
		return c.showRows(rows)
	}))
}

// takesCSV is the annotation of a command that prints rows.
const takesCSV = "takesCSV"

// tabular lets a command take -o csv.
func (c *cli) tabular(command *cobra.Command) *cobra.Command {
	command.Annotations = map[string]string{takesCSV: "true"}
	command.Flags().Lookup("output").Usage = "text, json, csv or yaml"
	return command
}

func (c *cli) showRows(rows schemas.Rows) error {
	if c.format == formatCSV {
		return writeCSV(c.out, rows)
	}
	return show(c, objects(rows), func(p *page) {
		p.row(rows.Columns...)
		for _, row := range rows.Rows {
			cells := make([]string, len(row))
			for i, value := range row {
				cells[i] = cellText(value)
			}
			p.row(cells...)
		}
	})
}

// cellText is a string's own text, nothing for null, and the JSON of any other value.
func cellText(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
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
