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
	if !slices.ContainsFunc(r.Quotas, func(object *v1alpha2.GpuQuota) bool { return quota.GuaranteeOf(object).Exists() }) {
		return
	}
	r.fleet = &quota.Amounts{}
	lost := map[string][]quota.Charge{}
	for _, n := range r.now.nodes {
		*r.fleet = r.fleet.Plus(1, n.healthyAmounts())
		for _, held := range r.lostOn(n) {
			lost[held.namespace] = append(lost[held.namespace], chargesOf(held.devices)...)
		}
	}
	for namespace, l := range r.lines {
		l.guarantee = quota.GuaranteeOf(l.quotas...).Bounded(r.smallest, r.largest).Raised(new(quota.Account).Cost(lost[namespace]))
	}
	for _, pod := range r.Waiting {
		r.accountOf(pod.Namespace)
	}
}

// lostOn returns what is still charged on a dead node for pods that should have ended. That uses up no guarantee.
func (r *pass) lostOn(n *node) []holding {
	if n.isAlive() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.holdings), func(held holding) bool {
		return slices.ContainsFunc(n.pods, func(pod *Pod) bool {
			return slices.Contains(held.pods, pod.UID) && (pod.DeletionTimestamp == nil || r.isEnding(pod))
		})
	})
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

// isWithinGuarantee reports whether a namespace's guarantee covers some more devices, in the future.
func (r *pass) isWithinGuarantee(namespace string, devices []device) bool {
	l := r.lines[namespace]
	return l != nil && l.guarantee.Covers(r.later.accounts[namespace], chargesOf(devices))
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
		guarantees = append(guarantees, quota.GuaranteeOf(l.quotas...))
	}
	// Sums of floats must not depend on the order of a map.
	slices.SortFunc(guarantees, func(a, b quota.Guarantee) int { return slices.Compare(a[:], b[:]) })
	if excess := quota.Overcommitment(guarantees, *r.fleet); excess != "" {
		condition.Status, condition.Reason = metav1.ConditionFalse, v1alpha2.ReasonOvercommitted
		condition.Message = "The guarantees of all namespaces add up to more than the healthy GPUs have: " + excess
	}
	return condition
}
