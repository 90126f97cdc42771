package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

// oldestMajor is the first release that has all the SQL that Skerry uses.
const oldestMajor = 13

// ErrNotInstalled says that this machine has no Postgres server to start.
var ErrNotInstalled = errors.New("no Postgres server is installed")

// packagedBins are where packages put the server, which is seldom on PATH.
var packagedBins = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/usr/libexec/postgresql*",
	"/usr/local/pgsql/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// install is a folder with initdb and postgres.
type install struct {
	bin   string
	major int
}

// findInstalls lists the usable servers, those on PATH first.
func findInstalls(ctx context.Context) []install {
	bins := filepath.SplitList(os.Getenv("PATH"))
	for _, pattern := range packagedBins {
		matches, _ := filepath.Glob(pattern) // the patterns are well formed
		bins = append(bins, matches...)
	}
	var found []install
	for _, bin := range bins {
		if _, err := exec.LookPath(filepath.Join(bin, "initdb")); err != nil || !filepath.IsAbs(bin) {
			continue
		}
		out, _ := exec.CommandContext(ctx, filepath.Join(bin, "postgres"), "--version").Output()
		if match := versionPattern.FindSubmatch(out); match != nil {
			if major, _ := strconv.Atoi(string(match[1])); major >= oldestMajor {
				found = append(found, install{bin: bin, major: major})
			}
		}
	}
	return found
}

// chooseInstall picks the newest server or, for the data in dir, that of its major version.
func chooseInstall(installs []install, dataMajor int, dir string) (install, error) {
	if len(installs) == 0 {
		return install{}, fmt.Errorf("%w; install version %d or later (apt install postgresql, brew install postgresql), or name a server with --postgres URL",
			ErrNotInstalled, oldestMajor)
	}
	newest := installs[0]
	for _, candidate := range installs {
		if candidate.major == dataMajor {
			return candidate, nil
		}
		if candidate.major > newest.major {
			newest = candidate
		}
	}
	if dataMajor != 0 {
		return install{}, fmt.Errorf("the data in %s needs Postgres %d, and this machine has %d; install version %[2]d, or %[4]s",
			dir, dataMajor, newest.major, startAfresh)
	}
	return newest, nil
}
