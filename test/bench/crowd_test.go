//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// BenchmarkCrowd starts a pod on a node where another tenant has all shares but one that the default limits allow.
func BenchmarkCrowd(b *testing.B) {
	const claimsPerPod = 15
	c := startLocalCluster(b)
	share := c.podFrom(v1alpha2.GpuClaimParametersSpec{Count: 1, Memory: 512, Millicores: 50})
	timeStarts := func() (timed starts) {
		for round := range startRounds {
			awaitPhase(round)
			c.timeStart(share, 1, &timed)
		}
		return timed
	}
	alone := timeStarts()

	var limit int
	for _, gpu := range c.awaitState(localNode, "the GpuAllocationState", func(v1alpha2.GpuAllocationStateSpec) bool { return true }).AllocatableDevices {
		for _, offer := range gpu.Offers {
			limit += int(offer.MaxShares)
		}
	}
	tiny := c.podFrom(v1alpha2.GpuClaimParametersSpec{Count: 1, Millicores: 1}).Spec.ResourceClaims[0]
	claims := make([]corev1.PodResourceClaim, limit-1)
	for i := range claims {
		claims[i] = corev1.PodResourceClaim{Name: fmt.Sprint("gpu-", i), ResourceClaimTemplateName: tiny.ResourceClaimTemplateName}
	}
	for some := range slices.Chunk(claims, claimsPerPod) {
		c.startPods(podWith(some...), 1)
	}
	c.awaitState(localNode, "the claims to be in use", func(state v1alpha2.GpuAllocationStateSpec) bool { return len(state.DeviceUses) == len(claims) })
	report(fmt.Sprintf("Pod to Ready beside %d shares, against an idle node", len(claims)), "ms", timeStarts().ready.mean(), alone.ready.mean(), atMost(2))
}
