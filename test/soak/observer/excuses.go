package observer

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// evictionLag is how long after its cause an eviction may come, with other faults in between.
const evictionLag = 2 * time.Minute

// startLag is how long after the kubelet's end a container that it was starting may first be seen.
const startLag = 10 * time.Second

// excuses are the run's own acts, which take devices from pods with nobody to blame.
type excuses struct {
	released    sets.Set[string]
	doomedBoots sets.Set[string]
	// damaged has when a GPU was last repaired, or the zero time while it is still damaged.
	damaged map[gpuID]time.Time
	// abandoned has, by named claim, when one of its pods was last force-deleted.
	abandoned map[string]time.Time
	// kubeletKilled has, by node, when that last happened.
	kubeletKilled map[string]time.Time
	evictions     int
}

func newExcuses() excuses {
	return excuses{released: sets.New[string](), doomedBoots: sets.New[string](), damaged: map[gpuID]time.Time{}, abandoned: map[string]time.Time{}, kubeletKilled: map[string]time.Time{}}
}

// Deleting announces the deletion of a pod.
func (o *Observer) Deleting(pod string, force bool, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.released.Insert(pod)
	if claim := o.wants[pod].NamedClaim; force && claim != "" {
		o.abandoned[claim] = now
	}
}

// Rebooting announces the end of a boot. It takes the machine's last status, whose violations
// would otherwise be lost.
func (o *Observer) Rebooting(node string, last sim.Status) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.checkViolations(node, last)
	o.doomedBoots.Insert(last.BootID)
}

// KillingKubelet announces the end of a node's kubelet.
func (o *Observer) KillingKubelet(node string, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.kubeletKilled[node] = now
}

// startWasCancelled knows that containerd kills a container, even one that already runs, if the
// kubelet dies before it has the answer to its start.
func (e *excuses) startWasCancelled(h *hold) bool {
	return !h.started && e.kubeletKilled[h.node].After(h.since.Add(-startLag))
}

// Damaging announces a fault that kills a GPU. Call repaired once it is cleared.
func (o *Observer) Damaging(node, address string) (repaired func(now time.Time)) {
	set := func(at time.Time) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.damaged[gpuID{node, address}] = at
	}
	set(time.Time{})
	return set
}

// Casualties returns the running pods that lack a device, and whose GPU has been damaged in their
// lifetime. A real workload would have crashed.
func (o *Observer) Casualties(s Sample) sets.Set[string] {
	o.mu.Lock()
	defer o.mu.Unlock()
	casualties, seats := sets.New[string](), seatsIn(s.Machines)
	for name, pod := range s.Objects.Pods {
		_, answers := s.Machines[pod.Spec.NodeName]
		damaged := func(gpu gpuID) bool { return o.damagedSince(gpu, pod.CreationTimestamp.Time) }
		if answers && pod.Status.Phase == corev1.PodRunning && len(seats[name]) < o.wants[name].Count &&
			slices.ContainsFunc(gpusOf(s.Objects.Claims[claimName(pod)]), damaged) {
			casualties.Insert(name)
		}
	}
	return casualties
}

// Evictions counts the running pods that were evicted with good reason.
func (o *Observer) Evictions() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.evictions
}

func (e *excuses) damagedSince(gpu gpuID, since time.Time) bool {
	repaired, ever := e.damaged[gpu]
	return ever && (repaired.IsZero() || !repaired.Before(since))
}

// mayBeEvicted knows the two documented reasons: a dead GPU, and a named claim that was allocated
// anew after a force-deletion.
func (e *excuses) mayBeEvicted(want Want, h *hold, now time.Time) bool {
	recently := now.Add(-evictionLag)
	return e.abandoned[want.NamedClaim].After(recently) ||
		slices.ContainsFunc(h.seats, func(s seat) bool { return e.damagedSince(s.gpu, recently) })
}
