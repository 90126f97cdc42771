package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestATimeMayBeWrittenInManyWays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now, exact := time.Now(), time.Date(2030, 1, 31, 14, 0, 0, 0, time.UTC)
		local, today := time.Date(2030, 1, 31, 14, 5, 0, 0, time.Local), time.Date(now.Year(), now.Month(), now.Day(), 14, 5, 0, 0, time.Local)
		for text, want := range map[string]time.Time{
			"2030-01-31T14:00:00Z": exact, "2030-01-31t14:00:00z": exact, "2030-01-31T19:30:00+05:30": exact, "2030-01-31 15:00:00 +0100": exact,
			"2030-01-31 14:00:00+00": exact, "2030-01-31 14:00:00 UTC": exact, "2030-01-31T14:00Z": exact, "2030-01-31T14:00:00.000000007Z": exact.Add(7),
			"2030-01-31T14:00:00,5+00:00": exact.Add(time.Second / 2), "2030-01-31 14:05": local, "2030-01-31T14:05:00": local, "14:05": today,
			"2030-01-31": local.Add(-14*time.Hour - 5*time.Minute), "now": now, "10m": now.Add(-10 * time.Minute), "-10m": now.Add(-10 * time.Minute),
			"1h ago": now.Add(-time.Hour), "2d": now.Add(-2 * day), "1d12h": now.Add(-36 * time.Hour), "-1w": now.Add(-7 * day),
		} {
			if got, err := parseMoment("--at", text); err != nil || got != want.UTC().Format(time.RFC3339Nano) {
				t.Errorf("%s is %s, %v", text, got, err)
			}
		}
		for _, text := range []string{"", "noon", "+10m", "--10m", "10", "1d5", "2030-02-30", "2030-01", "42-", "99999d"} {
			if got, err := parseMoment("--at", text); err == nil {
				t.Errorf("%q is %s", text, got)
			}
		}
		if got, _ := parseMoment("--at", "42-0"); got != "42-0" {
			t.Errorf("an ID became %s", got)
		}
	})
}

func TestAPeriodIsInUTCAndIncludesItsLastDay(t *testing.T) {
	now := time.Date(2030, 3, 1, 1, 0, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"2030-01-31": "01-31 00:00 02-01 00:00", "2030-01": "01-01 00:00 02-01 00:00", "today": "02-28 00:00 03-01 00:00",
		"7d": "02-21 23:00 02-21 23:00", "90m": "02-28 21:30 02-28 21:30", "2030-01-31T14:00:00+01:00": "01-31 13:00 01-31 13:00",
		"now": "02-28 23:00 02-28 23:00", "2030-02-30": "--since is", "+1h": "--since is",
		"-1h": "02-28 22:00 02-28 22:00", "1w": "02-21 23:00 02-21 23:00", "2030-01-31 14:00": "01-31 14:00 01-31 14:00",
		"2030-01-31 15:00:00+01": "01-31 14:00 01-31 14:00", "14:05": "02-28 14:05 02-28 14:05", "": "01-01 00:00 01-01 00:00",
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
