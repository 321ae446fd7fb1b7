package plantest

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Settle plans and schedules until nothing more happens. Victims take their time to end.
func (c *Cluster) Settle() {
	for quiet, rounds := 0, 0; quiet < 2; rounds++ {
		if rounds > 100 {
			c.t.Fatal("the cluster does not come to rest")
		}
		c.Plan()
		acted := c.changed.Len() > 0
		c.Schedule()
		if quiet++; acted || c.changed.Len() > 0 {
			quiet = 0
		}
	}
}

// Plan has the planner look once, and does what it says.
func (c *Cluster) Plan() plan.Result {
	result := c.Planner.Plan(c.t.Context(), c.Observe())
	c.apply(result)
	return result
}

// Observe tells the planner what has changed, and returns the rest.
func (c *Cluster) Observe() plan.Snapshot {
	c.Planner.SetClasses(slices.Collect(maps.Values(c.Classes)))
	for _, name := range sets.List(c.changed.Delete("")) {
		n, claims := c.Nodes[name], c.ClaimsOn(name)
		c.reserve(n, claims)
		c.Planner.SetNode(name, plan.NodeObjects{Node: n.Node, State: n.State.DeepCopy(), Pool: n.pool(), Claims: claims, Pods: c.podsOn(name)})
	}
	c.changed.Clear()
	return plan.Snapshot{
		Now: c.Now, Waiting: c.podsOn(""), Quotas: c.Quotas, Budgets: c.Budgets, Compacts: c.Compacts,
		Pod:    func(_, name string) *plan.Pod { return c.digests[name] },
		Claim:  func(_, name string) *resourceapi.ResourceClaim { return c.Claims[name] },
		Volume: func(string, string) (*corev1.NodeSelector, bool) { return nil, false },
	}
}

func (c *Cluster) podsOn(node string) (pods []*plan.Pod) {
	for _, pod := range c.digests {
		if pod.Node == node {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *plan.Pod) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	return pods
}

func (c *Cluster) quotasOf(namespace string) []*v1alpha2.GpuQuota {
	return slices.DeleteFunc(slices.Clone(c.Quotas), func(q *v1alpha2.GpuQuota) bool { return q.Namespace != namespace })
}

func (c *Cluster) reserve(n *Node, claims []*resourceapi.ResourceClaim) {
	var here []ledger.Claim
	for _, claim := range claims {
		one := ledger.ClaimOn(n.Name, claim)
		one.Barred = quota.CheckAdmitted(c.quotasOf(claim.Namespace), n.Name, claim)
		here = append(here, one)
	}
	if n.Silent {
		n.State.Spec.PreparedClaims = map[string]v1alpha2.PreparedClaim{}
		for uid, reservation := range n.State.Spec.AllocatedClaims {
			n.State.Spec.PreparedClaims[uid] = v1alpha2.PreparedClaim(reservation.Gpus)
		}
	}
	n.State.Spec.AllocatedClaims = ledger.Decide(n.State, here).Reservations
}

// Wake has a silent plugin catch up.
func (c *Cluster) Wake(n *Node) {
	n.Silent, n.State.Spec.PreparedClaims = false, nil
	c.changed.Insert(n.Name)
}

func (c *Cluster) apply(result plan.Result) {
	for _, object := range c.Quotas {
		object.Status = result.Quotas[object.Namespace]
		for _, id := range object.Status.AdmittedAllocations {
			c.changed.Insert(quota.NodeOf(id))
		}
	}
	needless := quota.Needless(c.Quotas)
	c.Quotas = slices.DeleteFunc(c.Quotas, func(object *v1alpha2.GpuQuota) bool { return slices.Contains(needless, object) })
	for _, namespace := range result.Borrowers {
		c.Quotas = append(c.Quotas, quota.ForBorrower(namespace))
	}
	for _, change := range result.Holds {
		if delete(c.Nodes[change.Node].State.Spec.Holds, string(change.Pod)); change.Hold != nil {
			c.Nodes[change.Node].State.Spec.Holds[string(change.Pod)] = *change.Hold
		}
		c.changed.Insert(change.Node)
	}
	for _, eviction := range result.Evictions {
		for _, victim := range eviction.Victims {
			c.Evicted, c.Reasons[victim.Name] = append(c.Evicted, victim.Name), victim.Reason
			c.Update(victim.Name, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(c.Now)) })
		}
	}
	for _, decision := range result.Pods {
		if decision.Pod.IsGated() && !decision.KeepGate {
			c.Update(decision.Pod.Name, func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil })
		}
		if decision.ReplacesIdle && decision.Pod.Condition(plan.ConditionReplacesIdle).Status == "" {
			c.Update(decision.Pod.Name, func(pod *corev1.Pod) {
				pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: plan.ConditionReplacesIdle, Status: corev1.ConditionTrue})
			})
		}
		if decision.Node != "" || decision.Withdraw {
			c.nominate(decision.Pod.Name, decision.Node)
		}
	}
}

