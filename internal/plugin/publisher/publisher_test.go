package publisher

import (
	"cmp"
	"reflect"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/inventory"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// newClient gives slices the names and versions by which the library's cache tells them apart. A test must end
// within a minute: when that cache expires, the library retries until the clock moves, and a fake one then never does.
func newClient() *fake.Clientset {
	client, writes := fake.NewClientset(), 0
	client.PrependReactor("*", "resourceslices", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if write, isWrite := action.(clienttesting.CreateAction); isWrite {
			slice := write.GetObject().(*resourceapi.ResourceSlice)
			writes++
			slice.ResourceVersion = strconv.Itoa(writes)
			slice.Name = cmp.Or(slice.Name, slice.GenerateName+slice.ResourceVersion)
		}
		return false, nil, nil
	})
	return client
}

func TestPublicationsAreEqualExactlyIfTheirSlicesAre(t *testing.T) {
	offers := offertest.FromList(t, "arc-pro-b60:2", sriov.Exact).Offers
	uids := offers.UIDs()
	var all []publication
	for _, mib := range [][2]uint64{{0, 0}, {1024, 0}, {2048, 0}, {24480, 0}, {0, 1024}, {1024, 1024}, {1024, 2048}} {
		all = append(all, publication{offers: offers, view: offer.View{
			Usage:    map[string]offer.Usage{uids[0]: {MemoryMiB: mib[0]}, uids[1]: {MemoryMiB: mib[1]}},
			Features: offer.Features{Sharing: true, Taints: true},
		}})
	}
	for _, uid := range uids {
		for _, used := range []offer.Usage{{}, {MemoryMiB: 1024, Millicores: 100, VFCount: 7}} {
			for _, withVFs := range []sets.Set[string]{nil, sets.New(uid), sets.New(uids...)} {
				all = append(all, publication{offers: offers, view: offer.View{Usage: map[string]offer.Usage{uid: used}, WithVFs: withVFs, Features: all[0].view.Features}})
			}
		}
	}
	for _, a := range all {
		for _, b := range all {
			if want := reflect.DeepEqual(a.resources("node"), b.resources("node")); a.equal(b) != want {
				t.Errorf("equal is not %v for %+v and %+v", want, a.view, b.view)
			}
		}
	}
}

func TestAVFThatComesAndGoesChangesTheSlicesTwice(t *testing.T) {
	offers := offertest.FromList(t, "arc-pro-b60:2", sriov.Exact).Offers
	gpu := offers.UIDs()[0]
	used, withVFs := map[string]offer.Usage{gpu: {MemoryMiB: 1024, Millicores: 142, VFCount: 7}}, sets.New(gpu)
	of := func(report node.Report) publication {
		return publication{offers: offers, view: inventory.Status{}.View(report, &v1alpha2.GpuAllocationState{})}
	}
	var last node.Report
	var changes []string
	for _, step := range []struct {
		name   string
		report node.Report
	}{{"reserved", node.Report{Usage: used}}, {"made", node.Report{Usage: used, WithVFs: withVFs}}, {"released", node.Report{WithVFs: withVFs}}, {"removed", node.Report{}}} {
		if !of(last).equal(of(step.report)) {
			changes = append(changes, step.name)
		}
		last = step.report
	}
	assert.Equal(t, []string{"reserved", "removed"}, changes)
}

func TestSlicesWaitForTheNodeAndGoWithAnUninstall(t *testing.T) {
	offers := offertest.FromList(t, "flex-170", sriov.Exact).Offers
	synctest.Test(t, func(t *testing.T) {
		var status async.Value[inventory.Status]
		client := newClient()
		go func() {
			assert.NoError(t, Publisher{
				Client: client, Clock: clock.RealClock{}, NodeName: "node", Inventory: status.Watch,
				Report: func() node.Report { return node.Report{Offers: offers} },
				State:  func() (*v1alpha2.GpuAllocationState, <-chan struct{}) { return &v1alpha2.GpuAllocationState{}, nil },
			}.Run(t.Context()))
		}()
		ownersAfter := func(change func(*inventory.Status)) (owners []types.UID) {
			status.Update(change)
			time.Sleep(10 * time.Second)
			list, err := client.ResourceV1().ResourceSlices().List(t.Context(), metav1.ListOptions{})
			assert.NoError(t, err)
			for _, slice := range list.Items {
				owners = append(owners, slice.OwnerReferences[0].UID)
			}
			return owners
		}
		assert.Equal(t, nil, ownersAfter(func(*inventory.Status) {}))
		assert.Equal(t, []types.UID{"uid"}, ownersAfter(func(s *inventory.Status) { s.NodeUID = "uid" }))
		assert.Equal(t, nil, ownersAfter(func(s *inventory.Status) { s.Uninstalling = true }))
	})
}

func TestAHoldIsPublishedAtOnceAndEndsWithoutAController(t *testing.T) {
	offers := offertest.FromList(t, "flex-170", sriov.Exact).Offers
	synctest.Test(t, func(t *testing.T) {
		var status async.Value[inventory.Status]
		var state async.Value[*v1alpha2.GpuAllocationState]
		status.Update(func(s *inventory.Status) { s.NodeUID, s.Features.Taints = "uid", true })
		state.Set(&v1alpha2.GpuAllocationState{})
		client := newClient()
		go func() {
			assert.NoError(t, Publisher{
				Client: client, Clock: clock.RealClock{}, NodeName: "node", Inventory: status.Watch, State: state.Watch,
				Report: func() node.Report { return node.Report{Offers: offers} },
			}.Run(t.Context()))
		}()
		heldAfter := func(wait time.Duration) (pods []string) {
			time.Sleep(wait)
			synctest.Wait()
			list, err := client.ResourceV1().ResourceSlices().List(t.Context(), metav1.ListOptions{})
			assert.NoError(t, err)
			for _, taint := range list.Items[0].Spec.Devices[0].Taints {
				assert.Equal(t, names.HeldFor, taint.Key)
				pods = append(pods, taint.Value)
			}
			return pods
		}
		type holds = map[string]v1alpha2.GpuHold
		set := func(holds holds) {
			state.Set(&v1alpha2.GpuAllocationState{Spec: v1alpha2.GpuAllocationStateSpec{Holds: holds}})
		}
		lasting := func(d time.Duration, gpus ...string) v1alpha2.GpuHold {
			return v1alpha2.GpuHold{GPUs: gpus, Until: metav1.NewTime(time.Now().Add(d))}
		}
		const while = 10 * time.Second
		gpu := offers.UIDs()[0]
		assert.Equal(t, nil, heldAfter(while))
		for _, ended := range []holds{nil, {"a": lasting(time.Hour)}} {
			set(holds{"a": lasting(time.Hour, gpu)})
			assert.Equal(t, []string{"a"}, heldAfter(0))
			set(ended)
			assert.Equal(t, nil, heldAfter(0))
		}
		set(holds{"a": lasting(while, gpu), "b": lasting(2*while, gpu)})
		assert.Equal(t, []string{"a"}, heldAfter(while-time.Millisecond))
		assert.Equal(t, []string{"b"}, heldAfter(time.Millisecond))
		assert.Equal(t, nil, heldAfter(while))
	})
}
