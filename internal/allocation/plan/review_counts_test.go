package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestAPodWithinItsGuaranteeKeepsTheRoomThatItCountsOn(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170", "flex-170")
	for _, team := range []string{"web", "lab"} {
		c.Quotas = append(c.Quotas, &v1alpha2.GpuQuota{ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: team}, Spec: v1alpha2.GpuQuotaSpec{Guaranteed: millicores(1000)}})
	}
	for _, node := range []string{"a", "b", "c"} {
		c.run("job-"+node, whole(1), on(node))
	}
	c.run("share-1", share(500), in("web"))
	c.run("share-2", share(500), in("web"))
	c.Update("job-a", func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(c.Now)) })
	c.run("vf", vf(1024), in("lab"))
	c.EndVictims()
	c.Settle()
	assert.Equal(t, []string{"job-c"}, c.victims())
	assert.Equal(t, placement{"job-b": "b", "share-1": "c", "share-2": "c", "vf": "a"}, c.Placement())
}
