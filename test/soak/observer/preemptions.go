package observer

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// preemptionLag is how far apart a preemption's steps, or a fault and its effect on one, may be seen.
const preemptionLag = 30 * time.Second

// preemption is one hold of a GpuAllocationState.
type preemption struct {
	winner, node string
	victims      []string
	began        time.Time
	// ended is the zero time while the hold is there.
	ended time.Time
}

// strike is a fault of a node or its kernel.
type strike struct {
	node string
	// ended is the zero time while it lasts.
	ended time.Time
}

// preemptions is what the observer knows of holds and their victims.
type preemptions struct {
	// open is by node and by the winner's UID.
	open map[[2]string]*preemption
	// listedIn has the last hold of each victim, and served the last of each winner that has cost a pod.
	listedIn, served map[string]*preemption
	// preempted has the victims that were evicted, and told those that need no further Event.
	preempted, told sets.Set[string]
	strikes         []strike
	// taintedAt is by node.
	taintedAt map[string]time.Time
}

func newPreemptions() preemptions {
	return preemptions{
		listedIn: map[string]*preemption{}, served: map[string]*preemption{}, preempted: sets.New[string](),
		told: sets.New[string](), taintedAt: map[string]time.Time{},
	}
}

// Striking announces a fault of a node or its kernel. Call over when it is.
func (o *Observer) Striking(node string) (over func(now time.Time)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	i := len(o.strikes)
	o.strikes = append(o.strikes, strike{node: node})
	return func(now time.Time) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.strikes[i].ended = now
	}
}

// IsPreempting reports whether any node has a hold.
func (o *Observer) IsPreempting() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.open) > 0
}

// Victims counts the pods that were preempted.
func (o *Observer) Victims() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.preempted)
}

func (p *preemptions) struckSince(node string, since time.Time) bool {
	return slices.ContainsFunc(p.strikes, func(s strike) bool { return s.node == node && (s.ended.IsZero() || !s.ended.Before(since)) })
}

func (o *Observer) checkPreemptions(byNode map[string]*v1alpha2.GpuAllocationState, now time.Time) {
	open := map[[2]string]*preemption{}
	for node, state := range byNode {
		if len(state.Spec.TaintedDevices) > 0 {
			o.taintedAt[node] = now
		}
		for uid, held := range state.Spec.Holds {
			if len(held.Victims) == 0 {
				continue
			}
			key, p := [2]string{node, uid}, &preemption{winner: held.Name, node: node, began: now}
			for _, victim := range held.Victims {
				p.victims = append(p.victims, victim.Name)
			}
			if known := o.open[key]; known != nil && slices.Equal(known.victims, p.victims) {
				p = known
			} else {
				o.checkPriorities(p)
			}
			open[key] = p
		}
	}
	for key, p := range o.open {
		if open[key] != p {
			p.ended = now
		}
	}
	o.open = open
}

func (o *Observer) checkPriorities(p *preemption) {
	for _, victim := range p.victims {
		o.listedIn[victim] = p
		if its, winners := o.wants[victim].Priority, o.wants[p.winner].Priority; its >= winners {
			o.breach(Justified, "pod %s of priority %d is to make room for pod %s of priority %d", victim, its, p.winner, winners)
		}
	}
}

// checkVictims takes a pod for preempted if it ends, undeleted, while a hold lists it.
func (o *Observer) checkVictims(s Sample) {
	for victim, p := range o.listedIn {
		if o.preempted.Has(victim) || o.released.Has(victim) || isLive(s.Objects.Pods[victim]) || !p.ended.IsZero() && s.At.Sub(p.ended) > preemptionLag {
			continue
		}
		o.preempted.Insert(victim)
		if o.isStray(victim, s.At) || o.abandoned[o.wants[victim].NamedClaim].After(s.At.Add(-evictionLag)) {
			// It may have been evicted for that.
			o.told.Insert(victim)
			continue
		}
		if first := o.served[p.winner]; first != nil && first != p && !o.mayHaveLostRoom(first) {
			o.breach(Justified, "pod %s got the victims %v, and then again %v", p.winner, first.victims, p.victims)
		}
		o.served[p.winner] = p
	}
}

// mayHaveLostRoom knows the causes for a second preemption: trouble on the node of the first, a named claim, for
// which a hold must be opened to all, and a pod that is no lower in line for the same quota.
func (o *Observer) mayHaveLostRoom(first *preemption) bool {
	want := o.wants[first.winner]
	if want.NamedClaim != "" || o.struckSince(first.node, first.began.Add(-preemptionLag)) || !o.taintedAt[first.node].Before(first.began) {
		return true
	}
	for name, waited := range o.waitedAt {
		rival := o.wants[name]
		if o.hard[want.Namespace] != nil && name != first.winner && rival.Namespace == want.Namespace && rival.Priority >= want.Priority && waited.After(first.began.Add(-preemptionLag)) {
			return true
		}
	}
	return false
}

func (o *Observer) checkEvents(c *complaints, told sets.Set[string]) {
	for pod := range told {
		o.told.Insert(pod)
		if o.listedIn[pod] == nil {
			o.breach(Justified, "pod %s was preempted, and no hold has listed it", pod)
		}
	}
	for pod := range o.preempted.Difference(o.told) {
		c.add("pod %s was preempted, and has no Event", pod)
	}
}
