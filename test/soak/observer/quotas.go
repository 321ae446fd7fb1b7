package observer

import (
	"cmp"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const conditionRoom = "gpu.resource.intel.com/QuotaAvailable"

// amounts is by resource. Memory is in MiB.
type amounts map[string]int64

func amountsOf(stored v1alpha2.GpuAmounts) amounts {
	all := amounts{}
	if stored.Memory != nil {
		all["memory"] = stored.Memory.Value() >> 20
	}
	for resource, amount := range map[string]*int64{"millicores": stored.Millicores, "vfs": stored.VFs, "gpus": stored.GPUs} {
		if amount != nil {
			all[resource] = *amount
		}
	}
	return all
}

// booking is a claim in one life of a GpuAllocationState.
type booking struct {
	state types.UID
	node  string
	claim string
}

// quotas is what the observer knows of the namespaces that have one.
type quotas struct {
	// hard is by namespace.
	hard map[string]amounts
	// prepared has the last reservation of each claim that is prepared, and booked all that counts now.
	prepared, booked map[booking]v1alpha2.AllocatedClaim
	// waitedAt has when each pod was last seen without a node, and overQuota those that have waited for room.
	waitedAt  map[string]time.Time
	overQuota sets.Set[string]
}

func newQuotas() quotas {
	return quotas{hard: map[string]amounts{}, waitedAt: map[string]time.Time{}, overQuota: sets.New[string]()}
}

// Limit announces a namespace's quota.
func (o *Observer) Limit(namespace string, hard v1alpha2.GpuAmounts) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.hard[namespace] = amountsOf(hard)
}

// WaitedForQuota counts the pods that were seen to.
func (o *Observer) WaitedForQuota() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.overQuota)
}

func waitsForQuota(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionRoom {
			return condition.Status == corev1.ConditionFalse
		}
	}
	return false
}

func (q *quotas) noteWaiting(s Sample) {
	for name, pod := range s.Objects.Pods {
		if pod.Spec.NodeName == "" {
			q.waitedAt[name] = s.At
		}
		if waitsForQuota(pod) {
			q.overQuota.Insert(name)
		}
	}
}

// checkQuotas counts a claim from its reservation until it is neither reserved nor prepared. Only a
// reservation names the namespace, so a claim that is first listed as prepared without one is left out.
func (o *Observer) checkQuotas(byNode map[string]*v1alpha2.GpuAllocationState) {
	prepared, booked := map[booking]v1alpha2.AllocatedClaim{}, map[booking]v1alpha2.AllocatedClaim{}
	for node, state := range byNode {
		for claim, reservation := range state.Spec.AllocatedClaims {
			booked[booking{state.UID, node, claim}] = reservation
		}
		for claim := range state.Spec.PreparedClaims {
			key := booking{state.UID, node, claim}
			if reservation, reserved := booked[key]; reserved {
				prepared[key] = reservation
			} else if earlier, known := o.prepared[key]; known {
				prepared[key] = earlier
			}
		}
	}
	maps.Copy(booked, prepared)
	o.prepared, o.booked = prepared, booked

	for namespace, hard := range o.hard {
		held := o.heldBy(namespace)
		for resource, limit := range hard {
			if held[resource] > limit {
				o.breach(WithinQuota, "namespace %s holds %d %s, and may hold %d", namespace, held[resource], resource, limit)
			}
		}
	}
}

func (q *quotas) heldBy(namespace string) amounts {
	held, gpus := amounts{}, sets.New[gpuID]()
	for key, reservation := range q.booked {
		if reservation.Namespace != namespace {
			continue
		}
		for _, device := range reservation.Gpus {
			held["memory"] += int64(device.Memory)
			held["millicores"] += int64(device.Millicores)
			if device.Mode == v1alpha2.ModeVF {
				held["vfs"]++
			}
			gpus.Insert(gpuID{key.node, cmp.Or(device.ParentUID, device.UID)})
		}
	}
	held["gpus"] = int64(len(gpus))
	return held
}

// checkAdmissions wants a quota to count what is held, and to keep room for nothing else.
func (q *quotas) checkAdmissions(c *complaints, objects []v1alpha2.GpuQuota) {
	for _, quota := range objects {
		if status := quota.Status; len(status.AdmittedPods)+len(status.AdmittedAllocations) > 0 {
			c.add("the quota of %s still admits the pods %v and the allocations %v", quota.Namespace, status.AdmittedPods, status.AdmittedAllocations)
		}
		held := q.heldBy(quota.Namespace)
		for resource, used := range amountsOf(quota.Status.Used) {
			if used != held[resource] {
				c.add("the quota of %s counts %d %s, and %d are held", quota.Namespace, used, resource, held[resource])
			}
		}
	}
}
