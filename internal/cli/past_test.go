package cli

import (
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
