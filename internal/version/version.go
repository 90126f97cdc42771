// Package version says which build of Skerry this is.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
)

// Devel is the version of a build that has none.
const Devel = "devel"

// stamp is set by make dist, with the linker's -X.
var stamp string

// Build describes a program.
type Build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (b Build) String() string { return fmt.Sprintf("%s (%s, %s)", b.Version, b.Platform, b.Go) }

// Current describes this one.
func Current() Build {
	return Build{Version: String(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
}

// String is the release's version, else the module's, else Devel.
func String() string { return once() }

// Reading the build's information parses the whole list of its modules.
var once = sync.OnceValue(func() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return Devel
})
