package quota_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// tenth is 1Gi and 100 millicores.
func tenth(node, gpu string) quota.Charge {
	return quota.Charge{GPU: quota.GPU{Node: node, UID: gpu}, Amounts: quota.Amounts{quota.Memory: 1 << 30, quota.Millicores: 100}}
}

func limit(name string, hard v1alpha2.GpuAmounts) *v1alpha2.GpuQuota {
	return &v1alpha2.GpuQuota{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha2.GpuQuotaSpec{Hard: hard}}
}

func TestAGPUCountsOnceAndUntilItsLastDeviceGoes(t *testing.T) {
	var account quota.Account
	account.Add(tenth("n", "a"), tenth("n", "a"), tenth("m", "a"))
	assert.Equal(t, quota.Amounts{3 << 30, 300, 0, 2}, account.Total())
	assert.Equal(t, quota.Amounts{3 << 30, 300, 0, 1}, account.Cost([]quota.Charge{tenth("n", "a"), tenth("n", "b"), tenth("n", "b")}))

	account.Remove(tenth("n", "a"))
	assert.Equal(t, quota.Amounts{2 << 30, 200, 0, 2}, account.Total())
	account.Remove(tenth("n", "a"), tenth("m", "a"))
	assert.Equal(t, quota.Amounts{}, account.Total())
}

func TestACloneChangesApart(t *testing.T) {
	var account quota.Account
	account.Clone().Add(tenth("n", "a"))
	account.Add(tenth("n", "b"))
	clone := account.Clone()
	clone.Add(tenth("n", "c"))
	assert.Equal(t, quota.Amounts{1 << 30, 100, 0, 1}, account.Total())
	assert.Equal(t, quota.Amounts{2 << 30, 200, 0, 2}, clone.Total())
}

func TestLacks(t *testing.T) {
	var account quota.Account
	account.Add(tenth("n", "a"), tenth("n", "b"))
	type hard = v1alpha2.GpuAmounts
	for name, c := range map[string]struct {
		first, second hard
		gpu, want     string
	}{
		"no limit":                    {gpu: "c"},
		"exactly full":                {first: hard{Memory: new(resource.MustParse("3Gi")), Millicores: new(int64(300)), GPUs: new(int64(3))}, gpu: "c"},
		"one too many":                {first: hard{Millicores: new(int64(299))}, gpu: "a", want: "exceeded GpuQuota first, requested: millicores=100"},
		"only what is short is named": {first: hard{Memory: new(resource.MustParse("2Gi")), Millicores: new(int64(300)), GPUs: new(int64(2))}, gpu: "c", want: "exceeded GpuQuota first, requested: memory=1Gi,gpus=1"},
		"0 is a limit":                {second: hard{Millicores: new(int64(0))}, gpu: "a", want: "exceeded GpuQuota second, requested: millicores=100"},
		"the first of two":            {first: hard{GPUs: new(int64(2))}, second: hard{Millicores: new(int64(0))}, gpu: "c", want: "exceeded GpuQuota first, requested: gpus=1"},
		"over a limit that it spares": {first: hard{GPUs: new(int64(1)), VFs: new(int64(0))}, gpu: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			quotas, charges, got := []*v1alpha2.GpuQuota{limit("first", c.first), limit("second", c.second)}, []quota.Charge{tenth("n", c.gpu)}, ""
			if shortage, lacks := account.Lacks(quotas, account.Cost(charges)); lacks {
				got = shortage.String()
			}
			assert.Equal(t, c.want, got)
			assert.Equal(t, c.want == "", account.Fits(quotas, charges))
		})
	}
}
