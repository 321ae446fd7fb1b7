package kubectlgpu

import (
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

func TestADrainGivesUpOnALatePodOnlyForItsOwnTolerations(t *testing.T) {
	drainTolerating := func(key string) error {
		claim := &resourceapi.ResourceClaim{Status: resourceapi.ResourceClaimStatus{
			ReservedFor: []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: "late", UID: "late"}},
			Allocation: &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{
				{Driver: names.Driver, Pool: "node", Device: "gpu", Tolerations: []resourceapi.DeviceToleration{{Key: key}}},
			}}},
		}}
		d := drain{cluster: cluster{Clients: kube.Clients{Core: fake.NewClientset(claim)}}, node: "node", seen: sets.New[types.UID]("early")}
		_, err := d.pods(t.Context(), sets.New("gpu"))
		return err
	}
	assert.NoError(t, drainTolerating(names.HeldFor))
	assert.ErrorContains(t, drainTolerating(names.TaintKey("Fan")), "in spite of the taint")
}
