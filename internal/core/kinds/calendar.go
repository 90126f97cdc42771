package kinds

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a centre's machine may have no zones of its own

	"github.com/robfig/cron/v3"

	"github.com/skerry-edge/skerry/schemas"
)

// Weekdays are the days of a Window, in order.
var Weekdays = []string{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"}

const clockLayout = "15:04"

var (
	zonePattern = regexp.MustCompile(`^[A-Z][-+\w]{0,31}(/[-+\w]{1,32}){0,2}$`)
	zones       sync.Map // of *time.Location, by name
)

// zone is UTC for no name. It refuses Local, which differs between servers.
func zone(name string) (*time.Location, error) {
	name = cmp.Or(name, "UTC")
	if known, found := zones.Load(name); found {
		return known.(*time.Location), nil
	}
	if name != "Local" && zonePattern.MatchString(name) {
		if location, err := time.LoadLocation(name); err == nil {
			zones.Store(name, location)
			return location, nil
		}
	}
	return nil, fmt.Errorf("%.80q is not a known time zone; write one such as Europe/Oslo or UTC", name)
}

// Schedule reads a job's. next gives the first time after another at which it is due, or the zero time if it never is.
func Schedule(job *schemas.JobSpec) (next func(after time.Time) time.Time, err error) {
	location, err := zone(job.TimeZone)
	if err != nil {
		return nil, err
	}
	if strings.Contains(job.Schedule, "TZ=") {
		return nil, errors.New("names a time zone; put that in timeZone")
	}
	parsed, err := cron.ParseStandard(job.Schedule)
	if err != nil {
		return nil, fmt.Errorf(`%.80q is not a schedule (%.120s); write minute, hour, day, month and weekday, as in "30 2 * * Mon", or @hourly, @daily or "@every 10m"`, job.Schedule, err.Error())
	}
	if fields, ok := parsed.(*cron.SpecSchedule); ok {
		// The parser takes a lone comma, and would then try every minute of five years.
		if fields.Location = location; min(fields.Minute, fields.Hour, fields.Dom, fields.Month, fields.Dow) == 0 {
			return nil, fmt.Errorf("%.80q has a field with no value; write * for any", job.Schedule)
		}
	}
	return parsed.Next, nil
}

// CheckWindow says what is wrong with a window.
func CheckWindow(w *schemas.Window) error {
	for i, day := range w.Days {
		if !slices.Contains(Weekdays, day) {
			return fmt.Errorf("%.80q is not a day; use %s", day, strings.Join(Weekdays, ", "))
		}
		if slices.Contains(w.Days[:i], day) {
			return fmt.Errorf("%s is listed twice; remove one", day)
		}
	}
	for _, clock := range []string{w.From, w.To} {
		if _, err := time.Parse(clockLayout, clock); err != nil || len(clock) != len(clockLayout) {
			return fmt.Errorf("%.80q is not a time of day; write HH:MM, from 00:00 to 23:59", clock)
		}
	}
	_, err := zone(w.TimeZone)
	return err
}

// Open reports whether a window is open, and when that next changes: the zero time if it never does.
// No window is always open, and so is one that fails CheckWindow.
func Open(w *schemas.Window, now time.Time) (open bool, changes time.Time) {
	if w == nil || CheckWindow(w) != nil {
		return true, time.Time{}
	}
	location, _ := zone(w.TimeZone)
	from, _ := time.Parse(clockLayout, w.From)
	to, _ := time.Parse(clockLayout, w.To)
	year, month, today := now.In(location).Date()
	at := func(day int, clock time.Time) time.Time {
		return time.Date(year, month, day, clock.Hour(), clock.Minute(), 0, 0, location)
	}
	// Two weeks, as a change of the clocks can swallow one week's window.
	for day := today - 1; day <= today+15; day++ {
		weekday := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Format("Mon")
		begins, ends := at(day, from), at(day, to)
		if !to.After(from) {
			ends = at(day+1, to)
		}
		switch {
		case len(w.Days) > 0 && !slices.Contains(w.Days, weekday), !ends.After(begins), !ends.After(now):
		case open && begins.After(changes):
			return true, changes
		case open || !begins.After(now):
			open, changes = true, ends
		default:
			return false, begins
		}
	}
	return open, time.Time{}
}
