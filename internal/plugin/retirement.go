package plugin

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// retirement knows since when each retired offer has been without a claim.
//
// The ledger misses claims while the controller is away, and claims cannot be listed by node. So
// before an offer goes the plugin asks the controller, which watches them all anyway.
type retirement map[string]time.Time

func (r retirement) note(unclaimed sets.Set[string], now time.Time) {
	maps.DeleteFunc(r, func(name string, _ time.Time) bool { return !unclaimed.Has(name) })
	for name := range unclaimed.Difference(sets.KeySet(r)) {
		r[name] = now
	}
}

// questions names the offers that have had no claim for a while. Each has the time at which it became
// due, so that the answer to an earlier question does not count.
func (r retirement) questions(after time.Duration, now time.Time) map[string]string {
	questions := map[string]string{}
	for name, since := range r {
		if due := since.Add(after); !now.Before(due) {
			questions[name] = due.UTC().Format(time.RFC3339Nano)
		}
	}
	return questions
}

// removableOffers asks the controller about the offers that are due, and returns those that it has answered for.
func (s *scanner) removableOffers() sets.Set[string] {
	now := s.Clock.Now()
	s.retirement.note(s.gpus.Report().Unclaimed, now)
	questions := s.retirement.questions(s.RetireAfter, now)
	current, _ := s.read()
	if !maps.Equal(current.retiring, questions) {
		s.update(func(f *facts) { f.retiring = questions })
	}
	removable := sets.New[string]()
	for name, asked := range questions {
		if current.state.Spec.UnclaimedOffers[name] == asked {
			removable.Insert(name)
		}
	}
	return removable
}
