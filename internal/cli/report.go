package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

// lastYear is the last that RFC 3339 can write.
const lastYear = 9999

func (c *cli) report() *cobra.Command {
	var since, until string
	command := c.listing(c.tabular(c.brief(&cobra.Command{
		Use: "report [NAME]", Aliases: []string{"reports"}, Short: "List the reports, or print one as a table, JSON or CSV", Args: arguments(0, 1),
		Long: "Print a report, such as usage, billing, bandwidth, availability, migrations, zombies, capacity or audit.\n" +
			"Without a name, list them all. A report has the rows of every tenant that you may see, unless -n names one.",
		Example: "  skerry report usage --since 7d\n  skerry report billing -n acme --since 2030-01 --until 2030-01 -o csv > january.csv",
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		if len(args) == 0 || args[0] == "list" {
			return c.listReports(ctx, centre)
		}
		from, _, sinceErr := parsePeriod("--since", since, time.Now())
		_, to, untilErr := parsePeriod("--until", until, time.Now())
		if err := errors.Join(sinceErr, untilErr); err != nil {
			return err
		}
		if to.Year() > lastYear {
			to = time.Time{}
		}
		report, err := centre.Report(ctx, args[0], client.ReportFilter{Tenant: c.namespace, Since: from, Until: to})
		if err != nil {
			return err
		}
		if report.View.Time == "" && since+until != "" {
			c.sayf("%s is of the present, whatever --since and --until say.", report.View.Name)
		}
		if len(report.Rows.Rows) == 0 && !slices.Contains([]string{formatJSON, formatYAML, formatCSV}, c.format) {
			c.sayf("No rows in report.%s.", report.View.Name)
		}
		return c.showRows(report.Rows)
	})))
	command.Flags().StringVar(&since, "since", "", "from a day or month in UTC (2030-01-31, 2030-01, today), a time (RFC 3339), or so long ago (7d)")
	command.Flags().StringVar(&until, "until", "", "up to such a time, or to the end of such a day or month")
	return command
}

func (c *cli) listReports(ctx context.Context, centre *client.Client) error {
	views, err := centre.Reports(ctx)
	if err != nil {
		return err
	}
	if c.format == formatCSV {
		return errors.New("-o csv is for the rows of one report; name it")
	}
	return showTable(c, views, "No reports.", []string{"NAME", "SHOWS", "ALSO"}, func(v schemas.ReportView) []string {
		return []string{v.Name, v.Summary, orDash(strings.Join(v.Aliases, ", "))}
	})
}

// parsePeriod reads a day or a month in UTC, as the reports count them, or an instant, whose start is its end.
func parsePeriod(flag, text string, now time.Time) (start, end time.Time, err error) {
	today := now.UTC().Truncate(day)
	if days, named := map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}[text]; named {
		return today.AddDate(0, 0, days), today.AddDate(0, 0, days+1), nil
	}
	if start, err := time.Parse(time.DateOnly, text); err == nil {
		return start, start.Add(day), nil
	}
	if start, err := time.Parse("2006-01", text); err == nil {
		return start, start.AddDate(0, 1, 0), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, at, nil
		}
	}
	var ago span
	switch {
	case text == "":
		return time.Time{}, time.Time{}, nil
	case text == "now", ago.Set(text) == nil:
		return now.Add(-time.Duration(ago)), now.Add(-time.Duration(ago)), nil
	}
	return start, end, fmt.Errorf("%s is %q; write a day such as 2030-01-31, a month such as 2030-01, a time such as 2030-01-31T14:00:00Z, or how long ago, such as 7d", flag, text)
}
