package cli

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/schemas"
)

func TestCSVRunsNoFormulaAndKeepsNumbers(t *testing.T) {
	for value, want := range map[string]string{
		`"=1+1"`: "'=1+1", `"+1"`: "'+1", `"-1"`: "'-1", `"@SUM(A1)"`: "'@SUM(A1)", `"\tx"`: "'\tx", `"\rx"`: "'\rx", `" \tx"`: "' \tx",
		`"   =1"`: "'   =1", `"\n=1"`: "'\n=1", `"\u00a0\ufeff-1"`: "'\u00a0\ufeff-1", `"＝1"`: "'＝1",
		`"=HYPERLINK(\"a\",\"b\")"`: `'=HYPERLINK("a","b")`, `"a\",=1"`: `a",=1`, `"a\n=1"`: "a\n=1", `"a-b"`: "a-b", `" a"`: " a",
		`-1.50`: "-1.50", `12345678901234567890`: "12345678901234567890", `-1e-07`: "-1e-07",
		`null`: "", `""`: "", `true`: "true", `{"a": [1, "="]}`: `{"a": [1, "="]}`,
	} {
		var out strings.Builder
		if err := writeCSV(&out, schemas.Rows{Columns: []string{"=name"}, Rows: [][]json.RawMessage{{json.RawMessage(value)}}}); err != nil {
			t.Fatal(err)
		}
		lines, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if err != nil || len(lines) != 2 || lines[0][0] != "'=name" || lines[1][0] != want {
			t.Errorf("%s gives %q, %v; want %q", value, lines, err, want)
		}
	}
	if got := csvText("a;=1"); got != `"a;=1"` {
		t.Errorf("a semicolon gives %s", got)
	}
}
