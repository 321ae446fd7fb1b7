package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// findGuarantees sums up the fleet if there is any. Every namespace is then a lender or a borrower.
func (r *pass) findGuarantees() {
	for _, l := range r.lines {
		if l.guarantee = quota.GuaranteeOf(l.quotas...); l.guarantee.Exists() {
			r.fleet = &quota.Amounts{}
		}
	}
	if r.fleet == nil {
		return
	}
	for _, n := range r.now.nodes {
		*r.fleet = r.fleet.Plus(1, n.healthyAmounts())
	}
	for _, pod := range r.Waiting {
		r.accountOf(pod.Namespace)
	}
}

func (r *pass) findBorrowers() {
	if r.fleet != nil && len(r.contenders) > 1 {
		r.result.Borrowers = slices.DeleteFunc(sets.List(r.contenders), func(namespace string) bool { return r.lines[namespace] != nil })
	}
}

// accountOf returns nil for a namespace that need not be counted.
func (r *pass) accountOf(namespace string) *quota.Account {
	if r.fleet != nil && r.now.accounts[namespace] == nil {
		r.now.accounts[namespace] = &quota.Account{}
	}
	return r.now.accounts[namespace]
}

func (r *pass) guaranteeOf(namespace string) quota.Guarantee {
	if l := r.lines[namespace]; l != nil {
		return l.guarantee
	}
	return quota.Guarantee{}
}

// healthyAmounts adds up the most that each GPU has in any offer that new pods can get.
func (h *hardware) healthyAmounts() quota.Amounts {
	if h.healthy != nil {
		return *h.healthy
	}
	h.healthy = &quota.Amounts{}
	if !h.isAlive() || h.object.Spec.Unschedulable {
		return *h.healthy
	}
	most, parents := make([]quota.Amounts, len(h.gpus)), sets.New[string]()
	for _, o := range h.offers {
		if o.gpu >= 0 && len(o.taints) == 0 {
			for r, amount := range (quota.Amounts{quota.Memory: o.total[memory], quota.Millicores: o.total[millicores], quota.VFs: max(o.total[vfs], int64(flag(1, o.isVF)))}) {
				most[o.gpu][r] = max(most[o.gpu][r], amount)
			}
			parents.Insert(o.parent)
		}
	}
	for _, gpu := range most {
		*h.healthy = h.healthy.Plus(1, gpu)
	}
	h.healthy[quota.GPUs] = int64(len(parents))
	return *h.healthy
}

// guaranteesFit leaves the condition's times and generation to whoever writes it.
func (r *pass) guaranteesFit() metav1.Condition {
	condition := metav1.Condition{
		Type: v1alpha2.ConditionGuaranteesFit, Status: metav1.ConditionTrue, Reason: v1alpha2.ReasonWithinFleet, Message: "The healthy GPUs can meet the guarantees of all namespaces",
	}
	if r.fleet == nil {
		return condition
	}
	var guarantees []quota.Guarantee
	for _, l := range r.lines {
		guarantees = append(guarantees, l.guarantee)
	}
	// Sums of floats must not depend on the order of a map.
	slices.SortFunc(guarantees, func(a, b quota.Guarantee) int { return slices.Compare(a[:], b[:]) })
	if excess := quota.Overcommitment(guarantees, *r.fleet); excess != "" {
		condition.Status, condition.Reason = metav1.ConditionFalse, v1alpha2.ReasonOvercommitted
		condition.Message = "The guarantees of all namespaces add up to more than the healthy GPUs have: " + excess
	}
	return condition
}

// isCovered reports whether a guarantee protects a victim that has been taken out of its namespace's account. It
// does if the pod's replacement could take the room back, and the two would then evict each other in turn.
func (r *pass) isCovered(v victim, winner *Pod) bool {
	return v.isLent(winner) && r.guaranteeOf(v.Namespace).Covers(r.later.kept[v.Namespace], chargesOf(v.devices))
}

// isLent reports whether a victim can go only if it is borrowed.
func (v victim) isLent(winner *Pod) bool {
	return v.Namespace != winner.Namespace && len(v.devices) > 0 && (v.Reason == v1alpha2.VictimReclaimed || v.Reason == v1alpha2.VictimPreempted)
}

// keepGuarantees reports whether none of some victims is protected, with all of them gone.
func (r *pass) keepGuarantees(victims []victim, winner *Pod) bool {
	if r.fleet == nil {
		return true
	}
	r.later.keep(-1, victims...)
	defer r.later.keep(1, victims...)
	return !slices.ContainsFunc(victims, func(v victim) bool { return r.isCovered(v, winner) })
}

// keep puts victims back into their namespaces' accounts, or with a factor of -1 takes them out.
func (f *future) keep(factor int, victims ...victim) {
	for _, v := range victims {
		switch account := f.kept[v.Namespace]; {
		case account == nil:
		case factor > 0:
			account.Add(chargesOf(v.devices)...)
		default:
			account.Remove(chargesOf(v.devices)...)
		}
	}
}
