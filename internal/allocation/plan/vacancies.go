package plan

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// vacantFor is how long GPUs stay held for a replacement that has not been made yet, as a StatefulSet's.
const vacantFor = 10 * time.Second

// followVacancies takes the next step of each hold that kubectl gpu compact has written to free GPUs.
func (r *pass) followVacancies(ctx context.Context) {
	for _, held := range r.vacancies {
		if len(held.toEvict()) > 0 && r.mayVacate(ctx, held) {
			r.evictFor(held)
		} else if len(held.toEvict()) > 0 || len(held.victims) == 0 && !r.awaitsReplacement(held) {
			r.result.Holds = append(r.result.Holds, HoldChange{Node: r.now.nodes[held.node].name, Pod: held.key})
		}
	}
}

// mayVacate takes nobody's word that the pods can be moved.
func (r *pass) mayVacate(ctx context.Context, held *hold) bool {
	r.foresee(ctx)
	n, e := r.now.nodes[held.node], &eviction{node: held.node}
	for _, listed := range held.toEvict() {
		if listed.Reason != v1alpha2.VictimMoved || listed.movable == nil || listed.Node != n.name {
			return false
		}
		v, _ := n.victimOf(listed.Pod)
		e.victims = append(e.victims, v)
	}
	if held.isUnderWay() {
		return !held.overBudget && r.rehouse(ctx, e, nil, held.GPUs) != nil
	}
	return !held.overBudget && r.vacate(ctx, e, held.GPUs) != nil
}

// vacate returns nil unless moving some pods frees their GPUs and takes no idle one, or frees their node and
// takes no more GPUs than they had, on nodes that are in use.
func (r *pass) vacate(ctx context.Context, e *eviction, gpus []string) *trial {
	t, n := r.rehouse(ctx, e, nil, gpus), r.now.nodes[e.node]
	// Where the scheduler chooses, nothing keeps a replacement off idle GPUs.
	if t == nil || t.opensNode || slices.ContainsFunc(t.moves, func(m move) bool { return m.wish.prefers }) {
		return nil
	}
	after, freed := t.now.nodes[e.node], 0
	for _, gpu := range n.indexesOf(gpus) {
		if after.uses[gpu].allocations > 0 {
			return nil
		}
		freed += flag(1, n.uses[gpu].allocations > 0)
	}
	if t.openedGPUs > freed-flag(1, !after.isIdle()) {
		return nil
	}
	return t
}

// awaitsReplacement is true while one could still come back to the GPUs. One that has found no other place may.
func (r *pass) awaitsReplacement(held *hold) bool {
	return slices.ContainsFunc(held.Victims, func(v v1alpha2.Victim) bool {
		d := r.departures[v.UID]
		if d == nil {
			return false
		} else if r.Now.Before(d.gone.Add(vacantFor)) && (d.replacement == "" || r.isUnplanned(d.replacement)) {
			r.againAt(d.gone.Add(vacantFor))
			return true
		}
		return r.plans[d.replacement] != nil
	})
}

func (r *pass) isUnplanned(uid types.UID) bool {
	return slices.ContainsFunc(r.Waiting, func(pod *Pod) bool { return pod.UID == uid && pod.IsGated() })
}
