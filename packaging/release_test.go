package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestALaterBuildHasALaterVersion(t *testing.T) {
	day := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	builds := []struct{ got, want string }{
		{versionOf("", "", day.Add(-time.Hour), false), "v0.0.0-20260301110000"},
		{versionOf("", "ffffffffffff", day, false), "v0.0.0-20260301120000-ffffffffffff"},
		{versionOf("", "0123456789ab", day.Add(time.Hour), true), "v0.0.0-20260301130000-0123456789ab+0.dirty"},
		{versionOf("v1.2.0-rc.1-0-gabc1234", "abc1234", day, false), "v1.2.0-rc.1"},
		{versionOf("v1.2.0-rc.1-2-gabc1234", "abc1234", day, false), "v1.2.0-rc.1+2.gabc1234"},
		{versionOf("v1.2.0-0-gabc1234", "abc1234", day, false), "v1.2.0"},
		{versionOf("v1.2.0-0-gabc1234", "abc1234", day, true), "v1.2.0+0.dirty"},
		{versionOf("v1.2.0-9-gfff1234", "fff1234", day, false), "v1.2.0+9.gfff1234"},
		{versionOf("v1.2.0-10-gabc1234", "abc1234", day, false), "v1.2.0+10.gabc1234"},
		{versionOf("v1.2.1-0-gabc1234", "abc1234", day, false), "v1.2.1"},
	}
	for _, b := range builds {
		if b.got != b.want || !semantic.MatchString(b.got) {
			t.Errorf("got %s, want %s", b.got, b.want)
		}
	}
	if _, err := exec.LookPath("dpkg"); err != nil {
		t.Skip("SKIPPED: the order of the versions needs dpkg")
	}
	for i, b := range builds[1:] {
		before, after := release{version: builds[i].got}.debian(), release{version: b.got}.debian()
		if out, err := exec.Command("dpkg", "--compare-versions", before, "lt", after).CombinedOutput(); err != nil || len(out) > 0 {
			t.Errorf("to dpkg, %s is not before %s: %s", before, after, out)
		}
	}
}

func TestWhatCannotBeBuiltIsRefusedAtOnce(t *testing.T) {
	for want, o := range map[string]options{
		`TARGETS has "linux/arm"; choose from linux/amd64, linux/arm64, linux/armv7`: {targets: "linux/arm"},
		`FORMATS has "rpm"`:  {formats: "deb,rpm"},
		"such as v1.2.3":     {version: "1.2 -X a=b"},
		"TARGETS leaves out": {targets: "darwin windows", formats: "image"},
	} {
		if o.out = t.TempDir(); !strings.Contains(errorText(o.run()), want) {
			t.Errorf("%+v: got %v, want %s", o, o.run(), want)
		}
	}
	if got, _ := choose("TARGETS", "darwin, linux/armv7", targets, target.String); !slices.Equal(got, targets[2:5]) {
		t.Errorf("it chose %v", got)
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
