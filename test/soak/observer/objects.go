package observer

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// seat is a function that a pod has open.
type seat struct {
	gpu gpuID
	// function is the address of the VF, or again that of the GPU.
	function string
}

func (s seat) String() string { return s.function + " on " + s.gpu.String() }

// seatsIn returns the seats of each pod.
func seatsIn(machines map[string]sim.Status) map[string][]seat {
	seats := map[string][]seat{}
	for node, machine := range machines {
		for _, gpu := range machine.GPUs {
			id := gpuID{node, gpu.Address}
			for _, pod := range gpu.Tenants {
				seats[pod] = append(seats[pod], seat{id, gpu.Address})
			}
			for _, vf := range gpu.VFs {
				for _, pod := range vf.Tenants {
					seats[pod] = append(seats[pod], seat{id, vf.Address})
				}
			}
		}
	}
	return seats
}

// claimName is empty until the pod's only claim exists.
func claimName(pod *corev1.Pod) string {
	if generated := pod.Status.ResourceClaimStatuses; len(generated) > 0 {
		return ptr.Deref(generated[0].ResourceClaimName, "")
	}
	return ptr.Deref(pod.Spec.ResourceClaims[0].ResourceClaimName, "")
}

func results(claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult {
	if claim == nil || claim.Status.Allocation == nil {
		return nil
	}
	return claim.Status.Allocation.Devices.Results
}

// gpusOf reads the GPUs of a claim from the documented names of offers, such as 0000-03-00-0-0x56c0-vf4.
func gpusOf(claim *resourceapi.ResourceClaim) []gpuID {
	var gpus []gpuID
	for _, result := range results(claim) {
		if part := strings.Split(result.Device, "-"); len(part) > 4 {
			gpus = append(gpus, gpuID{result.Pool, fmt.Sprintf("%s:%s:%s.%s", part[0], part[1], part[2], part[3])})
		}
	}
	return gpus
}

func isLive(pod *corev1.Pod) bool { return pod != nil && pod.DeletionTimestamp == nil }
