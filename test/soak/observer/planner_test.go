package observer

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// These act the planner's part in a world.

func (w *world) lookAtState() {
	w.ObserveStates(map[string]*v1alpha2.GpuAllocationState{node: w.records.State}, w.now)
}

// reserve gives a VF to a namespace that may have two.
func (w *world) reserve(claim, gpu string) {
	w.Limit("team", v1alpha2.GpuAmounts{VFs: new(int64(2)), GPUs: new(int64(2))})
	w.records.State.Spec.AllocatedClaims[claim] = v1alpha2.AllocatedClaim{Namespace: "team", Gpus: v1alpha2.AllocatedGpus{{Mode: v1alpha2.ModeVF, ParentUID: gpu}}}
	w.lookAtState()
}

func (w *world) quota() *v1alpha2.GpuQuotaStatus {
	w.planner.Quotas = make([]v1alpha2.GpuQuota, 1)
	return &w.planner.Quotas[0].Status
}

// filler adds a pod that has no devices yet.
func (w *world) filler(name string) string {
	w.Expect(name, Want{})
	w.objects.Pods[name] = &corev1.Pod{Spec: corev1.PodSpec{ResourceClaims: make([]corev1.PodResourceClaim, 1)}}
	return name
}

func (w *world) gate() *corev1.Pod {
	pod := w.objects.Pods[w.filler("gated")]
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "gpu.intel.com/planner"}}
	return pod
}

func (w *world) hold(winner string, victims ...string) {
	w.Expect("urgent", Want{Priority: 1})
	held := v1alpha2.GpuHold{Name: winner}
	for _, victim := range victims {
		held.Victims = append(held.Victims, v1alpha2.Victim{PodReference: v1alpha2.PodReference{Name: victim}})
	}
	w.records.State.Spec.Holds = map[string]v1alpha2.GpuHold{winner: held}
	w.lookAtState()
}

func (w *world) release() {
	w.records.State.Spec.Holds = nil
	w.lookAtState()
}

func (w *world) preempt(victim string) {
	w.hold("urgent", victim)
	delete(w.objects.Pods, victim)
	w.look()
	w.release()
}

func (w *world) preemptTwice(between func()) {
	w.preempt(w.filler("first"))
	between()
	w.preempt(w.filler("second"))
}
