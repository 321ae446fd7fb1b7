//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const packingSeed = 1

// packing is what became of a workload.
type packing struct {
	// These are percentages of the GPUs.
	allocated, idleAtHalf float64
	// large counts the jobs of 4 or 8 GPUs that came while under 90% was asked for, and largeStarted those that got a node.
	large, largeStarted float64
}

// pack hands over one job after the other. None ends. place returns the index of its node, or -1.
func (w workload) pack(place func(free []machine, j job) int) (result packing) {
	machines, asked := slices.Clone(w.machines), 0
	percent := func(millicores int) float64 { return 100 * float64(millicores) / float64(w.capacity) }
	for _, j := range w.jobs {
		asked += j.size()
		isLarge := j.gpus >= 4 && percent(asked) < 90
		if isLarge {
			result.large++
		}
		if i := place(machines, j); i >= 0 {
			machines[i], _ = machines[i].with(j)
			if result.allocated += percent(j.size()); isLarge {
				result.largeStarted++
			}
		}
		if percent(asked) <= 50 {
			result.idleAtHalf = percent(idleMillicores(machines))
		}
	}
	return result
}

func idleMillicores(machines []machine) (idle int) {
	for _, m := range machines {
		if m.isIdle() {
			idle += m.free()
		}
	}
	return idle
}

func (j job) parameters() v1alpha2.GpuClaimParametersSpec {
	if j.millicores == wholeGPU {
		return v1alpha2.GpuClaimParametersSpec{Count: uint64(j.gpus)}
	}
	return v1alpha2.GpuClaimParametersSpec{Millicores: uint64(j.millicores)}
}

// packer makes a pod of each job, on a real scheduler.
type packer struct {
	plane
	workload
	pods    map[job]*corev1.Pod
	indexOf map[string]int
}

func startPacker(b *testing.B, w workload) packer {
	p := packer{startPlane(b), w, map[job]*corev1.Pod{}, map[string]int{"": -1}}
	for i, m := range w.machines {
		p.indexOf[nodeName(i)] = i
		p.must(p.addFake(nodeName(i), newFakeNode(b, fmt.Sprint("flex-170:", len(m.gpus)), m.cpus)))
	}
	node := newNode(b, "flex-170")
	for _, j := range w.jobs {
		if p.pods[j] == nil {
			p.pods[j] = p.podFor(compiled(b, node, j.parameters()), j.cpus)
		}
	}
	p.startScheduling()
	return p
}

// run has a policy, unless that is nil, tie each pod to a node.
func (p packer) run(steer policy) packing {
	changes := p.watchPods()
	defer p.erase("pods", "resourceclaims")
	defer changes.Stop()
	return p.pack(func(free []machine, j job) int {
		pod := p.pods[j].DeepCopy()
		if steer != nil {
			i := steer.choose(free, j)
			if i < 0 {
				return i
			}
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: onlyNode(nodeName(i))}}
		}
		// The scheduler's word alone is not enough: it may have tried before it saw the pod's claim.
		fits := slices.ContainsFunc(free, func(m machine) bool { _, fits := m.with(j); return fits })
		placed := p.awaitPods(changes, p.createPods(pod, 1), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" || !fits && isUnschedulable(pod) })
		return p.indexOf[placed.Spec.NodeName]
	})
}

func BenchmarkPacking(b *testing.B) {
	p := startPacker(b, newWorkload(packingSeed))
	spread, best, paper := p.run(nil), p.run(bestFit(p.workload)), p.run(fragmentationDescent(p.workload))
	p.startController()
	for _, pod := range p.pods {
		p.awaitGate(pod)
	}
	ours := p.run(nil)

	report("GPUs allocated at 130% demand, against no planner", "%", ours.allocated, spread.allocated, atLeast(1))
	report("  against best fit", "%", ours.allocated, best.allocated, atLeast(1))
	report("  against the ATC '23 policy", "%", ours.allocated, paper.allocated, atLeast(1))
	report("Pods of 4 or 8 GPUs that start under 90% demand, against all", "", ours.largeStarted, ours.large, atLeast(1))
	report("  against no planner", "", ours.largeStarted, spread.largeStarted, target{})
	report("GPUs on idle nodes at half load, against best fit", "%", ours.idleAtHalf, best.idleAtHalf, atLeast(1))
	report("  against no planner", "%", ours.idleAtHalf, spread.idleAtHalf, target{})
}
