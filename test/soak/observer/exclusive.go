package observer

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

const gpuMillicores = 1000

func (o *Observer) checkExclusive(id gpuID, gpu sim.GPUStatus) {
	if len(gpu.Tenants) > 0 && gpu.NumVFs > 0 {
		o.breach(Exclusive, "%s has VFs while %v use it undivided", id, gpu.Tenants)
	}
	var memory, millicores int
	owners := o.owners(gpu.Tenants)
	for owner, want := range owners {
		switch {
		case want.Mode == VF || want.VFIO != isVFIO(gpu.Driver):
			o.breach(Exclusive, "%s asked for %+v, and has %s on %s", owner, want, id, gpu.Driver)
		case want.Mode != Share && len(owners) > 1:
			o.breach(Exclusive, "%s should have %s whole, but %v use it", owner, id, gpu.Tenants)
		case want.Mode == Share:
			memory, millicores = memory+want.MemoryMiB, millicores+want.Millicores
		}
	}

	for _, vf := range gpu.VFs {
		memory += vf.MemoryMiB
		owners := o.owners(vf.Tenants)
		if len(owners) > 1 {
			o.breach(Exclusive, "VF %d of %s is used by %v", vf.Index, id, vf.Tenants)
		}
		for owner, want := range owners {
			millicores += want.Millicores
			if want.Mode != VF && want.Mode != Any || want.VFIO != isVFIO(vf.Driver) || vf.MemoryMiB < want.MemoryMiB {
				o.breach(Exclusive, "%s asked for %+v, and has VF %d of %s, with %d MiB on %s", owner, want, vf.Index, id, vf.MemoryMiB, vf.Driver)
			}
		}
	}
	if memory > gpu.MemoryMiB || millicores > gpuMillicores {
		o.breach(Exclusive, "%s has %d MiB, and has given out %d MiB and %d millicores", id, gpu.MemoryMiB, memory, millicores)
	}
}

func isVFIO(driver string) bool { return strings.Contains(driver, "vfio") }

// checkAllocations accepts a claim's earlier GPUs too: the kubelet can start a pod on those without
// asking the driver. That must not last, which is for Unsettled to see.
func (o *Observer) checkAllocations(objects *Objects, seats map[string][]seat) {
	for name, claim := range objects.Claims {
		o.allocated[name] = sets.New(gpusOf(claim)...).Union(o.allocated[name])
	}
	for name, taken := range seats {
		want, known := o.wants[name]
		if !known || len(taken) > want.Count {
			o.breach(Exclusive, "pod %s asked for %d devices, and has %v", name, want.Count, taken)
		}
		for _, s := range taken {
			if pod := objects.Pods[name]; isLive(pod) && !o.allocated[claimName(pod)].Has(s.gpu) {
				o.breach(Exclusive, "pod %s uses %s, where its claim was never allocated", name, s.gpu)
			}
		}
	}
}
