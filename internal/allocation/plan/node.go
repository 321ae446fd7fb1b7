package plan

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// NodeObjects is what the cluster has of one node. Any part can be missing.
type NodeObjects struct {
	Node       *corev1.Node
	State      *v1alpha2.GpuAllocationState
	Pool       Pool
	TaintRules []*resourceapi.DeviceTaintRule
	// Claims are those that are allocated there, and Pods those that are bound.
	Claims []*resourceapi.ResourceClaim
	Pods   []*Pod
}

// stage is how far a holding has come.
type stage int

const (
	planned stage = iota
	allocated
	reserved
	// lingering devices are free to the scheduler, but the node has yet to unprepare them.
	lingering
)

// holding is the devices of one claim.
type holding struct {
	stage     stage
	namespace string
	// key tells the claim that a plan has foreseen.
	key     types.UID
	pods    []types.UID
	devices []device
	// claim is nil unless it is allocated.
	claim *resourceapi.ResourceClaim
}

// isOnlyFor reports whether the pod's end frees the devices.
func (h *holding) isOnlyFor(pod *Pod) bool { return len(h.pods) == 1 && h.pods[0] == pod.UID }

// keyOf goes by the pod for an extended resource, whose claim does not exist until the scheduler allocates it.
func keyOf(claim *resourceapi.ResourceClaim) types.UID {
	if owner := metav1.GetControllerOfNoCopy(claim); owner != nil && metav1.HasAnnotation(claim.ObjectMeta, resourceapi.ExtendedResourceClaimAnnotation) {
		return owner.UID
	}
	return claim.UID
}

// use is what is taken of a GPU. It is in one mode at a time, so one offer at most has allocations.
type use struct {
	allocations, offer int
	taken              amounts
	// blocked is true if the GPU is held for another pod.
	blocked bool
}

// load is what is taken of a node.
type load struct {
	// uses is by GPU.
	uses []use
	free resources
}

func (l load) clone() load { return load{slices.Clone(l.uses), l.free} }

func (l load) isIdle() bool {
	return !slices.ContainsFunc(l.uses, func(u use) bool { return u.allocations > 0 })
}

// opens counts the idle GPUs that some devices would be on.
func (n *node) opens(devices []device) (count int) {
	for gpu, u := range n.uses {
		if u.allocations == 0 && slices.ContainsFunc(devices, func(d device) bool { return n.offers[d.offer].gpu == gpu }) {
			count++
		}
	}
	return count
}

// blocking returns the load with some more GPUs blocked.
func (l load) blocking(gpus []int) load {
	l = l.clone()
	for _, gpu := range gpus {
		l.uses[gpu].blocked = true
	}
	return l
}

// take adds some devices, or with a factor of -1 gives them back.
func (l load) take(h *hardware, factor int, devices ...device) {
	for _, d := range devices {
		if d.offer >= 0 {
			u := &l.uses[h.offers[d.offer].gpu]
			u.allocations, u.offer, u.taken = u.allocations+factor, d.offer, u.taken.plus(int64(factor), d.taken)
		}
	}
}

// node never changes, so that what has been worked out for it stays true. A plan makes a new one.
type node struct {
	*hardware
	load
	pods     []*Pod
	holdings []holding
	// lowest is the lowest priority of its pods that have a device.
	lowest int32
	// These spare a look at every node from following its pointers.
	hasHolds, isSpare bool
	// repellers are the pods with required anti-affinity.
	repellers []*Pod

	options map[*demand]*option
}

func newNode(h *hardware, pods []*Pod, holdings []holding) *node {
	n := &node{hardware: h, load: load{make([]use, len(h.gpus)), resourcesOf(h.object.Status.Allocatable)}, pods: pods, holdings: holdings, lowest: math.MaxInt32}
	holders := sets.New[types.UID]()
	for _, held := range holdings {
		if held.stage != lingering {
			n.take(h, 1, held.devices...)
			holders.Insert(held.pods...)
		}
	}
	n.hasHolds, n.isSpare = len(h.state.Spec.Holds) > 0, n.isIdle() && !h.balanced && !h.notReady
	for _, pod := range pods {
		n.free = n.free.plus(-1, pod.requests)
		if holders.Has(pod.UID) {
			n.lowest = min(n.lowest, pod.Priority)
		}
		if len(pod.avoids) > 0 {
			n.repellers = append(n.repellers, pod)
		}
	}
	return n
}

// holdingsOf counts a claim from its allocation until the node has unprepared it. It notes the monitors too.
func (h *hardware) holdingsOf(claims []*resourceapi.ResourceClaim) (holdings []holding) {
	matched := sets.New[string]()
	for _, claim := range claims {
		here := ledger.ClaimOn(h.name, claim)
		if len(here.Held) == 0 {
			for _, pod := range here.Pods {
				h.monitors = append(h.monitors, types.UID(pod))
			}
			continue
		}
		held := holding{stage: allocated, namespace: claim.Namespace, key: keyOf(claim), claim: claim}
		for _, consumer := range claim.Status.ReservedFor {
			held.pods = append(held.pods, consumer.UID)
		}
		for _, result := range here.Held {
			held.devices = append(held.devices, h.deviceOf(result))
		}
		if here.Matches(h.state.Spec.AllocatedClaims[here.UID].Gpus) {
			held.stage = reserved
			matched.Insert(here.UID)
		}
		holdings = append(holdings, held)
	}
	for uid, reservation := range h.state.Spec.AllocatedClaims {
		if matched.Has(uid) || len(reservation.Gpus) == 0 {
			continue
		}
		held := holding{stage: lingering, namespace: reservation.Namespace}
		for _, gpu := range reservation.Gpus {
			held.devices = append(held.devices, h.deviceNamed(gpu.Offer, amounts{memory: int64(gpu.Memory) << 20, millicores: int64(gpu.Millicores)}))
		}
		holdings = append(holdings, held)
	}
	return holdings
}

// with returns the node with more pods and holdings.
func (n *node) with(pods []*Pod, holdings []holding) *node {
	return newNode(n.hardware, slices.Concat(n.pods, pods), slices.Concat(n.holdings, holdings))
}

// without returns the node once some pods have ended, and the holdings that this frees.
func (n *node) without(ends func(types.UID) bool) (_ *node, freed []holding) {
	isFreed := func(held holding) bool {
		return held.stage == lingering && n.isAlive() || len(held.pods) > 0 && !slices.ContainsFunc(held.pods, func(uid types.UID) bool { return !ends(uid) })
	}
	isGone := func(pod *Pod) bool { return ends(pod.UID) }
	if !slices.ContainsFunc(n.holdings, isFreed) && !slices.ContainsFunc(n.pods, isGone) {
		return n, nil
	}
	freed = slices.DeleteFunc(slices.Clone(n.holdings), func(held holding) bool { return !isFreed(held) })
	return newNode(n.hardware, slices.DeleteFunc(slices.Clone(n.pods), isGone), slices.DeleteFunc(slices.Clone(n.holdings), isFreed)), freed
}

func (n *node) hasPod(uid types.UID) bool {
	return slices.ContainsFunc(n.pods, func(pod *Pod) bool { return pod.UID == uid })
}

func (n *node) hasClaim(key types.UID) bool {
	return slices.ContainsFunc(n.holdings, func(held holding) bool { return held.key == key })
}
