package plan

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const conditionRoom = quota.ConditionRoom

// line is a namespace's quotas, whose room goes to its pods in turn.
type line struct {
	quotas    []*v1alpha2.GpuQuota
	guarantee quota.Guarantee
	// allocated has its claims, used also the plans, and promised also the pods that wait for their turn.
	allocated, used, promised *quota.Account
	// ahead has what is promised to pods that wait, and for which no room is being made.
	ahead []quota.Charge
	// committed has what is reserved or may be at any moment. It never passes a limit.
	committed *quota.Account
	// admitted has the IDs of the allocations that may be reserved, and unchecked those that may not yet.
	admitted  []string
	unchecked []allocation
	// early has the pods that are admitted while their room is still being made.
	early []types.UID
}

type allocation struct {
	node string
	*holding
}

// openLines counts what each namespace with a quota holds.
func (r *pass) openLines() {
	r.lines, r.now.accounts = map[string]*line{}, map[string]*quota.Account{}
	for _, object := range slices.SortedFunc(slices.Values(r.Quotas), func(a, b *v1alpha2.GpuQuota) int { return cmp.Compare(a.Name, b.Name) }) {
		if r.lines[object.Namespace] == nil {
			r.lines[object.Namespace], r.now.accounts[object.Namespace] = &line{allocated: &quota.Account{}, committed: &quota.Account{}}, &quota.Account{}
		}
		r.lines[object.Namespace].quotas = append(r.lines[object.Namespace].quotas, object)
	}
	if len(r.lines) == 0 {
		return
	}
	r.findGuarantees()
	for _, n := range r.now.nodes {
		for i := range n.holdings {
			held := &n.holdings[i]
			if account := r.accountOf(held.namespace); account != nil {
				account.Add(chargesOf(held.devices)...)
			}
			if l := r.lines[held.namespace]; l != nil {
				l.count(n.name, held)
			}
		}
	}
	for namespace, l := range r.lines {
		l.admitAllocations()
		l.used, l.promised = r.now.accounts[namespace], r.now.accounts[namespace].Clone()
	}
}

func (l *line) count(node string, held *holding) {
	if held.stage == planned {
		return
	}
	charges := chargesOf(held.devices)
	l.allocated.Add(charges...)
	switch {
	case held.stage != allocated:
		l.committed.Add(charges...)
	case quota.CheckAdmitted(l.quotas, node, held.claim) == nil:
		l.committed.Add(charges...)
		l.admitted = append(l.admitted, quota.AllocationID(node, held.claim))
	case slices.ContainsFunc(held.devices, func(d device) bool { return d.unknown }):
		// It may be running, on a node that has lost its records.
		l.committed.Add(charges...)
	default:
		l.unchecked = append(l.unchecked, allocation{node, held})
	}
}

// admitAllocations takes all claims of a pod or none, so that two pods cannot each get a part.
func (l *line) admitAllocations() {
	slices.SortFunc(l.unchecked, func(a, b allocation) int {
		return cmp.Or(a.claim.CreationTimestamp.Compare(b.claim.CreationTimestamp.Time), cmp.Compare(a.claim.UID, b.claim.UID))
	})
	var order []types.UID
	byPod := map[types.UID][]allocation{}
	for _, a := range l.unchecked {
		pod := append(slices.Clip(a.pods), a.claim.UID)[0]
		if byPod[pod] == nil {
			order = append(order, pod)
		}
		byPod[pod] = append(byPod[pod], a)
	}
	for _, pod := range order {
		var charges []quota.Charge
		var ids []string
		for _, a := range byPod[pod] {
			charges, ids = append(charges, chargesOf(a.devices)...), append(ids, quota.AllocationID(a.node, a.claim))
		}
		if l.committed.Fits(l.quotas, charges) {
			l.committed.Add(charges...)
			l.admitted = append(l.admitted, ids...)
		}
	}
}

