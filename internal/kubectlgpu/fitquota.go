package kubectlgpu

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
)

// roomInResourceQuotas returns how many such pods Kubernetes would let be created, or nil for any number, and
// which limit that is. It leaves out quotas with a scope.
func roomInResourceQuotas(quotas []corev1.ResourceQuota, probe plan.Probe) (most *int, tightest string) {
	costs := milliCostsOf(probe)
	for _, object := range quotas {
		if len(object.Spec.Scopes) > 0 || object.Spec.ScopeSelector != nil {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(object.Status.Hard)) {
			if costs[name] == 0 {
				continue
			}
			left := object.Status.Hard[name].DeepCopy()
			left.Sub(object.Status.Used[name])
			// A larger amount would overflow in thousandths.
			if left.CmpInt64(1<<52) > 0 {
				continue
			}
			if room := int(max(0, left.MilliValue()) / costs[name]); most == nil || room < *most {
				most, tightest = &room, "exceeded ResourceQuota "+object.Name+", limited: "+string(name)
			}
		}
	}
	return most, tightest
}

// milliCostsOf charges a request with several alternatives for each of their classes, as Kubernetes does.
func milliCostsOf(probe plan.Probe) map[corev1.ResourceName]int64 {
	const one = 1000
	requests := probe.Spec.Containers[0].Resources.Requests
	cpu, ram := requests.Cpu().MilliValue(), requests.Memory().MilliValue()
	costs := map[corev1.ResourceName]int64{
		corev1.ResourcePods: one, "count/pods": one, "count/resourceclaims.resource.k8s.io": one,
		corev1.ResourceCPU: cpu, corev1.ResourceRequestsCPU: cpu, corev1.ResourceMemory: ram, corev1.ResourceRequestsMemory: ram,
	}
	for _, request := range probe.Claim.Devices.Requests {
		byClass := map[string]int64{}
		for _, way := range ledger.WaysOf(request) {
			if way.AllocationMode == resourceapi.DeviceAllocationModeAll {
				way.Count = resourceapi.AllocationResultsMaxSize
			}
			byClass[way.DeviceClassName] = max(byClass[way.DeviceClassName], way.Count)
		}
		for class, devices := range byClass {
			costs[corev1.ResourceName(class+corev1.ResourceClaimsPerClass)] += one * devices
		}
	}
	return costs
}
