package report_test

import (
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

func TestUsageIsBounded(t *testing.T) {
	const task = `{"task":"web-1","net":{"in":5},"cpu":6,"mem":7}`
	const period = `{"id":2,"end":3,"ms":300000,"tasks":[` + task + `],"lines":[{"isp":"a","out":8}]}`
	const good = `{"v":1,"sent":4,"periods":[` + period + `]}`
	if _, err := report.DecodeUsage([]byte(good), report.MaxUsageBytes); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{`"v":1`, `"v":2`, "version 2"}, {`"sent":4`, `"sent":9223372036854775807`, "sent is"}, {`"id":2`, `"id":0`, "id is 0"},
		{`"end":3`, `"end":-9223372036854775807`, "end is"}, {`300000`, `0`, "ms is 0"}, {`300000`, `3000000000`, "ms is"},
		{`"in":5`, `"in":-5`, "in is -5"}, {`"out":8`, `"out":99000000000000`, "out is"}, {`"cpu":6`, `"cpu":999000000`, "cpu is"},
		{`"mem":7`, `"mem":-7`, "mem is"}, {`web-1`, `w\u0000`, "not a valid name"}, {`"a"`, `"a'"`, "not a valid name"},
		{task, task + "," + task, "two entries"}, {period, "", "is empty"}, {period, strings.Repeat(period+",", 100) + period, "oversized"},
		{task, strings.Repeat(task+",", 2000) + task, "oversized"}, {"]}]}", "]}]}" + strings.Repeat(" ", report.MaxUsageBytes), "oversized"},
	} {
		if _, err := report.DecodeUsage([]byte(strings.Replace(good, c[0], c[1], 1)), report.MaxUsageBytes); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.40s: got %v, want %q", c[1], err, c[2])
		}
	}
}

func TestUsageIsDatedByTheCentresClock(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const year = 365 * 24 * time.Hour
	for _, c := range []struct{ clock, ago, want time.Duration }{
		{-time.Second, time.Minute, 61 * time.Second}, {-60 * year, time.Hour, time.Hour}, {year, 0, 0},
		{0, -year, 0}, {0, year, report.MaxUsageSpan},
	} {
		sent := now.Add(c.clock)
		usage := schemas.UsageReport{Sent: sent.UnixMilli(), Periods: []schemas.UsagePeriod{{End: sent.Add(-c.ago).UnixMilli()}}}
		report.DateUsage(&usage, now)
		if _, end := usage.Periods[0].Times(); now.Sub(end) != c.want {
			t.Errorf("%+v ended at %s", c, end)
		}
	}
}
