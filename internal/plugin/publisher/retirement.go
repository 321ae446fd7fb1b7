package publisher

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Retirement decides when a retired offer may be withdrawn. Its calls must not overlap.
//
// The GpuAllocationState misses claims while the controller is away, and claims cannot be listed by node. So
// before an offer goes the plugin asks the controller, which watches them all anyway.
type Retirement struct {
	// After is how long an offer stays after its last claim.
	After time.Duration
	Clock clock.PassiveClock
	// Ask sets spec.retiredOffers, and State has the answers in unclaimedOffers.
	Ask   func(questions map[string]string)
	State func() v1alpha2.GpuAllocationStateSpec

	since map[string]time.Time
}

// Note takes the retired offers that are now without a claim.
func (r *Retirement) Note(unclaimed sets.Set[string]) {
	since := map[string]time.Time{}
	for name := range unclaimed {
		since[name] = cmp.Or(r.since[name], r.Clock.Now())
	}
	r.since = since
}

// Removable asks about the offers that have had no claim for a while, and returns those that are answered for.
// A question is the time at which it became due, so that the answer to an earlier one does not count.
func (r *Retirement) Removable() sets.Set[string] {
	questions, answers, removable := map[string]string{}, r.State().UnclaimedOffers, sets.New[string]()
	for name, since := range r.since {
		if due := since.Add(r.After); !r.Clock.Now().Before(due) {
			questions[name] = due.UTC().Format(time.RFC3339Nano)
			if answers[name] == questions[name] {
				removable.Insert(name)
			}
		}
	}
	r.Ask(questions)
	return removable
}
