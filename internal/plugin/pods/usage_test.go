package pods

import (
	"os"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const labUID, scanInterval = "0a1b2c3d-0000-4000-8000-000000000000", 15 * time.Second

// monitorOfLab has one running pod with a whole GPU. Its scans wait while hangs is true.
func monitorOfLab(t *testing.T, tree proctest.Tree, hangs *async.Value[bool]) *Monitor {
	pods, err := Watch(t.Context(), fake.NewClientset(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "lab", UID: labUID},
		Spec: corev1.PodSpec{
			ResourceClaims: []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("claim")}},
			Containers:     []corev1.Container{{Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "gpu"}}}}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}},
	}), "node")
	assert.NoError(t, err)
	synctest.Wait()
	return &Monitor{
		UsageConfig: UsageConfig{Interval: scanInterval}, Pods: pods, Procfs: tree.Procfs, Clock: clock.RealClock{},
		SetFault: func(_, _ string) {}, SetIdle: func(map[string]metav1.Time) {},
		Claims: Claims{
			Names: func() map[string]types.NamespacedName {
				return map[string]types.NamespacedName{"claim": {Name: "claim"}}
			},
			Report: func() node.Report {
				_ = hangs.Await(t.Context(), func(hangs bool) bool { return !hangs })
				return node.Report{Prepared: v1alpha2.PreparedClaims{"claim": {{UID: "0000-03-00-0-0xe211", Mode: v1alpha2.ModeWhole}}}}
			},
		},
	}
}

func TestAPodIsNotIdleWhileItsGPUNeverRests(t *testing.T) {
	const address = "0000:03:00.0"
	for rested, wantIdle := range map[string]bool{"0": true, "5000": false} {
		synctest.Test(t, func(t *testing.T) {
			tree := proctest.New(t)
			tree.Set(1, proctest.InPod(labUID), proctest.Client(address, 1, 512)+"drm-cycles-ccs:\t7\ndrm-total-cycles-ccs:\t9\n")
			m := monitorOfLab(t, tree, &async.Value[bool]{})
			m.Sysfs = readOnly{fstest.MapFS{sysfs.Device(address, "tile0/gt0/gtidle/idle_residency_ms"): {Data: []byte(rested)}}}
			go m.Run(t.Context())
			time.Sleep(3 * scanInterval)
			synctest.Wait()
			assert.Equal(t, wantIdle, !m.Last.Load().Uses[0].IdleSince.IsZero())
		})
	}
}

type readOnly struct{ fstest.MapFS }

func (readOnly) WriteFile(string, []byte) error { return os.ErrPermission }

func TestAnIdlePodIsListedAfterAMinuteAndNotWhileScansHangOrFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tree := proctest.New(t)
		tree.Set(1, proctest.InPod(labUID))
		var hangs async.Value[bool]
		var listed async.Value[map[string]metav1.Time]
		m := monitorOfLab(t, tree, &hangs)
		m.SetIdle = listed.Set
		sinceAfter := func(wait time.Duration) time.Time {
			time.Sleep(wait)
			synctest.Wait()
			return listed.Get()[labUID].Time
		}
		wantListedAMinuteFromNow := func() {
			t.Helper()
			start := time.Now()
			assert.Equal(t, time.Time{}, sinceAfter(time.Minute-time.Second))
			assert.Equal(t, start, sinceAfter(time.Second))
			assert.Equal(t, start, sinceAfter(10*scanInterval))
			assert.Equal(t, start, m.Last.Load().Uses[0].IdleSince)
		}
		go m.Run(t.Context())
		wantListedAMinuteFromNow()

		hangs.Set(true)
		assert.Equal(t, time.Time{}, sinceAfter(scanInterval+longestScan))
		assert.Equal(t, time.Time{}, m.Last.Load().Uses[0].IdleSince)
		hangs.Set(false)
		assert.Equal(t, time.Time{}, sinceAfter(scanInterval))
		wantListedAMinuteFromNow()

		assert.NoError(t, os.Rename(tree.Root, tree.Root+".away"))
		assert.Equal(t, time.Time{}, sinceAfter(scanInterval))
		assert.NoError(t, os.Rename(tree.Root+".away", tree.Root))
		assert.Equal(t, time.Time{}, sinceAfter(scanInterval))
		wantListedAMinuteFromNow()
	})
}
