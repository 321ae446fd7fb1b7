package kubectlgpu

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestQuotaTable(t *testing.T) {
	counted := v1alpha2.GpuQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "team"},
		Spec:       v1alpha2.GpuQuotaSpec{Hard: v1alpha2.GpuAmounts{Millicores: new(int64(500)), GPUs: new(int64(3))}},
		Status: v1alpha2.GpuQuotaStatus{
			Used: quota.Amounts{6 << 30, 800, 0, 2}.Stored(), Allocated: quota.Amounts{4 << 30, 700, 0, 1}.Stored(), AdmittedPods: []types.UID{"a"},
		},
	}
	rows := func(wide bool, object v1alpha2.GpuQuota) (rows []string) {
		for line := range strings.Lines(quotaTable([]v1alpha2.GpuQuota{object}, wide).render(false)) {
			rows = append(rows, strings.Join(strings.Fields(line), " "))
		}
		return rows
	}
	assert.Equal(t, []string{
		"NAMESPACE NAME RESOURCE USED HARD FREE ALLOCATED ADMITTED PODS",
		"ml team memory 6Gi - - 4Gi 1",
		"ml team millicores 800 500 0 700 1",
		"ml team vfs 0 - - 0 1",
		"ml team gpus 2 3 1 1 1",
	}, rows(true, counted))
	assert.Equal(t, "ml team gpus "+unknown+" 3 not counted yet", rows(false, v1alpha2.GpuQuota{ObjectMeta: counted.ObjectMeta, Spec: counted.Spec})[4])
}
