package property

import (
	"math/rand/v2"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// demand is what a user asks for. An amount of 0 is left out.
type demand struct {
	kind                         string
	count, memoryMiB, millicores uint64
	compiled                     bool
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomDemand(random *rand.Rand) demand {
	w := demand{
		kind: pick(random, "whole", "shared", "shared", "vf", "vf", "vf", "vf", "any"), count: 1, compiled: random.IntN(2) == 0,
		memoryMiB:  pick[uint64](random, 0, 0, 0, 8, 777, 1024, 2048, 2531, 4096, 6144, 12000, 40000),
		millicores: pick[uint64](random, 0, 0, 0, 1, 50, 125, 250, 333, 500, 1000),
	}
	switch w.kind {
	case "any":
		w.compiled = true
	case "whole":
		w.millicores = 0
	case "shared":
		w.compiled = w.compiled && w.millicores > 0
	}
	if w.compiled {
		w.count = pick[uint64](random, 1, 1, 1, 1, 2, 3)
	}
	if random.IntN(30) == 0 {
		return demand{kind: "monitor", count: 1, compiled: true}
	}
	return w
}

func (w demand) spec(cluster compile.Cluster) (resourceapi.ResourceClaimSpec, error) {
	if w.compiled {
		parameters := v1alpha2.GpuClaimParametersSpec{Count: w.count, Memory: w.memoryMiB, Millicores: w.millicores}
		switch w.kind {
		case "vf", "any":
			parameters.Type = v1alpha2.GpuType(w.kind)
		case "monitor":
			parameters.ClassName = names.ClassMonitor
		}
		claim, err := compile.Claim("ml", parameters, cluster)
		return claim.Spec, err
	}
	amounts := map[resourceapi.QualifiedName]resource.Quantity{}
	if w.memoryMiB > 0 {
		amounts[names.Memory] = names.MiB(w.memoryMiB)
	}
	if w.millicores > 0 {
		amounts[names.Millicores] = names.Count(w.millicores)
	}
	class := map[string]string{"whole": names.ClassWhole, "shared": names.ClassShared, "vf": names.ClassVF}[w.kind]
	return resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{
		Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{
			DeviceClassName: class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1,
			Capacity: &resourceapi.CapacityRequirements{Requests: amounts},
		},
	}}}}, nil
}
