//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

// The local cluster measures every 2 s, and evicts after 4 s.
func TestUsageShowsAndOveruseEvicts(t *testing.T) {
	f, gpus := framework.Parallel(t, framework.B60, framework.Flex)
	xe := f.Pod("xe", f.Claim(framework.Share(gpus[0], 2048, 500)))
	i915 := f.Pod("i915", f.Claim(framework.Share(gpus[1], 1024, 100)))
	greedy := f.Pod("greedy", f.Claim(framework.Share(gpus[1], 1024, 100)))
	xe.Work(1500, 30)
	i915.Work(1024, 0)
	greedy.Work(1025, 0)

	f.AwaitOutput(xe.Name+` +node-1 +`+gpus[0].Address+` +shared +1500/2048 +300/500 +- +-`, "top")
	greedy.AwaitEvent("GPUMemoryExceeded", "uses 1025 MiB of GPU "+gpus[1].Address+" and asked for 1 GiB")
	greedy.AwaitEvent("EvictedForGPUMemory", "over its memory")
	greedy.AwaitGone()
	f.AwaitOutput(f.Namespace+" +"+i915.Name+` .* 1024/1024 +0/100 +[0-9ms]+ +- `, "top", "-A", "-o", "wide")
	f.Must(framework.Differ("Events of the pod that fits", nil, i915.Events("GPUMemoryExceeded", "")))
}

func TestTheRuntimeGetsTheClaimsLimit(t *testing.T) {
	f := framework.Exclusive(t)
	gpus := f.GPUs(framework.B60, framework.Flex)
	limit := func(mib int) string { return fmt.Sprint("drm/", gpus[0].Address, "/vram0 ", mib<<20) }
	class, claim := f.OfferDMem(), f.Claim(framework.Share(gpus[0], 6144, 100))

	first := f.NewPod("first").RunWith(class).Container("main", claim).Sharing("side").Container("bystander").AfterInit("init").Create()
	onI915 := f.NewPod("i915").RunWith(class).Container("main", f.Claim(framework.Share(gpus[1], 1024, 100))).Create()
	first.AwaitLimit("main", limit(3072))
	first.AwaitLimit("side", limit(3072))
	first.AwaitLimit("bystander", "")
	onI915.AwaitLimit("main", "")
	fraction, err := first.Exec("main", "echo $INTEL_GPU_MEMORY_FRACTION")
	f.Must(errors.Join(err, framework.Differ("the fraction", "0.25098", strings.TrimSpace(fraction))))

	// Plain runc has no dmem here, and so refuses a limit as crun does.
	refusing := f.Pod("refusing", f.Claim(framework.Share(gpus[0], 1024, 100)))
	refusing.Expect(share(gpus[0], 1024, 100))
	unsized := f.NewPod("unsized").RunWith(class).Container("main", f.Claim(framework.From(names.ClassShared).On(gpus[0]))).Create()
	unsized.AwaitLimit("main", limit(24480-6144-1024))
	offer := f.Offers(gpus[0])[names.Device(gpus[0].UID)+"-shared"]
	f.Must(framework.Differ(names.AttrMemoryEnforced, new(false), offer.Attributes[names.AttrMemoryEnforced].BoolValue))

	// The next plugin knows the first pod only from the runtime.
	old := f.DriverPod(framework.Plugin)
	f.DeleteDriverPod(old)
	f.Eventually("the next plugin", func() error {
		return framework.Differ("whether it is new", true, f.DriverPod(framework.Plugin).UID != old.UID)
	})
	second := f.NewPod("second").RunWith(class).Container("main", claim).Create()
	second.AwaitLimit("main", limit(2048))
	first.AwaitLimit("main", limit(2048))
	first.AwaitLimit("side", limit(2048))

	f.Delete(first)
	second.AwaitLimit("main", limit(6144))
	refusing.Expect(share(gpus[0], 1024, 100))
}
