//go:build integration

package integration

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func (u tenant) quotaPath(name string) string {
	return gpuAPI + "/namespaces/" + u.namespace + "/gpuquotas/" + name
}

// addQuota returns once the controller has counted the quota.
func (u tenant) addQuota(name, hard string) {
	u.t.Helper()
	assert.NoError(u.t, post(shared.Clients, u.quotaPath(""), gpuObject("GpuQuota", name, "spec: {hard: {"+hard+"}}")).Do(u.t.Context()).Error())
	u.t.Cleanup(func() {
		_ = shared.GPU.GpuV1alpha2().GpuQuotas(u.namespace).Delete(context.WithoutCancel(u.t.Context()), name, metav1.DeleteOptions{})
	})
	eventually(u.t, func() error { return unless(quota.IsCounted(u.quota(name)), "it has no status") })
}

func (u tenant) quota(name string) *v1alpha2.GpuQuota {
	u.t.Helper()
	object, err := shared.GPU.GpuV1alpha2().GpuQuotas(u.namespace).Get(u.t.Context(), name, metav1.GetOptions{})
	assert.NoError(u.t, err)
	return object
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }
