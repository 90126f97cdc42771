package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// release is what is being delivered. Its time, that of the commit, is every file's, so that a build can be repeated.
type release struct {
	// version begins with a v.
	version string
	time    time.Time
}

var (
	semantic  = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]*[0-9A-Za-z])?(\+[0-9A-Za-z.]+)?$`)
	described = regexp.MustCompile(`^(.*)-(\d+)-(g[0-9a-f]+)$`)
)

func findRelease(root, version string) (release, error) {
	git := func(args ...string) string {
		out, _ := exec.Command("git", append([]string{"-C", root}, args...)...).Output() // the source may have no history
		return strings.TrimSpace(string(out))
	}
	r := release{version: "v" + strings.TrimPrefix(version, "v"), time: time.Now().UTC()}
	if seconds, err := strconv.ParseInt(git("log", "-1", "--format=%ct"), 10, 64); err == nil {
		r.time = time.Unix(seconds, 0).UTC()
	}
	if version == "" {
		r.version = versionOf(git("describe", "--tags", "--long", "--match", "v[0-9]*.*.*"), git("rev-parse", "--short=12", "HEAD"),
			r.time, git("--no-optional-locks", "status", "--porcelain") != "")
	}
	if !semantic.MatchString(r.version) {
		return r, fmt.Errorf("the version is %q; give VERSION one such as v1.2.3 or v1.2.3-rc.1", r.version)
	}
	return r, nil
}

// versionOf names a commit so that a later one sorts later, also for dpkg.
func versionOf(description, commit string, when time.Time, dirty bool) string {
	version := strings.TrimSuffix("v0.0.0-"+when.Format("20060102150405")+"-"+commit, "-")
	var beyond []string
	if match := described.FindStringSubmatch(description); match != nil {
		if version = match[1]; match[2] != "0" {
			beyond = []string{match[2], match[3]}
		}
	}
	if dirty {
		if len(beyond) == 0 {
			beyond = []string{"0"}
		}
		beyond = append(beyond, "dirty")
	}
	return strings.TrimSuffix(version+"+"+strings.Join(beyond, "."), "+")
}

// number is the version as it stands in files' names.
func (r release) number() string { return strings.TrimPrefix(r.version, "v") }

// debian has a tilde before a pre-release, which then sorts before its release.
func (r release) debian() string {
	return strings.ReplaceAll(strings.Replace(r.number(), "-", "~", 1), "-", ".")
}

// tag is that of the image, which cannot have a plus.
func (r release) tag() string { return strings.ReplaceAll(r.number(), "+", "_") }
