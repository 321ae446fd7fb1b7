//go:build e2e

package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestAPodWaitsForRoomInItsQuota(t *testing.T) {
	f, gpus := framework.Parallel(t, oneGPU...)
	_, err := f.GPU.GpuV1alpha2().GpuQuotas(f.Namespace).Create(f.Ctx, &v1alpha2.GpuQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: v1alpha2.GpuQuotaSpec{Hard: v1alpha2.GpuAmounts{Millicores: new(int64(500))}},
	}, metav1.CreateOptions{})
	f.Must(err)
	f.AwaitOutput(`team +millicores +0 +500 +500`, "quota")
	params := f.Parameters(v1alpha2.GpuClaimParametersSpec{Count: 1, Memory: 1024, Millicores: 300, ClassName: f.Class(true, gpus...)})
	first := f.Pod("first", params)
	first.Expect(share(gpus[0], 1024, 300))

	second := f.Pod("second", params)
	second.AwaitEvent(v1alpha2.ConditionQuotaExceeded, "exceeded GpuQuota team, requested: millicores=300")
	f.AwaitOutput("GpuQuota team has in use: millicores 300 of 500", "why", second.Name)
	f.Delete(first)
	second.Expect(share(gpus[0], 1024, 300))
	f.AwaitOutput(`team +millicores +300 +500 +200`, "quota")
}
