package installation

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

func TestLiftingGates(t *testing.T) {
	gated := func(name string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name}, Spec: corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: names.PlannerGate}}}}
	}
	for name, test := range map[string]struct {
		// Every third look finds a new pod, until the look of this number.
		lastArrival               int
		manager, refused, wantErr string
		wantGated                 []string
	}{
		"reaches the pods that come late": {lastArrival: 9},
		"ends if they keep coming":        {lastArrival: math.MaxInt, wantErr: "new pods still get the gate"},
		"goes past a pod that refuses":    {refused: "a", wantErr: "pod ml/a: denied", wantGated: []string{"a"}},
		"is nothing to kubectl's Job":     {manager: "kubectl", wantGated: []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, looks := fake.NewClientset(gated("a"), gated("b")), 0
				client.PrependReactor("get", "jobs", func(clienttesting.Action) (bool, runtime.Object, error) {
					return true, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: test.manager}}}}, nil
				})
				client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
					if looks++; looks%3 == 0 && looks <= test.lastArrival {
						assert.NoError(t, client.Tracker().Add(gated(fmt.Sprint("late-", looks))))
					}
					return false, nil, nil
				})
				client.PrependReactor("patch", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
					return action.(clienttesting.PatchAction).GetName() == test.refused, nil, errors.New("denied")
				})
				err := LiftGates{Clients: kube.Clients{Core: client}, Clock: clock.RealClock{}, Timeout: time.Minute, Job: "hook"}.Run(t.Context())
				if test.wantErr != "" {
					assert.ErrorContains(t, err, test.wantErr)
				} else {
					assert.NoError(t, err)
					assert.Equal(t, true, looks >= test.lastArrival)
				}
				// The look below is to bring no pod.
				test.lastArrival = 0
				pods, err := client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
				assert.NoError(t, err)
				var stillGated []string
				for _, pod := range pods.Items {
					if kube.IsGated(&pod) {
						stillGated = append(stillGated, pod.Name)
					}
				}
				assert.Equal(t, test.wantGated, stillGated)
			})
		})
	}
}
