package nodestate

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestAClaimKeepsItsNameBeforeTheStateIsRead(t *testing.T) {
	known := map[string]types.NamespacedName{"named": {Namespace: "ml", Name: "claim"}, "inherited": {}}
	assert.Equal(t, known, new(Object).CompleteNames(known))
}

func TestAnInheritedClaimGetsItsNameFromItsReservation(t *testing.T) {
	var object Object
	object.cached.Set(&v1alpha2.GpuAllocationState{Spec: v1alpha2.GpuAllocationStateSpec{AllocatedClaims: v1alpha2.AllocatedClaims{"named": {}, "inherited": {Namespace: "ml", Name: "old"}}}})
	named := types.NamespacedName{Namespace: "ml", Name: "claim"}
	assert.Equal(t, map[string]types.NamespacedName{"named": named, "inherited": {Namespace: "ml", Name: "old"}},
		object.CompleteNames(map[string]types.NamespacedName{"named": named, "inherited": {}}))
}
