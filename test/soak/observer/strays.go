package observer

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// A fault that unbinds a GPU frees the numbers of its device nodes, and the kernel gives them to the
// next function that is bound. A container that was created before can then open that function. The
// driver cannot prevent it. It evicts the pod, and lets no other container start on that function.

// origin is when a pod was created, and the GPUs that it has been allocated.
type origin struct {
	created time.Time
	gpus    sets.Set[gpuID]
}

func (o *Observer) noteOrigins(objects *Objects) {
	for name, pod := range objects.Pods {
		o.origins[name] = origin{pod.CreationTimestamp.Time, sets.New(gpusOf(objects.Claims[claimName(pod)])...).Union(o.origins[name].gpus)}
	}
}

// isStray reports whether a fault has lately killed a pod's GPU under it.
func (o *Observer) isStray(pod string, now time.Time) bool {
	from := o.origins[pod]
	return slices.ContainsFunc(from.gpus.UnsortedList(), func(gpu gpuID) bool {
		return o.damagedSince(gpu, from.created) && o.damagedSince(gpu, now.Add(-evictionLag))
	})
}

// withoutStrays returns the machines with no such tenant.
func (o *Observer) withoutStrays(s Sample) map[string]sim.Status {
	rightful := func(tenants []string) []string {
		return slices.DeleteFunc(slices.Clone(tenants), func(pod string) bool { return o.isStray(pod, s.At) })
	}
	machines := map[string]sim.Status{}
	for node, machine := range s.Machines {
		machine.GPUs = slices.Clone(machine.GPUs)
		for i := range machine.GPUs {
			gpu := &machine.GPUs[i]
			gpu.Tenants, gpu.VFs = rightful(gpu.Tenants), slices.Clone(gpu.VFs)
			for j := range gpu.VFs {
				gpu.VFs[j].Tenants = rightful(gpu.VFs[j].Tenants)
			}
		}
		machines[node] = machine
	}
	return machines
}

// isOfStrays reports whether a violation names such a pod first, and so as the one who acts, or names
// no other.
func (o *Observer) isOfStrays(violation sim.Violation, now time.Time) bool {
	pods := slices.DeleteFunc(strings.Fields(strings.ReplaceAll(violation.Detail, ",", " ")), func(word string) bool { _, known := o.wants[word]; return !known })
	if violation.Kind == sim.OpenedWhileDirty {
		pods = pods[:min(1, len(pods))]
	}
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod string) bool { return !o.isStray(pod, now) })
}
