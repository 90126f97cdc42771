package cli

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"
	"time"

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

func TestAPeriodIsInUTCAndIncludesItsLastDay(t *testing.T) {
	now := time.Date(2030, 3, 1, 1, 0, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"2030-01-31": "01-31 00:00 02-01 00:00", "2030-01": "01-01 00:00 02-01 00:00", "today": "02-28 00:00 03-01 00:00",
		"7d": "02-21 23:00 02-21 23:00", "90m": "02-28 21:30 02-28 21:30", "2030-01-31T14:00:00+01:00": "01-31 13:00 01-31 13:00",
		"now": "02-28 23:00 02-28 23:00", "2030-02-30": "--since is", "-1h": "--since is",
	} {
		start, end, err := parsePeriod("--since", text, now)
		got := start.UTC().Format("01-02 15:04 ") + end.UTC().Format("01-02 15:04")
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}
