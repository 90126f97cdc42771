package cli

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"unicode"

	"github.com/skerry-edge/skerry/schemas"
)

const formatCSV = "csv"

// formulaStarts has the wide forms too, which some spreadsheets take for the plain.
const formulaStarts = "=+-@＝＋－＠"

// writeCSV writes a header and the rows, so that a spreadsheet runs nothing of them.
func writeCSV(w io.Writer, rows schemas.Rows) error {
	out := bufio.NewWriter(w)
	line := func(cells []string) {
		if len(cells) == 1 && cells[0] == "" {
			cells[0] = `""` // an empty line would be passed over
		}
		_, _ = out.WriteString(strings.Join(cells, ",") + "\n") // Flush has the error
	}
	cells := make([]string, len(rows.Columns))
	for i, column := range rows.Columns {
		cells[i] = csvText(column)
	}
	line(cells)
	for _, row := range rows.Rows {
		for i, value := range row {
			if cells[i] = cellText(value); !isNumber(value) {
				cells[i] = csvText(cells[i])
			}
		}
		line(cells)
	}
	return out.Flush()
}

func isNumber(value json.RawMessage) bool {
	return len(value) > 0 && strings.IndexByte("-0123456789", value[0]) >= 0
}

// csvText puts an apostrophe before what could begin a formula. It also quotes
// for semicolons and tabs, at which a spreadsheet may be set to split.
func csvText(text string) string {
	visible := strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	blank := text[:len(text)-len(visible)]
	if strings.IndexAny(visible, formulaStarts) == 0 || strings.ContainsAny(blank, "\t\r") {
		text = "'" + text
	}
	if blank != "" || strings.ContainsAny(text, "\",;\t\r\n") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}
