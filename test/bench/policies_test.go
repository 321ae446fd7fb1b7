//go:build bench

package bench

import "math"

// policy rates a node by what it has free before and after a job. Lower is better.
type policy func(before, after machine) float64

// choose returns the index of a node, or -1 if the job fits none.
func (rate policy) choose(machines []machine, j job) int {
	best, lowest := -1, math.Inf(1)
	for i, before := range machines {
		if after, fits := before.with(j); fits && rate(before, after) < lowest {
			best, lowest = i, rate(before, after)
		}
	}
	return best
}

// bestFit leaves the least CPU and GPU, each as a part of what the largest node has. So the ATC '23 paper has it.
func bestFit(w workload) policy {
	var cpus, millicores float64
	for _, m := range w.machines {
		cpus, millicores = max(cpus, float64(m.cpus)), max(millicores, float64(m.free()))
	}
	return func(_, after machine) float64 { return float64(after.cpus)/cpus + float64(after.free())/millicores }
}

// fragmentationDescent is that paper's own policy. As there, it knows the mix of jobs beforehand.
func fragmentationDescent(w workload) policy {
	counts := map[job]int{}
	for _, j := range w.jobs {
		counts[j]++
	}
	fragments := func(m machine) (sum int) {
		for j, count := range counts {
			_, fits := m.with(j)
			for _, free := range m.gpus {
				if !fits || free < j.millicores {
					sum += count * free
				}
			}
		}
		return sum
	}
	return func(before, after machine) float64 { return float64(fragments(after) - fragments(before)) }
}
