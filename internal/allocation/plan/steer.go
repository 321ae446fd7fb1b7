package plan

import (
	"cmp"
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// steer looks for a node where the pod's quotas have room for it if it keeps off some GPUs. The scheduler takes the
// first GPU that fits, and knows no quota.
func (r *pass) steer(ctx context.Context, w *want, d *demand, wish *wishes) (_ choice, found bool) {
	pod, l, own := w.pod, r.lines[w.pod.Namespace], r.holds[w.pod.UID]
	if !r.maySteer(w) {
		return choice{}, false
	} else if _, lacks := l.promised.Lacks(l.quotas, r.least(d)); lacks {
		return choice{}, false
	}
	ctx, cancel := withSearchLimit(ctx)
	defer cancel()
	usual, home := r.usualMix(ctx), r.onlyHomeOf(pod)
	var candidates []candidate
	for i, n := range r.now.nodes {
		if !n.canHold || !wish.allows(n) || own != nil && own.node != i {
			continue
		}
		n = r.besideHolds(i, pod)
		if devices, _ := l.avoidDear(n, func(left load) []device { devices, _ := n.estimate(d, left); return devices }); devices != nil {
			drawbacks := flag(hasAllReplicas, n.hardware == home) | flag(disliked, wish.dislikes(n)) | flag(notItsHold, r.exclusionOf(pod, i) == nil)
			candidates = append(candidates, candidate{index: i, node: n, option: &option{cost: n.costOf(d, devices, usual)}, drawbacks: drawbacks})
		}
	}
	priceScarcity(candidates)
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.drawbacks, b.drawbacks), compareCosts(a.cost+a.scarcity, b.cost+b.scarcity))
	})
	for _, c := range candidates {
		if devices, avoided := l.avoidDear(c.node, func(left load) []device { return r.surely(ctx, c.node.hardware, d, left) }); devices != nil {
			return choice{devices: devices, node: c.index, admitted: true, narrowed: true, avoided: avoided}, true
		}
	}
	return choice{}, false
}

// maySteer is false for a claim that a taint would not stop, and for one that it would stop altogether.
func (r *pass) maySteer(w *want) bool {
	if r.lines[w.pod.Namespace] == nil || !r.paused[w.pod.UID].IsZero() {
		return false
	}
	taint := resourceapi.DeviceTaint{Key: names.HeldFor, Value: names.HeldForNobody, Effect: resourceapi.DeviceTaintEffectNoSchedule}
	for _, claim := range w.claims {
		for _, request := range claim.Spec.Devices.Requests {
			if slices.ContainsFunc(ledger.WaysOf(request), func(way resourceapi.DeviceSubRequest) bool {
				return way.AllocationMode == resourceapi.DeviceAllocationModeAll || tolerates(way.Tolerations, taint)
			}) {
				return false
			}
		}
	}
	return true
}

// avoidDear leaves out one GPU of a node after another, until the quotas have room for what fit finds.
func (l *line) avoidDear(n *node, fit func(load) []device) (_ []device, avoided []string) {
	for left := n.clone(); ; {
		devices := fit(left)
		shortage, lacks := l.promised.Lacks(l.quotas, l.costOf(chargesOf(devices)))
		if !lacks {
			slices.Sort(avoided)
			return devices, avoided
		}
		dearest := slices.MaxFunc(devices, func(a, b device) int {
			return compareShort(shortage, l.costOf([]quota.Charge{a.charge}), l.costOf([]quota.Charge{b.charge}))
		})
		gpu := n.offers[dearest.offer].gpu
		left.uses[gpu].blocked, avoided = true, append(avoided, n.gpus[gpu])
	}
}

// compareShort compares two costs by the resources of which there is too little.
func compareShort(shortage quota.Shortage, a, b quota.Amounts) (order int) {
	for resource, requested := range shortage.Requested {
		if requested > 0 {
			order = cmp.Or(order, cmp.Compare(a[resource], b[resource]))
		}
	}
	return order
}

// cheaperParts returns the sets of a node's GPUs to which a pod might be steered, as the indexes of the others: those
// that its namespace is on, and those up to each size.
func (h *hardware) cheaperParts(account *quota.Account) (others [][]int) {
	sizes := make([]int64, len(h.gpus))
	isNew := make([]bool, len(h.gpus))
	for _, o := range h.offers {
		if o.gpu >= 0 {
			sizes[o.gpu] = max(sizes[o.gpu], o.total[memory])
			isNew[o.gpu] = account.Cost([]quota.Charge{{GPU: quota.GPU{Node: h.name, UID: o.parent}}})[quota.GPUs] > 0
		}
	}
	add := func(isOther func(gpu int) bool) {
		var gpus []int
		for gpu := range h.gpus {
			if isOther(gpu) {
				gpus = append(gpus, gpu)
			}
		}
		if len(gpus) > 0 && len(gpus) < len(h.gpus) {
			others = append(others, gpus)
		}
	}
	add(func(gpu int) bool { return isNew[gpu] })
	for _, size := range slices.Compact(slices.Sorted(slices.Values(sizes))) {
		add(func(gpu int) bool { return sizes[gpu] > size })
	}
	return others
}
