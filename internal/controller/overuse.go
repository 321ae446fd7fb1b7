package controller

import (
	"context"
	"errors"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

const reasonOveruse = "EvictedForGPUMemory"

// evictOverusing removes the pods that, by the plugin's word, stay over a claim's memory. That word
// reaches only the claim's own pods on the plugin's node, and lapses when the plugin stops.
func (l *ledgers) evictOverusing(ctx context.Context, node string, claim *resourceapi.ResourceClaim, cached *v1alpha2.GpuAllocationState) error {
	listed := false
	for _, overuse := range cached.Spec.OverusingPods {
		listed = listed || overuse.Claim == string(claim.UID)
	}
	if !listed {
		return nil
	}
	pods, state, err := l.lookAgain(ctx, node, claim)
	for _, pod := range pods {
		if overuse := state.Spec.OverusingPods[string(pod.UID)]; overuse.Claim == string(claim.UID) && state.Status == api.GpuAllocationStateStatusReady {
			err = errors.Join(err, l.evictPod(ctx, pod, reasonOveruse, overuse.Cause))
		}
	}
	return err
}
