package pods

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// oneClaim is a node on which the claim ml/gpu is prepared.
type oneClaim struct{ outcome string }

func (*oneClaim) PodsOf(string) []string        { return nil }
func (c *oneClaim) Unprepare(string) error      { c.outcome = "unprepared"; return nil }
func (c *oneClaim) MarkDormant(string)          { c.outcome = "disowned" }
func (c *oneClaim) ReleaseDormant(string) error { c.outcome = "abandoned"; return nil }

func TestAForceDeletedPodKeepsItsDevicesWhileItRuns(t *testing.T) {
	const podUID = "11111111-2222-3333-4444-555555555555"
	for name, deletionSeen := range map[string]bool{"deleted while the plugin watches": true, "deleted before its start": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, client, tree, gpus := t.Context(), fake.NewClientset(), proctest.New(t), &oneClaim{}
				tree.Set(1, proctest.InPod(podUID), proctest.Client("0000:03:00.0", 1, 1))
				tree.Contain(1, podUID, "dri")
				nodePods, err := Watch(ctx, client, "node")
				assert.NoError(t, err)
				r := &Releaser{Pods: nodePods, GPUs: gpus, Procfs: tree.Procfs, Clock: clock.RealClock{}, Warn: func(_, _ string) {}, Claims: Claims{
					Report: func() node.Report { return node.Report{Prepared: v1alpha2.PreparedClaims{"uid": {{UID: "gpu"}}}} },
					Names: func() map[string]types.NamespacedName {
						return map[string]types.NamespacedName{"uid": {Namespace: "ml", Name: "gpu"}}
					},
				}}
				r.Start()
				synctest.Wait()

				if deletionSeen {
					assert.NoError(t, client.Tracker().Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "pod", UID: podUID}, Spec: corev1.PodSpec{
						ResourceClaims: []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("gpu")}},
						Containers:     []corev1.Container{{Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "gpu"}}}}},
					}}))
					assert.NoError(t, client.CoreV1().Pods("ml").Delete(ctx, "pod", metav1.DeleteOptions{}))
					synctest.Wait()
					assert.ErrorContains(t, r.Unprepare(ctx, "uid"), "still runs")
					assert.Equal(t, "", gpus.outcome)
				} else {
					assert.NoError(t, r.Unprepare(ctx, "uid"))
					assert.Equal(t, "disowned", gpus.outcome)
				}

				tree.End(1)
				assert.NoError(t, r.Unprepare(ctx, "uid"))
				assert.Equal(t, "unprepared", gpus.outcome)
			})
		})
	}
}
