package cli

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

// asOf is the moment that --at names, or nil for the present. Every age in the output counts up to it.
var asOf *schemas.Moment

func shownTime() time.Time {
	if asOf != nil {
		return asOf.Time
	}
	return time.Now()
}

// dated adds --at to a command or, if it has subcommands, to those.
func (c *cli) dated(command *cobra.Command) *cobra.Command {
	var at string
	command.PersistentFlags().StringVar(&at, "at", "", "as it was at a time (2030-01-31T14:00:00Z, or local), so long ago (10m, 2d), or after the event with an ID")
	leaves := command.Commands()
	if len(leaves) == 0 {
		leaves = []*cobra.Command{command}
	}
	for _, leaf := range leaves {
		run := leaf.RunE
		leaf.RunE = func(leaf *cobra.Command, args []string) error {
			if !leaf.Flags().Changed("at") {
				return run(leaf, args)
			}
			ctx, err := goBack(leaf.Context(), at)
			if err != nil {
				return err
			}
			leaf.SetContext(ctx)
			if err = run(leaf, args); err == nil && (c.format == "" || c.format == formatText) {
				c.sayMoment()
			}
			return err
		}
	}
	return command
}

// goBack sets asOf, and returns the context for requests about that moment.
func goBack(ctx context.Context, at string) (context.Context, error) {
	moment, err := parseMoment("--at", at)
	if err != nil {
		return nil, err
	}
	ctx = client.At(ctx, moment)
	return ctx, briefly(ctx, func(ctx context.Context, centre *client.Client) error {
		history, err := centre.Past(ctx)
		asOf = history.At
		return err
	})
}

func (c *cli) sayMoment() {
	if when := localTime(asOf.Time); asOf.Record == 0 {
		c.sayf("As of %s, before the fleet was made.", when)
	} else {
		c.sayf("As of %s. The log has no load, links or further restarts of a crash loop.", when)
	}
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }

// happened reports whether an event is no later than asOf.
func happened(event schemas.CloudEvent) bool {
	position, _ := schemas.ParsePosition(event.ID) // the centre wrote it
	return asOf == nil || position.Record <= asOf.Record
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

// parseTime reads a time, which is local unless it has an offset and today's if it has no date, or how long ago. Of no text it makes zero.
func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	now, plain := time.Now(), strings.TrimSpace(text)
	if ago, ok := parseAgo(plain); ok {
		return now.Add(-ago), nil
	}
	plain = strings.ReplaceAll(strings.Replace(strings.Replace(strings.ToUpper(plain), " ", "T", 1), "UTC", "Z", 1), " ", "")
	for _, layout := range timeLayouts {
		for _, whole := range []string{plain, now.Format(time.DateOnly) + "T" + plain} {
			if at, err := time.ParseInLocation(layout, whole, time.Local); err == nil {
				return at, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%s is %q; write a time such as 2030-01-31T14:00:00Z, or how long ago, such as 90m", flag, text)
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
