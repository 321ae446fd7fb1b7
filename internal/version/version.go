// Package version tells which release a program belongs to.
package version

import (
	"runtime/debug"
	"strings"
)

// stamped is set by the linker.
var stamped string

// Version is the release, with no leading v, or "dev" for an unstamped build of a checkout.
var Version = func() string {
	var main debug.Module
	if info, ok := debug.ReadBuildInfo(); ok {
		main = info.Main
	}
	return choose(stamped, main)
}()

func choose(stamped string, main debug.Module) string {
	switch {
	case stamped != "":
		return stamped
	// Only a downloaded module has a sum. Go gives a checkout a version too, but no image has that one.
	case main.Sum != "":
		return strings.TrimPrefix(main.Version, "v")
	default:
		return "dev"
	}
}
