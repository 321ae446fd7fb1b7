package version

import (
	"runtime/debug"
	"testing"
)

func TestChoose(t *testing.T) {
	downloaded := debug.Module{Version: "v1.2.3", Sum: "h1:abc="}
	for name, c := range map[string]struct {
		stamped string
		main    debug.Module
		want    string
	}{
		"a stamp wins":                          {"2.0.0", downloaded, "2.0.0"},
		"go install gives the module's version": {"", downloaded, "1.2.3"},
		"a checkout is no release":              {"", debug.Module{Version: "v0.0.0-20260101000000-0123456789ab+dirty"}, "dev"},
		"nor is a build with no information":    {"", debug.Module{}, "dev"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := choose(c.stamped, c.main); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