// costOf lets no GPU be joined for free while a pod ahead waits for one. It may be only promised, or the one that has to drain.
func (l *line) costOf(charges []quota.Charge) quota.Amounts {
	cost, promised := l.promised.Cost(charges), l.promised.Total()[quota.GPUs]
	if len(charges) > 0 && cost[quota.GPUs] == 0 && promised > l.used.Total()[quota.GPUs] {
		if _, lacks := new(quota.Account).Lacks(l.quotas, quota.Amounts{quota.GPUs: promised}); lacks {
			cost[quota.GPUs] = 1
		}
	}
	return cost
}

// hasRoom takes an account of the future. As in costOf, no GPU is joined for free while a pod ahead waits for one.
func (l *line) hasRoom(account *quota.Account, charges []quota.Charge) bool {
	if len(l.ahead) > 0 {
		if _, lacks := new(quota.Account).Lacks(l.quotas, quota.Amounts{quota.GPUs: account.Total()[quota.GPUs]}); lacks {
			return false
		}
	}
	return account.Fits(l.quotas, charges)
}

// drawbacksOf works on a nil line too.
func (l *line) drawbacksOf(devices []device) int {
	if l == nil {
		return 0
	}
	charges := chargesOf(devices)
	if _, lacks := l.promised.Lacks(l.quotas, l.costOf(charges)); !lacks {
		return 0
	}
	return overQuota | flag(neverInQuota, !new(quota.Account).Fits(l.quotas, charges))
}

// shortageFor says which quota keeps a pod waiting, if any does.
func (r *pass) shortageFor(d *demand, pod *Pod, c choice) string {
	l := r.lines[pod.Namespace]
	if l == nil {
		return ""
	}
	cost := l.costOf(chargesOf(c.devices))
	if c.devices == nil {
		cost = r.least(d)
	}
	if shortage, lacks := l.promised.Lacks(l.quotas, cost); lacks {
		return shortage.String()
	}
	return ""
}

// keepPlace promises room to a pod that could run now, so that smaller ones behind it cannot starve it.
// Nobody evicts for that room either.
func (r *pass) keepPlace(pod *Pod, c choice, roomIsComing bool) {
	l, charges := r.lines[pod.Namespace], chargesOf(c.devices)
	if l == nil || r.holds[pod.UID] != nil || !new(quota.Account).Fits(l.quotas, charges) {
		return
	}
	l.promised.Add(charges...)
	if roomIsComing {
		return
	}
	l.ahead = append(l.ahead, charges...)
	if r.later != nil {
		r.later.accounts[pod.Namespace].Add(charges...)
	}
}

// promise keeps room for a pod whose devices are about to be free. It also admits the pod if the quota has room for
// whatever it might get: the scheduler sees the devices as soon as the planner, and a refusal would cost a back-off
// of up to 10 seconds.
func (r *pass) promise(ctx context.Context, w *want, devices []device) {
	l := r.lines[w.pod.Namespace]
	if l == nil {
		return
	}
	if _, lacks := l.promised.Lacks(l.quotas, r.costsOf(r.demandOf(ctx, w.shape, w.key)).most); !lacks {
		l.early = append(l.early, w.pod.UID)
	}
	l.promised.Add(chargesOf(devices)...)
}

func (r *pass) closeLines() {
	pods := map[string][]types.UID{}
	for uid, planned := range r.plans {
		if r.lines[planned.pod.Namespace] != nil {
			pods[planned.pod.Namespace] = append(pods[planned.pod.Namespace], uid)
		}
	}
	r.result.Quotas = map[string]v1alpha2.GpuQuotaStatus{}
	fit := r.guaranteesFit()
	for namespace, l := range r.lines {
		pods[namespace] = slices.Sorted(slices.Values(append(pods[namespace], l.early...)))
		slices.Sort(l.admitted)
		used := r.now.accounts[namespace].Total()
		status := v1alpha2.GpuQuotaStatus{Used: used.Stored(), Allocated: l.allocated.Total().Stored(), AdmittedPods: pods[namespace], AdmittedAllocations: l.admitted}
		if r.fleet != nil {
			status.Borrowed = l.guarantee.Borrowed(used).Stored()
		}
		if l.guarantee.Exists() {
			status.Conditions = []metav1.Condition{fit}
		}
		r.result.Quotas[namespace] = status
	}
}
