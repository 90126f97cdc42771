package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// span is a duration that may also be given in days.
type span time.Duration

func (s *span) Type() string { return "duration" }

func (s *span) String() string {
	if d := time.Duration(*s); d != 0 && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return time.Duration(*s).String()
}

func (s *span) Set(text string) error {
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if d, err = time.ParseDuration(number + "h"); d > 100*365*time.Hour {
			d = 0
		}
		d *= 24
	}
	if *s = span(d); err != nil || d < time.Second {
		return errors.New("write a time from 1s up, such as 90m, 2h or 30d")
	}
	return nil
}

// parseMoment returns a time or an event's ID as the API takes it.
func parseMoment(flag, text string) (string, error) {
	if _, err := schemas.ParsePosition(text); err == nil {
		return text, nil
	}
	at, err := parseTime(flag, text)
	if err != nil || text == "" {
		return "", fmt.Errorf("%s is %q; write a time such as 2030-01-31T14:00:00Z, how long ago, such as 90m or 2d, or an event's ID, such as 42-0", flag, text)
	}
	return at.UTC().Format(time.RFC3339Nano), nil
}

var (
	daysAgo     = regexp.MustCompile(`^(\d{1,4})([dw])(\d.*)?$`)
	timeLayouts = []string{
		time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	}
)

// parseTime is readTime on this machine's clock. Of no text it makes zero.
func parseTime(flag, text string) (time.Time, error) {
	if at, ok := readTime(text, time.Now()); ok || text == "" {
		return at, nil
	}
	return time.Time{}, fmt.Errorf("%s is %q; write a time such as 2030-01-31T14:00:00Z, or how long ago, such as 90m", flag, text)
}

// readTime reads how long ago, or a time. That is in the zone of now unless it has an offset, and on its day if it has no date.
func readTime(text string, now time.Time) (time.Time, bool) {
	plain := strings.TrimSpace(text)
	if ago, ok := parseAgo(plain); ok {
		return now.Add(-ago), true
	}
	plain = strings.ReplaceAll(strings.Replace(strings.Replace(strings.ToUpper(plain), " ", "T", 1), "UTC", "Z", 1), " ", "")
	for _, layout := range timeLayouts {
		for _, whole := range []string{plain, now.Format(time.DateOnly) + "T" + plain} {
			if at, err := time.ParseInLocation(layout, whole, now.Location()); err == nil {
				return at, true
			}
		}
	}
	return time.Time{}, false
}

func parseAgo(text string) (ago time.Duration, ok bool) {
	if text == "now" {
		return 0, true
	}
	text = strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")
	if parts := daysAgo.FindStringSubmatch(text); parts != nil {
		count, _ := strconv.Atoi(parts[1]) // they are digits
		if ago, text = time.Duration(count)*day, "0"+parts[3]; parts[2] == "w" {
			ago *= 7
		}
	}
	rest, err := time.ParseDuration(text)
	return ago + rest, err == nil && !strings.ContainsAny(text, "+-") && ago+rest >= 0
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
	if at, ok := readTime(text, now.UTC()); ok || text == "" {
		return at, at, nil
	}
	return start, end, fmt.Errorf("%s is %q; write a day such as 2030-01-31, a month such as 2030-01, a time such as 2030-01-31T14:00:00Z, or how long ago, such as 7d", flag, text)
}
