//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

// These tests need no simulator. They suit any cluster with the chart installed and a node whose
// Intel GPUs are free:
//
//	make e2e E2E_KUBECONFIG=FILE

type claimMaker func(*framework.Framework) framework.Claim

func byParameters(spec parameters) claimMaker {
	return func(f *framework.Framework) framework.Claim { return f.Parameters(spec) }
}

func byHand(request framework.Request) claimMaker {
	return func(f *framework.Framework) framework.Claim { return f.Claim(request) }
}

func TestAnyClusterWholeGPU(t *testing.T) {
	for name, claim := range map[string]claimMaker{
		"by parameters": byParameters(parameters{Count: 1}),
		"by hand":       byHand(framework.From(names.ClassWhole)),
	} {
		t.Run(name, func(t *testing.T) {
			f := framework.Exclusive(t)
			held := f.Pod("whole", claim(f)).Expect(framework.Device{Mode: v1alpha2.ModeWhole}).Devices[0]
			gpu := f.State().AllocatableDevices[held.UID]
			f.Must(framework.Differ("memory and millicores", []uint64{gpu.Memory, gpu.Millicores}, []uint64{held.Memory, held.Millicores}))
		})
	}
}

func TestAnyClusterShare(t *testing.T) {
	f := framework.Exclusive(t)
	// An integrated GPU has no memory of its own to ask for.
	memory := uint64(512)
	for _, gpu := range f.State().AllocatableDevices {
		if gpu.Memory < 2*memory {
			memory = 0
		}
	}
	first := f.Pod("by-parameters", f.Parameters(parameters{Count: 1, Memory: memory, Millicores: 10}))
	gpu := framework.GPU{UID: first.Expect(share(framework.GPU{}, memory, 10)).Devices[0].UID}
	f.Pod("by-hand", f.Claim(framework.Share(gpu, memory, 15))).Expect(share(gpu, memory, 15))
}

func TestAnyClusterVFs(t *testing.T) {
	f := framework.Exclusive(t)
	for uid, listed := range f.State().AllocatableDevices {
		roomForTwo := func(offer v1alpha2.Offer) bool { return offer.VFCount >= 2 }
		if !slices.ContainsFunc(listed.Offers, roomForTwo) {
			t.Logf("GPU %s offers no two VFs, so none is tried", uid)
			continue
		}
		gpu := framework.GPU{UID: uid, Address: names.Address(uid)}
		pods := []*framework.Pod{f.Pod("first", f.Claim(framework.From(names.ClassVF).On(gpu))), f.Pod("second", f.Claim(framework.From(names.ClassVF).On(gpu)))}
		if first, second := pods[0].Expect(vf(gpu, 0)).Devices[0], pods[1].Expect(vf(gpu, 0)).Devices[0]; first.UID == second.UID {
			t.Errorf("both pods have VF %s", first.UID)
		}
		f.Delete(pods...)
		f.Pod("whole", f.Claim(framework.Whole(gpu))).Expect(framework.Device{Mode: v1alpha2.ModeWhole, GPU: gpu})
	}
}

func TestAnyClusterMonitorBesideTenants(t *testing.T) {
	f := framework.Exclusive(t)
	f.AllowAdminAccess()
	everyGPU := f.Pod("tenant", f.Claim(framework.From(names.ClassWhole).All()))
	everyGPU.Inspect("main")
	f.Pod("one-too-many", f.Claim(framework.From(names.ClassWhole))).ExpectUnschedulable()

	for _, monitor := range []*framework.Pod{
		f.Pod("by-parameters", f.Parameters(parameters{Count: 1, ClassName: names.ClassMonitor})),
		f.Pod("by-hand", f.Claim(framework.From(names.ClassMonitor).AdminAccess())),
		f.Pod("as-for-intels-driver", f.Claim(framework.From(names.ClassWhole).AdminAccess().All())),
	} {
		monitor.ExpectMonitor()
	}
	everyGPU.Inspect("main")
}
