//go:build e2e

package framework

import (
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// Model is a preset of the simulator.
type Model string

// The local cluster has two Flex GPUs, on i915, and one B60, on xe.
const (
	Flex     Model = "flex-170"
	B60      Model = "arc-pro-b60"
	AnyModel Model = ""
)

// GPU is a simulated GPU.
type GPU struct {
	UID, Address string
	Model        Model
	MemoryMiB    uint64
}

var simulatedGPUs = sync.OnceValues(func() ([]GPU, error) {
	status, err := cluster.simulatorStatus()
	var gpus []GPU
	for _, gpu := range status.GPUs {
		gpus = append(gpus, GPU{UID: names.UID(gpu.Address, gpu.DeviceID), Address: gpu.Address, Model: Model(gpu.Preset), MemoryMiB: uint64(gpu.MemoryMiB)})
	}
	return gpus, err
})

// GPUs returns a different GPU for each model, to a test that is [Exclusive].
func (f *Framework) GPUs(models ...Model) []GPU {
	f.t.Helper()
	gpus, err := choose(models, nil)
	f.Must(err)
	return gpus
}

func choose(models []Model, taken sets.Set[GPU]) ([]GPU, error) {
	all, err := simulatedGPUs()
	if err != nil {
		return nil, err
	}
	var chosen []GPU
	for _, model := range models {
		i := slices.IndexFunc(all, func(gpu GPU) bool {
			return (model == AnyModel || model == gpu.Model) && !taken.Has(gpu) && !slices.Contains(chosen, gpu)
		})
		if i < 0 {
			return nil, fmt.Errorf("the test needs the GPUs %q, and the node has %v", models, all)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// gpuPool lends GPUs to parallel tests.
type gpuPool struct {
	returned *sync.Cond
	taken    sets.Set[GPU]
}

var pool = gpuPool{returned: sync.NewCond(&sync.Mutex{}), taken: sets.New[GPU]()}

// take waits until it can have all the GPUs at once, so that tests cannot deadlock.
func (p gpuPool) take(models []Model) ([]GPU, error) {
	if _, err := choose(models, nil); err != nil {
		return nil, err
	}
	p.returned.L.Lock()
	defer p.returned.L.Unlock()
	for {
		if gpus, err := choose(models, p.taken); err == nil {
			p.taken.Insert(gpus...)
			return gpus, nil
		}
		p.returned.Wait()
	}
}

func (p gpuPool) giveBack(gpus []GPU) {
	p.returned.L.Lock()
	defer p.returned.L.Unlock()
	p.taken.Delete(gpus...)
	p.returned.Broadcast()
}
