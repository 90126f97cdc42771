//go:build !windows

package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/server"
)

func TestTimingsThatAreNotGivenKeepInStep(t *testing.T) {
	for args, want := range map[string]string{
		"":                 "5s 15s 30s",
		"--lost-after 6s":  "1s 3s 6s",
		"--lost-after 5m":  "5s 15s 5m0s",
		"--offer-every 1m": "1m0s 3m0s 6m0s",
		"--offer-every 1s --silent-after 2s --lost-after 3s": "1s 2s 3s",
	} {
		var config server.Config
		command := &cobra.Command{Use: "server", Run: func(*cobra.Command, []string) {}}
		centreCommand(command, &config, "", "info")
		command.SetArgs(append([]string{}, strings.Fields(args)...))
		if err := command.Execute(); err != nil || fmt.Sprint(config.OfferEvery, config.SilentAfter, config.LostAfter) != want {
			t.Errorf("%q: got %v %v %v, %v", args, config.OfferEvery, config.SilentAfter, config.LostAfter, err)
		}
	}
}

func TestAVariableHasSeveralValuesWithSpacesOrCommas(t *testing.T) {
	t.Setenv("SKERRY_ADVERTISE", "https://a https://b,https://c")
	var config server.Config
	command := &cobra.Command{Use: "server", Run: func(*cobra.Command, []string) {}}
	centreCommand(command, &config, "", "info")
	command.SetArgs([]string{})
	if err := command.Execute(); err != nil || len(config.Advertise) != 3 {
		t.Errorf("got %q, %v", config.Advertise, err)
	}
}

func TestADevWithShortTimingsTotalsUsageWithinSeconds(t *testing.T) {
	for offerEvery, want := range map[time.Duration]time.Duration{
		50 * time.Millisecond: 2 * time.Second, time.Second: 5 * time.Second, 5 * time.Second: 5 * time.Minute, time.Hour: 5 * time.Minute,
	} {
		if got := devUsageEvery(offerEvery); got != want {
			t.Errorf("offers every %s: got %s, want %s", offerEvery, got, want)
		}
	}
}
