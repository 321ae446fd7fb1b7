package gpuhours

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corefake "k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	gpufake "github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/fake"
	gpulisters "github.com/intelgpudra/intel-gpu-dra/pkg/generated/listers/gpu/v1alpha2"
)

// countFor has an accountant lead a cluster of one free GPU, and returns the seconds that it has stored.
func countFor(t *testing.T, length time.Duration, clients kube.Clients) (seconds int64) {
	states, empty := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	assert.NoError(t, states.Add(&v1alpha2.GpuAllocationState{Spec: v1alpha2.GpuAllocationStateSpec{
		AllocatableDevices: map[string]v1alpha2.AllocatableGpu{"0": {Model: "m", Millicores: 1000, Offers: []v1alpha2.Offer{{}}}},
	}}))
	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	assert.NoError(t, (&Accountant{
		Pace: UsualPace(), Clients: clients, Clock: clock.RealClock{}, Counters: &Counters{},
		States: gpulisters.NewGpuAllocationStateLister(states), Nodes: corelisters.NewNodeLister(empty), Namespaces: corelisters.NewNamespaceLister(empty),
	}).Start(ctx))
	list, err := clients.GPU.GpuV1alpha2().ClusterGpuReports().List(t.Context(), metav1.ListOptions{})
	assert.NoError(t, err)
	for _, report := range list.Items {
		assert.Equal(t, 1000*report.Day.CountedSeconds, report.Day.Models[0].Hardware.MillicoreSeconds)
		seconds += report.Day.CountedSeconds
	}
	return seconds
}

func TestAQuietClusterGetsOneWriteIn5MinutesAndOneAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, gpu := corefake.NewClientset(), gpufake.NewSimpleClientset()
		assert.Equal(t, 3607, countFor(t, time.Hour+7*time.Second, kube.Clients{Core: core, GPU: gpu}))
		writes := 0
		for _, action := range gpu.Actions() {
			if action.GetVerb() != "get" && action.GetVerb() != "list" {
				writes++
			}
		}
		assert.Equal(t, 13, writes)
		assert.Equal(t, 0, len(core.Actions()))
	})
}

func TestAFailedSaveIsMadeUpFor(t *testing.T) {
	for sentence, arrives := range map[string]bool{"the write is lost": false, "its answer is lost": true} {
		t.Run(sentence, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gpu, updates := gpufake.NewSimpleClientset(), 0
				gpu.PrependReactor("update", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
					if updates++; updates > 3 {
						return false, nil, nil
					} else if arrives {
						_, _, _ = clienttesting.ObjectReaction(gpu.Tracker())(action)
					}
					return true, nil, errors.New("on purpose")
				})
				assert.Equal(t, 25*3600+7, countFor(t, 25*time.Hour+7*time.Second, kube.Clients{Core: corefake.NewClientset(), GPU: gpu}))
			})
		})
	}
}

func TestNoPluginIsAskedUnlessUseIsMeasured(t *testing.T) {
	for measure, wantAsked := range map[time.Duration]bool{0: false, time.Minute: true} {
		synctest.Test(t, func(t *testing.T) {
			core, states, empty := corefake.NewClientset(), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
			assert.NoError(t, states.Add(&v1alpha2.GpuAllocationState{Spec: v1alpha2.GpuAllocationStateSpec{PreparedClaims: v1alpha2.PreparedClaims{"claim": nil}}}))
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			assert.NoError(t, (&Accountant{
				Pace: Pace{Sample: time.Minute, Measure: measure, Save: time.Hour}, Clients: kube.Clients{Core: core, GPU: gpufake.NewSimpleClientset()},
				Clock: clock.RealClock{}, Counters: &Counters{}, States: gpulisters.NewGpuAllocationStateLister(states), Nodes: corelisters.NewNodeLister(empty),
			}).Start(ctx))
			assert.Equal(t, wantAsked, len(core.Actions()) > 0)
		})
	}
}
