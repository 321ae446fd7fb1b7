//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestVF(t *testing.T) {
	t.Parallel()
	for _, model := range []framework.Model{framework.Flex, framework.B60} {
		t.Run(string(model), func(t *testing.T) {
			f, gpus := framework.Parallel(t, model)
			gpu := gpus[0]
			compiled := f.Pod("by-parameters", f.Parameters(parameters{Count: 1, Type: "vf", Memory: 2048, Millicores: 250, ClassName: f.Class(false, gpu)}))
			written := f.Pod("by-hand", f.Claim(framework.VF(gpu, 3072).Millicores(500)))
			compiled.Expect(framework.Device{Mode: v1alpha2.ModeVF, GPU: gpu, MemoryMiB: 2048, Millicores: 250})
			written.Expect(framework.Device{Mode: v1alpha2.ModeVF, GPU: gpu, MemoryMiB: 3072, Millicores: 500})
		})
	}
}

// bothWays runs a test with a claim from GpuClaimParameters, and again with a hand-written one.
func bothWays(t *testing.T, models []framework.Model, test func(f *framework.Framework, gpus []framework.GPU, claim either)) {
	t.Helper()
	for _, way := range []string{"by parameters", "by hand"} {
		t.Run(way, func(t *testing.T) {
			f, gpus := framework.Parallel(t, models...)
			test(f, gpus, func(spec parameters, requests ...framework.Request) framework.Claim {
				if way == "by hand" {
					return f.Claim(requests...)
				}
				spec.ClassName = f.Class(false, gpus...)
				return f.Parameters(spec)
			})
		})
	}
}

// either makes a claim from one of two descriptions that mean the same.
type either func(parameters, ...framework.Request) framework.Claim

var (
	oneGPU  = []framework.Model{framework.AnyModel}
	twoGPUs = []framework.Model{framework.AnyModel, framework.AnyModel}
)

func TestAnyPrefersAVFToAWholeGPU(t *testing.T) {
	t.Parallel()
	bothWays(t, oneGPU, func(f *framework.Framework, gpus []framework.GPU, claim either) {
		gpu := gpus[0]
		anyOf := func(memory uint64) framework.Claim {
			return claim(parameters{Count: 1, Type: "any", Memory: memory}, framework.VF(gpu, memory).OrElse(framework.Whole(gpu)))
		}
		small := f.Pod("small", anyOf(2048))
		small.Expect(vf(gpu, 2048))
		f.Delete(small)
		// No VF has all of a GPU's memory.
		f.Pod("large", anyOf(gpu.MemoryMiB)).Expect(whole(gpu))
	})
}

func TestTwoWholeGPUsInOneClaim(t *testing.T) {
	t.Parallel()
	bothWays(t, twoGPUs, func(f *framework.Framework, gpus []framework.GPU, claim either) {
		f.Pod("pair", claim(parameters{Count: 2}, framework.Whole(gpus...).Count(2))).Expect(whole(gpus[0]), whole(gpus[1]))
	})
}

func TestTwoVFsInOneClaim(t *testing.T) {
	t.Parallel()
	bothWays(t, oneGPU, func(f *framework.Framework, gpus []framework.GPU, claim either) {
		request := framework.VF(gpus[0], 1024)
		held := f.Pod("pair", claim(parameters{Count: 2, Type: "vf", Memory: 1024}, request, request)).Expect(vf(gpus[0], 1024), vf(gpus[0], 1024))
		if held.Devices[0].UID == held.Devices[1].UID {
			f.Must(fmt.Errorf("both devices are %s", held.Devices[0].UID))
		}
	})
}

func TestClaimSharedByTwoPods(t *testing.T) {
	t.Parallel()
	bothWays(t, oneGPU, func(f *framework.Framework, gpus []framework.GPU, claim either) {
		shared := claim(parameters{Count: 1, Type: "vf", Memory: 2048, Shareable: true}, framework.VF(gpus[0], 2048))
		first, second := f.Pod("first", shared), f.Pod("second", shared)
		held := first.Expect(vf(gpus[0], 2048))
		f.Must(framework.Differ("the second pod's devices", held, second.Expect(vf(gpus[0], 2048))))
		f.Delete(first)
		f.Must(framework.Differ("the remaining pod's devices", held, second.Expect(vf(gpus[0], 2048))))
	})
}

func TestTwoClaimsInOneContainer(t *testing.T) {
	f, gpus := framework.Parallel(t, twoGPUs...)
	f.Pod("both", f.Claim(framework.Whole(gpus[0])), f.Claim(framework.VF(gpus[1], 1024))).Expect(whole(gpus[0]), vf(gpus[1], 1024))
}

func TestContainersOfAPodSeeOnlyTheirOwnClaims(t *testing.T) {
	f, gpus := framework.Parallel(t, oneGPU...)
	pod := f.NewPod("split").
		Container("small", f.Claim(framework.VF(gpus[0], 1024))).
		Container("large", f.Claim(framework.VF(gpus[0], 2048))).
		Create()
	pod.ExpectIn("small", vf(gpus[0], 1024))
	pod.ExpectIn("large", vf(gpus[0], 2048))
}
