package fdinfo

import (
	"maps"
	"slices"

	"k8s.io/utils/clock"
)

// Running returns the UIDs of those wanted pods that have a process. It needs no privilege.
func (p Procfs) Running(pods Pods) ([]string, error) {
	pids, err := NewScanner(p, clock.RealClock{}).pidsOf(pods)
	return slices.Sorted(maps.Keys(pids)), err
}
