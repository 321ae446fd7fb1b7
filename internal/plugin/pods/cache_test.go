package pods

import (
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/pods/usage"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestATrimmedPodStillShowsItsDevices(t *testing.T) {
	claims := usage.Claims{}
	claims.Add("u1", types.NamespacedName{Namespace: "ml", Name: "made"}, v1alpha2.PreparedClaim{{Request: "one/vf"}, {Request: "two"}})
	claims.Add("u2", types.NamespacedName{Namespace: "ml", Name: "extended"}, v1alpha2.PreparedClaim{{Request: "r0"}})
	uses := func(name, request string) corev1.Container {
		return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "gpu", Request: request}}}}
	}
	pod := trim(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", UID: "pod"},
		Spec: corev1.PodSpec{
			ResourceClaims: []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("template")}},
			InitContainers: []corev1.Container{uses("init", "")}, Containers: []corev1.Container{uses("main", "one"), {Name: "old"}, {Name: "plain"}},
		},
		Status: corev1.PodStatus{
			ContainerStatuses:     []corev1.ContainerStatus{{ContainerID: "cri-o://abc"}},
			ResourceClaimStatuses: []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: new("made")}},
			ExtendedResourceClaimStatus: &corev1.PodExtendedResourceClaimStatus{
				ResourceClaimName: "extended", RequestMappings: []corev1.ContainerExtendedResourceRequest{{ContainerName: "old", RequestName: "r0"}},
			},
		},
	})
	ids := func(devices []usage.Device) (all string) {
		for _, device := range devices {
			all += strings.TrimPrefix(device.ID, "gpu.intel.com/claim")
		}
		return all
	}
	for container, want := range map[string]string{"init": "=u1-0=u1-1", "main": "=u1-0", "old": "=u2-0", "plain": ""} {
		assert.Equal(t, want, ids(claims.OfContainer(pod, container)))
	}

	stranger, ended := pod.DeepCopy(), pod.DeepCopy()
	stranger.Namespace, stranger.UID, stranger.Status.ContainerStatuses = "other", "stranger", nil
	ended.Status.Phase, ended.UID, ended.Status.ContainerStatuses = corev1.PodFailed, "ended", nil
	tenants, index := claims.Tenants([]*corev1.Pod{pod, stranger, ended})
	assert.Equal(t, fdinfo.Pods{"pod": "pod", "abc": "pod", "stranger": "", "ended": ""}, index)
	assert.Equal(t, 1, len(tenants))
	assert.Equal(t, "=u1-0=u1-1=u2-0", ids(tenants[0].Devices))
}

func TestADeletedPodIsListedUntilItsDeletionIsNoted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		named := func(uid types.UID) *corev1.Pod {
			return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "pod", UID: uid}}
		}
		client := fake.NewClientset(named("first"))
		pods, err := Watch(t.Context(), client, "node")
		assert.NoError(t, err)
		noted := map[types.UID][]*corev1.Pod{}
		pods.beforeRemoval.Store(new(func(pod *corev1.Pod) { noted[pod.UID] = pods.list() }))
		synctest.Wait()

		// After a gap in the watch, a pod's successor of the same name comes as an update.
		_, err = client.CoreV1().Pods("ml").Update(t.Context(), named("second"), metav1.UpdateOptions{})
		assert.NoError(t, err)
		assert.NoError(t, client.CoreV1().Pods("ml").Delete(t.Context(), "pod", metav1.DeleteOptions{}))
		synctest.Wait()
		assert.Equal(t, map[types.UID][]*corev1.Pod{"first": {named("first")}, "second": {named("second")}}, noted)
		assert.Equal(t, 0, len(pods.list()))
	})
}
