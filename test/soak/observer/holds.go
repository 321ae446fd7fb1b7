package observer

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// hold is what a pod has been seen to have open, in one boot of its node.
type hold struct {
	node, bootID string
	since        time.Time
	seats        []seat
	// started is true once the kubelet has reported the pod as running.
	started bool
}

func (o *Observer) noteHolds(s Sample, seats map[string][]seat) {
	for pod, taken := range seats {
		if want, known := o.wants[pod]; !known || len(taken) < want.Count {
			continue
		}
		o.ran.Insert(pod)
		onAnothersGPU := o.isStray(pod, s.At) && slices.ContainsFunc(taken, func(at seat) bool { return !o.origins[pod].gpus.Has(at.gpu) })
		if node := taken[0].gpu.node; o.holds[pod] == nil && !o.released.Has(pod) && !onAnothersGPU {
			o.holds[pod] = &hold{node: node, bootID: s.Machines[node].BootID, since: s.At, seats: taken}
		}
	}
	if s.Objects == nil {
		return
	}
	for name, pod := range s.Objects.Pods {
		if h := o.holds[name]; h != nil && pod.Status.Phase == corev1.PodRunning {
			h.started = true
		}
		if o.wants[name].Mode == Monitor && pod.Status.Phase == corev1.PodRunning {
			o.ran.Insert(name)
		}
	}
}

// checkHolds relies on the workload's containers never ending by themselves.
func (o *Observer) checkHolds(s Sample, seats map[string][]seat) {
	for pod, h := range o.holds {
		_, answers := s.Machines[h.node]
		lost := slices.IndexFunc(h.seats, func(held seat) bool { return !slices.Contains(seats[pod], held) })
		switch {
		case o.released.Has(pod):
		case !isLive(s.Objects.Pods[pod]):
			o.released.Insert(pod)
			if o.mayBeEvicted(o.wants[pod], h, s.At) {
				o.evictions++
			} else if !o.preempted.Has(pod) {
				o.breach(Undisturbed, "pod %s was evicted from %v for no reason", pod, h.seats)
			}
		case !answers || lost < 0:
			continue
		case !o.doomedBoots.Has(h.bootID) && !o.damagedSince(h.seats[lost].gpu, h.since) && !o.startWasCancelled(h):
			o.breach(Undisturbed, "pod %s has lost %s", pod, h.seats[lost])
		}
		delete(o.holds, pod)
	}
}