// nominate is no change that the scheduler would try again for.
func (c *Cluster) nominate(name, node string) {
	pod := c.Pods[name].DeepCopy()
	pod.Status.NominatedNodeName = node
	c.Pods[name], c.digests[name] = pod, plan.NewPod(pod)
}

// Schedule tries each pod that has no gate, on its nominated node and then on the others by name. It knows only
// node selectors, CPU and devices.
func (c *Cluster) Schedule() {
	for _, waiting := range c.podsOn("") {
		pod := c.Pods[waiting.Name]
		if len(pod.Spec.SchedulingGates) > 0 {
			continue
		}
		reason := corev1.PodReasonUnschedulable
		for _, node := range append([]string{pod.Status.NominatedNodeName}, slices.Sorted(maps.Keys(c.Nodes))...) {
			claims, fits := c.allocate(pod, c.Nodes[node])
			if !fits {
				continue
			}
			if reason = ""; slices.ContainsFunc(c.quotasOf(pod.Namespace), func(q *v1alpha2.GpuQuota) bool { return !slices.Contains(q.Status.AdmittedPods, pod.UID) }) {
				reason = corev1.PodReasonSchedulerError
				break
			}
			for _, claim := range claims {
				c.Claims[claim.Name] = claim
			}
			c.Update(pod.Name, func(pod *corev1.Pod) { pod.Spec.NodeName = node })
			break
		}
		c.nominate(pod.Name, "")
		if reason != "" && waiting.Condition(corev1.PodScheduled).Reason != reason {
			c.Update(pod.Name, func(pod *corev1.Pod) {
				others := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
				pod.Status = corev1.PodStatus{Conditions: append(others, corev1.PodCondition{Type: corev1.PodScheduled, Reason: reason})}
			})
		}
	}
}

func (c *Cluster) claimsOf(pod *corev1.Pod) (claims []*resourceapi.ResourceClaim) {
	for _, asked := range pod.Spec.ResourceClaims {
		claims = append(claims, c.Claims[*asked.ResourceClaimName])
	}
	extended := plan.ExtendedClaim(pod, func(resource string) string { return map[string]string{names.ResourceI915: names.ClassWhole}[resource] })
	if extended == nil {
		return claims
	}
	extended.Name, extended.UID, extended.Annotations = pod.Name+"-extended", pod.UID+"-extended", map[string]string{resourceapi.ExtendedResourceClaimAnnotation: "true"}
	extended.OwnerReferences = []metav1.OwnerReference{{UID: pod.UID, Controller: new(true)}}
	return append(claims, cmp.Or(c.Claims[extended.Name], extended))
}

func (c *Cluster) allocate(pod *corev1.Pod, n *Node) (claims []*resourceapi.ResourceClaim, fits bool) {
	if n == nil {
		return nil, false
	}
	free := n.Status.Allocatable.Cpu().MilliValue() - pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
	for _, other := range c.Pods {
		if other.Spec.NodeName == n.Name {
			free -= other.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(n.Node); !matches || free < 0 {
		return nil, false
	}
	var results []ledger.Result
	for _, claim := range c.ClaimsOn(n.Name) {
		results = append(results, ledger.Results(claim)...)
	}
	for _, claim := range c.claimsOf(pod) {
		claim = claim.DeepCopy()
		if claim.Status.Allocation == nil {
			claim.Status.Allocation = c.Place(c.t.Context(), c.t, n.published(), offertest.NewHeld(results...), claim)
			results = append(results, ptr.Deref(claim.Status.Allocation, resourceapi.AllocationResult{}).Devices.Results...)
		}
		if !slices.Contains(ledger.NodesOf(claim), n.Name) {
			return nil, false
		}
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourceapi.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID})
		claims = append(claims, claim)
	}
	return claims, true
}
