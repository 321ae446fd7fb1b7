package fdinfo

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
)

// Running returns those of some pods' UIDs that have a process. It needs no privilege.
func (p Procfs) Running(uids sets.Set[string]) (sets.Set[string], error) {
	pods := Pods{}
	for uid := range uids {
		pods[uid] = uid
	}
	pids, err := NewScanner(p, clock.RealClock{}).pidsOf(pods)
	return sets.KeySet(pids), err
}
