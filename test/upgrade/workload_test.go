//go:build e2e

package upgrade

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

const (
	// flexGPUs is as many as hack/e2e-upgrade.sh simulates.
	flexGPUs = 10
	// memoryMiB is the size of every share and VF.
	memoryMiB = 1024
)

func whole(gpu framework.GPU) framework.Device {
	return framework.Device{Mode: v1alpha2.ModeWhole, GPU: gpu, MemoryMiB: gpu.MemoryMiB, Millicores: 1000}
}

func share(gpu framework.GPU, millicores uint64) framework.Device {
	return framework.Device{Mode: v1alpha2.ModeShared, GPU: gpu, MemoryMiB: memoryMiB, Millicores: millicores}
}

// workload starts pods. Old and new ones have their shares on one GPU and their VFs on another, from the same parameters.
type workload struct {
	f                  *framework.Framework
	shared, divided    framework.GPU
	free               []framework.GPU
	share, vf, monitor framework.Claim
}

func newWorkload(f *framework.Framework) *workload {
	w := &workload{f: f, divided: f.GPUs(framework.B60)[0], free: f.GPUs(slices.Repeat([]framework.Model{framework.Flex}, flexGPUs)...)}
	w.shared = w.takeGPU()
	w.share = f.Parameters(v1alpha2.GpuClaimParametersSpec{Count: 1, Memory: memoryMiB, Millicores: 100, ClassName: f.Class(true, w.shared)})
	w.vf = f.Parameters(v1alpha2.GpuClaimParametersSpec{Count: 1, Type: "vf", Memory: memoryMiB, ClassName: f.Class(false, w.divided)})
	w.monitor = f.Parameters(v1alpha2.GpuClaimParametersSpec{Count: 1, ClassName: names.ClassMonitor})
	return w
}

func (w *workload) takeGPU() framework.GPU {
	gpu := w.free[0]
	w.free = w.free[1:]
	return gpu
}

// startEveryMode returns once all the pods have their devices. It uses up four GPUs.
func (w *workload) startEveryMode(prefix string) (pods []*framework.Pod) {
	f := w.f
	forContainer, forVM := w.takeGPU(), w.takeGPU()
	// The release gives admin access only to a GPU that is free.
	admin := f.Pod(prefix+"-admin", f.Claim(framework.Whole(forContainer).AdminAccess()))
	admin.Expect(framework.Device{Mode: v1alpha2.ModeMonitor, GPU: forContainer})

	vf := framework.Device{Mode: v1alpha2.ModeVF, GPU: w.divided, MemoryMiB: memoryMiB}
	tenants := map[*framework.Pod]framework.Device{
		f.Pod(prefix+"-whole", f.Claim(framework.Whole(forContainer))):                                       whole(forContainer),
		f.Pod(prefix+"-share", w.share):                                                                      share(w.shared, 100),
		f.Pod(prefix+"-vf", w.vf):                                                                            vf,
		f.Pod(prefix+"-vfio", f.Claim(framework.From(names.ClassVFIO).On(forVM))):                            whole(forVM),
		f.Pod(prefix+"-vf-vfio", f.Claim(framework.From(names.ClassVFVFIO).On(w.divided).Memory(memoryMiB))): vf,
	}
	for pod, device := range tenants {
		pod.Expect(device)
		pods = append(pods, pod)
	}

	// These take any GPU that is left.
	for _, resource := range []corev1.ResourceName{"intel.com/gpu", "gpu.intel.com/i915"} {
		pod := f.PodWithLimit(prefix+"-extended", resource)
		got := ledger.GPUOf(pod.Expect(framework.Device{Mode: v1alpha2.ModeWhole}).Devices[0])
		i := slices.IndexFunc(w.free, func(gpu framework.GPU) bool { return gpu.UID == got })
		if i < 0 {
			f.Must(fmt.Errorf("pod %s got GPU %s, which is not free", pod.Name, got))
		}
		w.free, pods = slices.Delete(w.free, i, i+1), append(pods, pod)
	}

	// It keeps nothing open, since a GPU that it sees may yet go to a VM.
	monitor := f.NewPod(prefix+"-monitor").Container("main", w.monitor).Idle().Create()
	monitor.AwaitRunning()
	for _, gpu := range []framework.GPU{forContainer, w.shared, w.divided} {
		_, err := monitor.Exec("main", ": <>/dev/dri/by-path/pci-"+gpu.Address+"-render")
		f.Must(err)
	}
	return append(pods, admin, monitor)
}

// expectedPod has a claim that the release has saved ahead of its Prepare.
type expectedPod struct {
	*framework.Pod
	claimUID string
}

// startExpected starts a pod with a share, which is not prepared until unblock is called.
func (w *workload) startExpected(name string) (pod expectedPod, unblock func()) {
	pod.Pod, unblock = w.f.NewPod(name).Container("main", w.share).CreateBlocked()
	w.f.Eventually("the checkpoint to expect the claim of "+pod.Name, func() error {
		for uid, claim := range readCheckpoint(w.f).Expected {
			if strings.HasPrefix(fmt.Sprint(claim["name"]), pod.Name) {
				pod.claimUID = uid
				return nil
			}
		}
		return errors.New("it does not")
	})
	return pod, unblock
}
