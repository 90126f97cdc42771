package cli

import (
	"context"
	"errors"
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
