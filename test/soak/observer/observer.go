// Package observer judges a soak run by six invariants:
//
//  1. No GPU is in two modes or over its capacity, and no VF has two claims.
//  2. A running workload never loses its device through the driver's doing.
//  3. No VF passes between tenants without a reset.
//  4. Once faults stop, GpuAllocationState, checkpoint, CDI files and hardware converge on the live claims.
//  5. No namespace holds more than its quota.
//  6. A pod is preempted only through a hold for a pod of higher priority, and no pod gets victims twice without cause.
//
// It does no I/O, and shares no code with the driver's decisions. For the first three it believes
// only the simulated kernel, Kubernetes' own objects and what each pod asked for.
package observer

import (
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Invariant is the number of one in the package's list.
type Invariant int

// The invariants.
const (
	Exclusive Invariant = iota + 1
	Undisturbed
	Scrubbed
	Converges
	WithinQuota
	Justified
)

// Breach is one sighting of a broken invariant.
type Breach struct {
	Invariant Invariant
	Detail    string
}

func (b Breach) String() string { return fmt.Sprintf("invariant %d: %s", b.Invariant, b.Detail) }

// Mode is the kind of device that a pod asks for.
type Mode string

// The modes. Any is a VF or a whole GPU.
const (
	Whole   Mode = "whole"
	Share   Mode = "share"
	VF      Mode = "vf"
	Any     Mode = "any"
	Monitor Mode = "monitor"
)

// Want is what a pod asks for. Amounts are per device.
type Want struct {
	Mode                         Mode
	Count, MemoryMiB, Millicores int
	VFIO                         bool
	// NamedClaim is empty if the pod has a claim of its own.
	NamedClaim string
	Namespace  string
	Priority   int32
}

// Sample is one look at the cluster. The machines must be read first, so that whatever ended a
// tenant there shows in the objects.
type Sample struct {
	// At is when the reading began.
	At time.Time
	// Machines is by node, and lacks those that are down.
	Machines map[string]sim.Status
	// Objects is nil while the API server is away.
	Objects *Objects
}

// Objects are the workload's, by name.
type Objects struct {
	Pods   map[string]*corev1.Pod
	Claims map[string]*resourceapi.ResourceClaim
}

// gpuID is a PF on a node.
type gpuID struct{ node, address string }

func (g gpuID) String() string { return "GPU " + g.address + " of " + g.node }

// Observer is safe for concurrent use. Samples must come in order.
type Observer struct {
	mu       sync.Mutex
	breaches []Breach
	wants    map[string]Want
	// ran holds the pods that have been seen with all their devices open.
	ran sets.Set[string]
	// allocated has, by claim, each GPU on which it has ever been allocated.
	allocated map[string]sets.Set[gpuID]
	origins   map[string]origin
	// now is the time of the last sample.
	now      time.Time
	holds    map[string]*hold
	lastUses map[vfID]use
	// violations is the number that has been judged, by boot ID.
	violations map[string]int
	excuses
	quotas
	preemptions
}

// New returns an observer that has seen nothing.
func New() *Observer {
	return &Observer{
		wants: map[string]Want{}, ran: sets.New[string](), allocated: map[string]sets.Set[gpuID]{},
		origins: map[string]origin{}, holds: map[string]*hold{}, lastUses: map[vfID]use{}, violations: map[string]int{},
		excuses: newExcuses(), quotas: newQuotas(), preemptions: newPreemptions(),
	}
}

// Expect announces a pod before it is created.
func (o *Observer) Expect(pod string, want Want) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.wants[pod] = want
}

// Observe checks the first three invariants.
func (o *Observer) Observe(s Sample) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.now = s.At
	if s.Objects != nil {
		o.noteOrigins(s.Objects)
	}
	rightful := o.withoutStrays(s)
	for node, machine := range rightful {
		o.checkViolations(node, machine)
		for _, gpu := range machine.GPUs {
			id := gpuID{node, gpu.Address}
			o.checkExclusive(id, gpu)
			o.checkResets(id, machine.BootID, gpu)
		}
	}
	seats := seatsIn(s.Machines)
	if s.Objects != nil {
		o.checkAllocations(s.Objects, seatsIn(rightful))
		o.noteWaiting(s)
		o.checkVictims(s)
		o.checkHolds(s, seats)
	}
	o.noteHolds(s, seats)
}

// ObserveStates takes all GpuAllocationStates after each change, since a hold can come and go between samples.
func (o *Observer) ObserveStates(byNode map[string]*v1alpha2.GpuAllocationState, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.checkQuotas(byNode)
	o.checkPreemptions(byNode, now)
}

// Breaches returns what has been found, oldest first and without repeats.
func (o *Observer) Breaches() []Breach {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.breaches)
}

// Ran reports whether the kernel has seen a pod with all its devices open. A monitor, which is no
// tenant, need only have been Running.
func (o *Observer) Ran(pod string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ran.Has(pod)
}

// Overdue records that something has not come about, long after it should have.
func (o *Observer) Overdue(what string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.breach(Converges, "%s", what)
}

func (o *Observer) breach(invariant Invariant, format string, args ...any) {
	if b := (Breach{invariant, fmt.Sprintf(format, args...)}); !slices.Contains(o.breaches, b) {
		o.breaches = append(o.breaches, b)
	}
}

// owner is the same for pods that share a claim, and for no others.
func (o *Observer) owner(pod string) string {
	if claim := o.wants[pod].NamedClaim; claim != "" {
		return "claim " + claim
	}
	return "pod " + pod
}

// owners returns what some pods want, once for each claim.
func (o *Observer) owners(pods []string) map[string]Want {
	owners := map[string]Want{}
	for _, pod := range pods {
		owners[o.owner(pod)] = o.wants[pod]
	}
	return owners
}
