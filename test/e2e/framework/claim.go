//go:build e2e

package framework

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// Claim is what a pod names to get devices: a template, or a claim that pods can share.
type Claim = corev1.PodResourceClaim

// Class creates GpuClassParameters that admit only some GPUs, and returns their name.
func (f *Framework) Class(shared bool, gpus ...GPU) string {
	f.t.Helper()
	class := &v1alpha2.GpuClassParameters{ObjectMeta: f.newMeta("class"), Spec: v1alpha2.GpuClassParametersSpec{Shared: shared}}
	for _, gpu := range gpus {
		class.Spec.DeviceSelector = append(class.Spec.DeviceSelector, v1alpha2.DeviceSelector{Type: api.GpuDeviceType, Name: gpu.UID})
	}
	classes := f.GPU.GpuV1alpha2().GpuClassParameters()
	_, err := classes.Create(f.Ctx, class, metav1.CreateOptions{})
	f.Must(err)
	f.undo = append(f.undo, func() error { return classes.Delete(f.Ctx, class.Name, metav1.DeleteOptions{}) })
	return class.Name
}

// Parameters creates GpuClaimParameters, and waits until the controller has compiled them.
func (f *Framework) Parameters(spec v1alpha2.GpuClaimParametersSpec) Claim {
	f.t.Helper()
	claim := f.UnreadyParameters(spec)
	f.Eventually(claim.Name+" to be Ready", func() error {
		now, err := f.GPU.GpuV1alpha2().GpuClaimParameters(f.Namespace).Get(f.Ctx, claim.Name, metav1.GetOptions{})
		if err == nil && !meta.IsStatusConditionTrue(now.Status.Conditions, "Ready") {
			return fmt.Errorf("its conditions are %v", now.Status.Conditions)
		}
		return err
	})
	return claim
}

// UnreadyParameters does not wait for them.
func (f *Framework) UnreadyParameters(spec v1alpha2.GpuClaimParametersSpec) Claim {
	f.t.Helper()
	parameters, err := f.GPU.GpuV1alpha2().GpuClaimParameters(f.Namespace).Create(f.Ctx, &v1alpha2.GpuClaimParameters{ObjectMeta: f.newMeta("parameters"), Spec: spec}, metav1.CreateOptions{})
	f.Must(err)
	name := parameters.Name
	if spec.Shareable {
		return Claim{Name: name, ResourceClaimName: &name}
	}
	return Claim{Name: name, ResourceClaimTemplateName: &name}
}

// Claim creates a hand-written ResourceClaim.
func (f *Framework) Claim(requests ...Request) Claim {
	f.t.Helper()
	claim, err := f.TryClaim(requests...)
	f.Must(err)
	return claim
}

// TryClaim is Claim for one that the API server may refuse.
func (f *Framework) TryClaim(requests ...Request) (Claim, error) {
	claim := &resourceapi.ResourceClaim{ObjectMeta: f.newMeta("claim")}
	for i, request := range requests {
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, request.build(fmt.Sprint("gpu-", i)))
	}
	_, err := f.Core.ResourceV1().ResourceClaims(f.Namespace).Create(f.Ctx, claim, metav1.CreateOptions{})
	return Claim{Name: claim.Name, ResourceClaimName: &claim.Name}, err
}
