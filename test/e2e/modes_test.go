//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestOneGPUServesEveryModeInTurn(t *testing.T) {
	t.Parallel()
	for _, model := range []framework.Model{framework.Flex, framework.B60} {
		t.Run(string(model), func(t *testing.T) {
			f, gpus := framework.Parallel(t, model)
			gpu := gpus[0]
			class := f.Class(false, gpu)
			vfPod := func(memory uint64) *framework.Pod {
				return f.Pod("vf", f.Parameters(parameters{Count: 1, Type: "vf", Memory: memory, ClassName: class}))
			}

			first := f.Pod("whole", f.Claim(framework.Whole(gpu)))
			first.Expect(whole(gpu))
			f.Must(framework.Differ("VFs beside a whole claim", nil, f.Simulator().Hardware(gpu)[0].VFs))
			small := vfPod(1024)
			small.ExpectUnschedulable()
			f.Delete(first)

			medium, large := vfPod(2048), vfPod(6144)
			smallVF, largeVF := small.Expect(vf(gpu, 1024)), large.Expect(vf(gpu, 6144))
			medium.Expect(vf(gpu, 2048))
			before := f.Simulator().Hardware(gpu)[0].VFs
			f.Delete(medium)
			replacement := vfPod(3072)
			replacement.Expect(vf(gpu, 3072))
			after := f.Simulator().Hardware(gpu)[0].VFs
			for _, held := range []framework.Holding{smallVF, largeVF} {
				index := held.Devices[0].VFIndex
				f.Must(framework.Differ("a VF beside the replaced one", before[index], after[index]))
			}

			shares := []*framework.Pod{f.Pod("share", f.Claim(framework.Share(gpu, 4096, 400))), f.Pod("share", f.Claim(framework.Share(gpu, 4096, 400)))}
			shares[0].ExpectUnschedulable()
			f.Delete(small, large, replacement)
			for _, pod := range shares {
				pod.Expect(share(gpu, 4096, 400))
			}
			f.Must(framework.Differ("VFs beside shares", nil, f.Simulator().Hardware(gpu)[0].VFs))

			last := f.Pod("whole", f.Claim(framework.Whole(gpu)))
			last.ExpectUnschedulable()
			f.Delete(shares...)
			last.Expect(whole(gpu))
		})
	}
}

func TestSharesStopAtCapacity(t *testing.T) {
	t.Parallel()
	// Two shares fill the GPU exactly, and the smallest of a third is too much.
	for name, half := range map[string]func(framework.GPU) (memoryMiB, millicores uint64){
		"memory":     func(gpu framework.GPU) (uint64, uint64) { return gpu.MemoryMiB / 2, 100 },
		"millicores": func(framework.GPU) (uint64, uint64) { return 1024, 500 },
	} {
		t.Run(name, func(t *testing.T) {
			f, gpus := framework.Parallel(t, oneGPU...)
			gpu := gpus[0]
			memory, millicores := half(gpu)
			claim := f.Parameters(parameters{Count: 1, Memory: memory, Millicores: millicores, ClassName: f.Class(true, gpu)})
			first, second := f.Pod("half", claim), f.Pod("half", claim)
			first.Expect(share(gpu, memory, millicores))
			second.Expect(share(gpu, memory, millicores))

			next := f.Pod("next", f.Claim(framework.Share(gpu, 1, 1)))
			next.ExpectUnschedulable()
			f.Delete(first)
			next.Expect(share(gpu, 1, 1))
		})
	}
}

func TestEqualSizing(t *testing.T) {
	f := framework.Exclusive(t)
	f.Configure("plugin.vfSizing=equal", "plugin.vfCounts={4}")
	sizes := map[*framework.Pod]framework.Device{}
	for _, gpu := range f.GPUs(framework.Flex, framework.B60) {
		var size uint64
		f.Eventually("an offer of four equal VFs", func() error {
			memory := f.Offers(gpu)[names.Device(gpu.UID)+"-vf4"].Capacity[names.Memory]
			if memory.RequestPolicy == nil || len(memory.RequestPolicy.ValidValues) != 1 {
				return fmt.Errorf("its memory is %v", memory)
			}
			size = uint64(memory.RequestPolicy.ValidValues[0].Value()) >> 20
			return nil
		})
		if size > gpu.MemoryMiB/4 || size < gpu.MemoryMiB/5 {
			t.Errorf("%d MiB are not about a quarter of %d", size, gpu.MemoryMiB)
		}
		f.AwaitTaints(gpu)
		for _, asked := range []uint64{1024, 2048} {
			sizes[f.Pod("vf", f.Claim(framework.VF(gpu, asked)))] = framework.Device{Mode: v1alpha2.ModeVF, GPU: gpu, MemoryMiB: size, Millicores: 250}
		}
		f.Pod("too-large", f.Claim(framework.VF(gpu, size+1))).ExpectUnschedulable()
	}
	for pod, want := range sizes {
		pod.Expect(want)
	}
}
