// Package version says which build of Skerry this is.
package version

import (
	"runtime/debug"
	"sync"
)

// String is the module's version, or "devel" for a build that has none.
func String() string { return once() }

// Reading the build's information parses the whole list of its modules.
var once = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
})
