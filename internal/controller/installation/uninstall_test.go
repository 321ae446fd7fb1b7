package installation

import (
	"fmt"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

func allocated(name, driver string) resourceapi.ResourceClaim {
	claim := resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name, UID: types.UID(name)}}
	claim.Status.Allocation = &resourceapi.AllocationResult{}
	claim.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{{Driver: driver, Pool: "node-1"}}
	claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: "worker"}}
	return claim
}

func state(status, message string, prepared map[string]v1alpha2.PreparedClaim, conditions ...metav1.Condition) []v1alpha2.GpuAllocationState {
	return []v1alpha2.GpuAllocationState{{
		ObjectMeta: metav1.ObjectMeta{Name: "node-1"}, Status: status, StatusMessage: message, Conditions: conditions,
		Spec: v1alpha2.GpuAllocationStateSpec{PreparedClaims: prepared},
	}}
}

func TestWhatHoldsUpAnUninstall(t *testing.T) {
	const ready, notReady = api.GpuAllocationStateStatusReady, api.GpuAllocationStateStatusNotReady
	done, busy := metav1.Condition{Type: v1alpha2.ConditionCleared, Status: metav1.ConditionTrue}, metav1.Condition{Type: v1alpha2.ConditionCleared, Status: metav1.ConditionFalse}
	var many []resourceapi.ResourceClaim
	for i := range maxListed + 7 {
		many = append(many, allocated(fmt.Sprint("claim-", i), names.Driver))
	}
	for name, test := range map[string]struct {
		cluster
		check func(cluster) error
		want  string
	}{
		"an allocated claim":         {cluster{claims: many[:1]}, cluster.checkNoClaims, "ml/claim-0, on node node-1, pod worker"},
		"more claims than are shown": {cluster{claims: many}, cluster.checkNoClaims, "and 7 more"},
		"a force-deleted pod's claim": {
			cluster{states: state(ready, "", map[string]v1alpha2.PreparedClaim{"uid": nil})}, cluster.checkNoClaims, "still prepared on node node-1",
		},
		"not another driver's claim": {cluster{claims: []resourceapi.ResourceClaim{allocated("nic", "dra.example.com"), {}}}, cluster.checkNoClaims, ""},
		"a plugin at work":           {cluster{states: state(ready, "GPUs: 1", nil)}, cluster.checkCleared, "node-1: GPUs: 1"},
		"a plugin that is clearing":  {cluster{states: state(notReady, "clearing", nil, metav1.Condition{Type: v1alpha2.ConditionReady})}, cluster.checkCleared, "node-1: clearing"},
		"not a plugin that is done":  {cluster{states: state(notReady, "done", nil, done)}, cluster.checkCleared, ""},
		"a plugin that works again":  {cluster{states: state(ready, "GPUs: 1", nil, done)}, cluster.checkCleared, "node-1: GPUs: 1"},
		"a plugin that has left VFs": {cluster{states: state(notReady, "it has left VFs", nil, busy)}, cluster.checkCleared, "has left VFs"},
		"an earlier release's plugin that has left a claim": {
			cluster{states: state(notReady, "stopped", map[string]v1alpha2.PreparedClaim{"uid": nil})}, cluster.checkCleared, "node-1: stopped",
		},
		"not one that has left none": {cluster{states: state(notReady, "stopped", nil)}, cluster.checkCleared, ""},
		"an offer": {
			cluster{slices: []resourceapi.ResourceSlice{{Spec: resourceapi.ResourceSliceSpec{Pool: resourceapi.ResourcePool{Name: "node-2"}}}}},
			cluster.checkCleared, "node-2: it still has offers",
		},
	} {
		t.Run(name, func(t *testing.T) {
			err := test.check(test.cluster)
			if (err == nil) != (test.want == "") || err != nil && (!strings.Contains(err.Error(), test.want) || !strings.Contains(err.Error(), "--no-hooks")) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}
