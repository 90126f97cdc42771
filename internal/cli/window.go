package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) siteWindow() *cobra.Command {
	var zone string
	var none bool
	command := c.onSite(&cobra.Command{
		Use: `window SITE "[DAYS] HH:MM-HH:MM" | --none`, Short: "Say when updates may restart a site's tasks", Args: arguments(1, 3),
		Example: "  skerry site window harbour \"Mon-Fri 02:00-04:00\" --time-zone Europe/Oslo\n  skerry site window harbour \"Sat,Sun 22:00-06:00\"",
	}, func(ctx context.Context, centre *client.Client, args []string) (schemas.Site, error) {
		if none == (len(args) > 1) || none && zone != "" {
			return schemas.Site{}, errors.New(`give either a window, such as "Mon-Fri 02:00-04:00", or --none`)
		}
		if none {
			return centre.SetWindow(ctx, args[0], nil)
		}
		window, err := parseWindow(strings.Join(args[1:], " "), zone)
		if err != nil {
			return schemas.Site{}, err
		}
		return centre.SetWindow(ctx, args[0], window)
	}, func(site schemas.Site) string {
		if site.Window == nil {
			return "takes updates at any time"
		}
		return "takes updates " + describeWindow(site.Window)
	})
	command.Flags().StringVar(&zone, "time-zone", "", "such as Europe/Oslo; UTC if not given")
	command.Flags().BoolVar(&none, "none", false, "remove the window, so that updates come at any time")
	return command
}

func parseWindow(text, zone string) (*schemas.Window, error) {
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(words) == 0 || !strings.Contains(words[len(words)-1], ":") || !strings.Contains(words[len(words)-1], "-") {
		return nil, fmt.Errorf(`%.80q is not a window; write one such as "Mon-Fri 02:00-04:00" or "22:00-06:00"`, text)
	}
	w := &schemas.Window{TimeZone: zone}
	w.From, w.To, _ = strings.Cut(words[len(words)-1], "-")
	index := func(name string) int {
		return slices.IndexFunc(kinds.Weekdays, func(day string) bool { return strings.EqualFold(day, name) })
	}
	chosen := map[string]bool{}
	for _, word := range words[:len(words)-1] {
		from, to, isRange := strings.Cut(word, "-")
		if !isRange {
			to = from
		}
		first, last, week := index(from), index(to), len(kinds.Weekdays)
		if first < 0 || last < 0 {
			return nil, fmt.Errorf("%.80q is not a day or a range of days; write them as in Mon-Wed,Sat", word)
		}
		for i := range (last-first+week)%week + 1 {
			chosen[kinds.Weekdays[(first+i)%week]] = true
		}
	}
	w.Days = slices.DeleteFunc(slices.Clone(kinds.Weekdays), func(day string) bool { return !chosen[day] })
	return w, kinds.CheckWindow(w)
}

func describeWindow(w *schemas.Window) string {
	now := "open"
	if open, changes := kinds.Open(w, shownTime()); !open {
		now = "opens in " + strings.TrimSuffix((changes.Sub(shownTime()).Truncate(time.Minute)+time.Minute).String(), "0s")
	}
	return fmt.Sprintf("%s %s-%s %s (%s)", cmp.Or(strings.Join(w.Days, ","), "daily"), w.From, w.To, cmp.Or(w.TimeZone, "UTC"), now)
}
