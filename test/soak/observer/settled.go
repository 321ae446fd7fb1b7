package observer

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Records is what the driver keeps about one node.
type Records struct {
	State *v1alpha2.GpuAllocationState
	// Checkpoint and CDI hold claim UIDs.
	Checkpoint, CDI sets.Set[string]
	Offers          []resourceapi.Device
	// OffersAtStart holds the names of the offers before the first fault.
	OffersAtStart sets.Set[string]
}

// PlannerRecords is what the planner has written in the workload's namespaces.
type PlannerRecords struct {
	Quotas []v1alpha2.GpuQuota
	// Preempted holds the pods that have such an Event.
	Preempted sets.Set[string]
}

// complaints collects the ways in which a cluster has not converged.
type complaints []string

func (c *complaints) add(format string, args ...any) { *c = append(*c, fmt.Sprintf(format, args...)) }

func (c *complaints) compare(what string, want, got sets.Set[string]) {
	if !want.Equal(got) {
		c.add("%s lacks %v and has %v too many", what, sets.List(want.Difference(got)), sets.List(got.Difference(want)))
	}
}

// Unsettled returns what keeps the fourth invariant from holding now. The sample must have its
// objects, and records is by node.
func (o *Observer) Unsettled(s Sample, records map[string]Records, planner PlannerRecords) []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	var c complaints
	o.checkPods(&c, s)
	o.checkEvents(&c, planner.Preempted)
	o.checkAdmissions(&c, planner.Quotas)
	for node, kept := range records {
		c.checkRecords(node, kept, s.Objects)
		if machine, answers := s.Machines[node]; answers {
			c.checkHardware(node, machine, s.Objects)
		} else {
			c.add("%s is down", node)
		}
	}
	slices.Sort(c)
	return c
}

// checkPods wants each pod that has a node to use exactly what is allocated to it, and no other tenant.
func (o *Observer) checkPods(c *complaints, s Sample) {
	seats := seatsIn(s.Machines)
	for name := range seats {
		if s.Objects.Pods[name] == nil {
			c.add("pod %s is gone, and still has a device open", name)
		}
	}
	for name, pod := range s.Objects.Pods {
		var has, should []string
		for _, taken := range seats[name] {
			has = append(has, taken.gpu.String())
		}
		for _, gpu := range gpusOf(s.Objects.Claims[claimName(pod)]) {
			should = append(should, gpu.String())
		}
		slices.Sort(has)
		slices.Sort(should)
		switch {
		case !isLive(pod):
			c.add("pod %s is still terminating", name)
		case len(pod.Spec.SchedulingGates) > 0 && !waitsForQuota(pod):
			c.add("pod %s is still gated", name)
		case pod.Spec.NodeName == "":
		case pod.Status.Phase != corev1.PodRunning:
			c.add("pod %s is %s", name, pod.Status.Phase)
		case !slices.Equal(has, should):
			c.add("pod %s uses %v, and is allocated %v", name, has, should)
		}
	}
}

func (c *complaints) checkRecords(node string, kept Records, objects *Objects) {
	allocated, inUse := sets.New[string](), sets.New[string]()
	for _, claim := range objects.Claims {
		if all := results(claim); len(all) > 0 && all[0].Pool == node {
			allocated.Insert(string(claim.UID))
		}
	}
	for _, pod := range objects.Pods {
		if claim := objects.Claims[claimName(pod)]; claim != nil && pod.Spec.NodeName == node {
			inUse.Insert(string(claim.UID))
		}
	}
	spec := kept.State.Spec
	c.compare("allocatedClaims of "+node, allocated, sets.KeySet(spec.AllocatedClaims))
	c.compare("preparedClaims of "+node, inUse, sets.KeySet(spec.PreparedClaims))
	c.compare("the checkpoint of "+node, inUse, kept.Checkpoint)
	c.compare("the CDI directory of "+node, inUse, kept.CDI)
	if kept.State.Status != "Ready" || len(spec.TaintedDevices)+len(spec.FailedClaims) > 0 {
		c.add("%s is %s, with the taints %v and the failed claims %v", node, kept.State.Status, spec.TaintedDevices, spec.FailedClaims)
	}
	for _, held := range spec.Holds {
		c.add("%s still has a hold for pod %s", node, held.Name)
	}

	offers := sets.New[string]()
	for _, offer := range kept.Offers {
		offers.Insert(offer.Name)
		if len(offer.Taints) > 0 {
			c.add("offer %s of %s has the taint %s", offer.Name, node, offer.Taints[0].Key)
		}
	}
	c.compare("the pool of "+node, kept.OffersAtStart, offers)
}

// checkHardware wants a GPU without claims to be as it booted, and no tenant's data in an idle VF.
func (c *complaints) checkHardware(node string, machine sim.Status, objects *Objects) {
	claimed := sets.New[gpuID]()
	for _, claim := range objects.Claims {
		claimed.Insert(gpusOf(claim)...)
	}
	for _, leftover := range machine.Leftovers {
		if address, _, _ := strings.Cut(leftover, " "); !claimed.Has(gpuID{node, address}) {
			c.add("on %s, %s", node, leftover)
		}
	}
	for _, gpu := range machine.GPUs {
		if gpu.Driver == "" {
			c.add("%s has no driver", gpuID{node, gpu.Address})
		}
		for _, vf := range gpu.VFs {
			if vf.Dirty && len(vf.Tenants) == 0 {
				c.add("VF %d of %s is idle and dirty", vf.Index, gpuID{node, gpu.Address})
			}
		}
	}
}
