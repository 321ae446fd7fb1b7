//go:build e2e

package framework

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func (c *Cluster) state() (*v1alpha2.GpuAllocationState, error) {
	return c.GPU.GpuV1alpha2().GpuAllocationStates(DriverNamespace).Get(c.Ctx, c.Node, metav1.GetOptions{})
}

// State returns the node's GpuAllocationState.
func (f *Framework) State() v1alpha2.GpuAllocationStateSpec {
	f.t.Helper()
	state, err := f.state()
	f.Must(err)
	return state.Spec
}

// PatchState applies a JSON merge patch to the node's GpuAllocationState, as an admin.
func (f *Framework) PatchState(patch string) {
	f.t.Helper()
	_, err := f.GPU.GpuV1alpha2().GpuAllocationStates(DriverNamespace).Patch(f.Ctx, f.Node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	f.Must(err)
}

// EditState changes the node's GpuAllocationState, as an admin. edit may be called again.
func (f *Framework) EditState(edit func(*v1alpha2.GpuAllocationStateSpec)) {
	f.t.Helper()
	f.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		state, err := f.state()
		if err != nil {
			return err
		}
		edit(&state.Spec)
		_, err = f.GPU.GpuV1alpha2().GpuAllocationStates(DriverNamespace).Update(f.Ctx, state, metav1.UpdateOptions{})
		return err
	}))
}
