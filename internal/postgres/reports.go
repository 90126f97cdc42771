package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// The time columns that stand for a whole day or month.
const (
	byDay   = "day"
	byMonth = "month"
)

// Whether a view has a column for the tenant.
const (
	ofTenants = true
	ofFleet   = false
)

type report struct {
	schemas.ReportView
	order string
}

func view(name string, tenanted bool, timeColumn, order, summary string, aliases ...string) report {
	return report{schemas.ReportView{Name: name, Aliases: aliases, Summary: summary, Time: timeColumn, Tenanted: tenanted}, order}
}

var reports = []report{
	view("usage", ofTenants, byDay, "day, tenant, site, isp", "CPU, memory, traffic and 95th percentile, by day, tenant, site and ISP", "daily_usage", "usage_daily"),
	view("billing", ofTenants, byMonth, "month, tenant, site, isp", "The same by month", "monthly_usage", "usage_monthly"),
	view("tenant_usage", ofTenants, byDay, "day, tenant", "CPU, memory and traffic, by day and tenant", "tenants"),
	view("app_usage", ofTenants, byDay, "day, tenant, app", "CPU, memory and traffic, by day and app"),
	view("bandwidth", ofFleet, byDay, "day, site, isp", "All traffic of the lines and its 95th percentile, by day, site and ISP", "traffic", "p95"),
	view("monthly_bandwidth", ofFleet, byMonth, "month, site, isp", "The same by month", "bandwidth_monthly"),
	view("availability", ofTenants, byDay, "day, tenant, app", "How much of each day each app was ready", "uptime"),
	view("migrations", ofTenants, "started_at", "started_at, to_task", "Tasks that moved to another node, with cause and duration", "moves"),
	view("zombies", ofTenants, "found_at", "found_at, site, node, runtime_id", "Containers that belonged to no task"),
	view("missing_tasks", ofTenants, "found_at", "found_at, task", "Tasks whose container vanished", "missing"),
	view("capacity", ofFleet, "", "site", "What each site has, and has left"),
	view("audit", ofTenants, "time", "time, split_part(id, '-', 1)::bigint, split_part(id, '-', 2)::integer", "Who changed what"),
	view("cluster_requests", ofTenants, "time", "time, id", "Requests to attached clusters"),
	view("events", ofTenants, "time", "record, index", "Every event"),
	view("apps", ofTenants, "", "tenant, app", "The present apps"),
	view("tasks", ofTenants, "created_at", "created_at, id", "Tasks, present and past"),
	view("nodes", ofFleet, "", "site, node", "The present nodes"),
	view("offers", ofFleet, "", "site, node", "The latest load of each node"),
	view("updates", ofTenants, "received_at", "received_at, time, task", "Changes of tasks, as their nodes told them"),
	view("containers", ofFleet, "", "site, node, task", "What each node runs"),
	view("images", ofFleet, "", "site, node, image", "What each node holds"),
	view("task_usage", ofTenants, "period_end", "period_end, task", "The latest samples of tasks", "samples"),
	view("line_usage", ofFleet, "period_end", "period_end, site, node, isp", "The latest samples of lines"),
}

// ofATenant has the views in which a tenant finds its own part of the lines' traffic.
var ofATenant = map[string]string{"bandwidth": "usage", "monthly_bandwidth": "billing"}

// Reports lists every view.
func Reports() []schemas.ReportView {
	views := make([]schemas.ReportView, len(reports))
	for i, r := range reports {
		views[i] = r.ReportView
	}
	return views
}

// findReport takes a name in either case and number, and with hyphens or its schema.
func findReport(name string) (report, error) {
	plain := func(name string) string {
		return strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(name, "-", "_")), "report."), "s")
	}
	var names []string
	for _, r := range reports {
		if slices.ContainsFunc(append([]string{r.Name}, r.Aliases...), func(known string) bool { return plain(known) == plain(name) }) {
			return r, nil
		}
		names = append(names, r.Name)
	}
	return report{}, &QueryError{Message: fmt.Sprintf("there is no report %.60q", name), Hint: "use one of: " + strings.Join(names, ", ")}
}

// ReportRequest chooses a view and its rows. An empty field chooses all.
type ReportRequest struct {
	Name, Tenant string
	// Rows are from Since, and before Until. A day or month counts if any of it is.
	Since, Until time.Time
}

func (r report) sql(in ReportRequest) (string, error) {
	where := []string{"true"}
	if in.Tenant != "" {
		// A name needs no quoting.
		if err := schemas.CheckName(in.Tenant); err != nil {
			return "", &QueryError{Message: "tenant: " + err.Error()}
		}
		if !r.Tenanted {
			return "", &QueryError{Message: fmt.Sprintf("the report %s has no column for the tenant", r.Name), Hint: "ask for it without one"}
		}
		where = append(where, "tenant = '"+in.Tenant+"'")
	}
	if !in.Until.IsZero() && !in.Until.After(in.Since) {
		return "", &QueryError{Message: "until is not after since", Hint: "give the earlier time as since"}
	}
	bound := func(operator string, t time.Time) {
		literal := t.UTC().Format("2006-01-02 15:04:05.999999Z")
		switch r.Time {
		case byDay:
			literal = t.UTC().Format(time.DateOnly)
		case byMonth:
			literal = t.UTC().Format("2006-01") + "-01"
		}
		where = append(where, fmt.Sprintf("%q %s '%s'", r.Time, operator, literal))
	}
	if r.Time != "" && !in.Since.IsZero() {
		bound(">=", in.Since)
	}
	if r.Time != "" && !in.Until.IsZero() {
		bound("<=", in.Until.Add(-time.Microsecond))
	}
	return fmt.Sprintf("SELECT * FROM report.%s WHERE %s ORDER BY %s", r.Name, strings.Join(where, " AND "), r.order), nil
}

// Report reads one view, as Query does for the same viewer.
func (r *Reader) Report(ctx context.Context, in ReportRequest, viewer string, fresh Checkpoint) (schemas.ReportRows, error) {
	found, err := findReport(in.Name)
	if other := ofATenant[found.Name]; other != "" && in.Tenant+viewer != "" {
		found, err = findReport(other)
	}
	if err != nil {
		return schemas.ReportRows{}, err
	}
	if viewer != "" {
		in.Tenant = "" // Postgres limits the rows
	}
	sql, err := found.sql(in)
	if err != nil {
		return schemas.ReportRows{}, err
	}
	rows, err := r.answer(ctx, request{sql: sql, own: true, narrow: "ask for a shorter time or one tenant, or connect to Postgres itself"}, viewer, fresh)
	return schemas.ReportRows{View: found.ReportView, Rows: rows}, err
}
