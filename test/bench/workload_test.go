//go:build bench

package bench

import (
	"math/rand/v2"
	"slices"
)

// wholeGPU is in millicores.
const wholeGPU = 1000

// machine is what a node has free. Its memory goes with its CPUs, as that of a job does.
type machine struct {
	cpus int64
	// gpus has the millicores of each.
	gpus []int
}

// job asks for the same millicores on each of some GPUs.
type job struct {
	gpus, millicores int
	cpus             int64
}

func (j job) size() int { return j.gpus * j.millicores }

// workload is some nodes, and jobs for 130% of their GPUs. Its sizes follow those in Alibaba's trace for "Beware of
// Fragmentation" (Weng et al., USENIX ATC '23), with more jobs of several GPUs.
type workload struct {
	machines []machine
	jobs     []job
	// capacity is in millicores.
	capacity int
}

func newWorkload(seed uint64) (w workload) {
	random := rand.New(rand.NewPCG(seed, 0))
	for _, kind := range []struct {
		count, gpus int
		cpus        int64
	}{{40, 8, 96}, {10, 8, 128}, {5, 8, 64}, {10, 4, 32}, {5, 4, 96}, {20, 2, 64}, {5, 2, 16}, {5, 1, 8}} {
		for range kind.count {
			w.machines = append(w.machines, machine{kind.cpus, slices.Repeat([]int{wholeGPU}, kind.gpus)})
			w.capacity += kind.gpus * wholeGPU
		}
	}
	random.Shuffle(len(w.machines), func(i, j int) { w.machines[i], w.machines[j] = w.machines[j], w.machines[i] })
	for asked := 0; asked*100 < w.capacity*130; {
		j := drawJob(random)
		w.jobs, asked = append(w.jobs, j), asked+j.size()
	}
	return w
}

func drawJob(random *rand.Rand) job {
	oneOf := func(values ...int) int { return values[random.IntN(len(values))] }
	switch percent := random.IntN(100); {
	case percent < 42:
		return job{1, oneOf(160, 230, 320, 470, 470, 650, 810, 810), int64(oneOf(4, 4, 8, 12))}
	case percent < 92:
		return job{1, wholeGPU, int64(oneOf(4, 8, 12, 12, 16, 20))}
	}
	gpus := oneOf(2, 2, 4, 8)
	return job{gpus, wholeGPU, int64(gpus * oneOf(8, 11))}
}

func (m machine) free() (millicores int) {
	for _, free := range m.gpus {
		millicores += free
	}
	return millicores
}

func (m machine) isIdle() bool { return m.free() == len(m.gpus)*wholeGPU }

// with gives a job the first GPUs that have room, as the scheduler does.
func (m machine) with(j job) (after machine, fits bool) {
	after, missing := machine{m.cpus - j.cpus, slices.Clone(m.gpus)}, j.gpus
	for i, free := range m.gpus {
		if missing > 0 && free >= j.millicores {
			after.gpus[i], missing = free-j.millicores, missing-1
		}
	}
	return after, missing == 0 && after.cpus >= 0
}
