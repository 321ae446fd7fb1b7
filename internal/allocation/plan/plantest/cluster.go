// Package plantest runs the planner on a cluster in memory, with real offers and Kubernetes' allocator.
package plantest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Namespace is that of pods, unless they say otherwise.
const Namespace = "team"

// Cluster has the objects by name, which is unique across namespaces.
type Cluster struct {
	offertest.Scheduler
	t       testing.TB
	Now     time.Time
	Planner *plan.Planner

	Nodes   map[string]*Node
	Pods    map[string]*corev1.Pod
	Claims  map[string]*resourceapi.ResourceClaim
	Quotas  []*v1alpha2.GpuQuota
	Budgets []*policyv1.PodDisruptionBudget
	// Compacts lets the planner move pods.
	Compacts bool
	// Evicted has the names of the victims, in their order, and Reasons is by those.
	Evicted []string
	Reasons map[string]v1alpha2.VictimReason

	models  map[string]*offertest.Node
	digests map[string]*plan.Pod
	changed sets.Set[string]
}

// Node is a Node with what its plugin writes.
type Node struct {
	*corev1.Node
	State *v1alpha2.GpuAllocationState
	// Silent plugins publish no hold, and unprepare nothing.
	Silent bool
	model  *offertest.Node
}

// New returns a cluster with the shipped classes.
func New(t testing.TB) *Cluster {
	c := &Cluster{
		Scheduler: offertest.NewScheduler(100), t: t, Now: time.Unix(1e9, 0), Planner: plan.New(),
		Nodes: map[string]*Node{}, Pods: map[string]*corev1.Pod{}, Claims: map[string]*resourceapi.ResourceClaim{},
		Reasons: map[string]v1alpha2.VictimReason{}, models: map[string]*offertest.Node{}, digests: map[string]*plan.Pod{}, changed: sets.New[string](),
	}
	c.AddShippedClasses()
	c.Classes[names.ClassWhole].Spec.ExtendedResourceName = new(names.ResourceI915)
	return c
}

// AddNode takes a list such as "flex-170:2,igpu".
func (c *Cluster) AddNode(name, gpus string, cpus int64) *Node {
	if c.models[gpus] == nil {
		c.models[gpus] = offertest.FromList(c.t, gpus, sriov.Exact)
	}
	n := &Node{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}, model: c.models[gpus]}
	n.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(cpus, resource.DecimalSI), corev1.ResourcePods: resource.MustParse("250")}
	n.State = &v1alpha2.GpuAllocationState{
		Spec:   v1alpha2.GpuAllocationStateSpec{AllocatableDevices: n.model.Offers.Allocatable(), Holds: map[string]v1alpha2.GpuHold{}},
		Status: api.GpuAllocationStateStatusReady, Conditions: []metav1.Condition{{Type: v1alpha2.ConditionSharingAvailable, Status: metav1.ConditionTrue}},
	}
	c.Nodes[name] = n
	c.changed.Insert(name)
	return n
}

// GPUs implements compile.Cluster.
func (c *Cluster) GPUs() (gpus []v1alpha2.AllocatableGpu) {
	for _, model := range c.models {
		gpus = append(gpus, model.GPUs()...)
	}
	return gpus
}

// AddPod adds a gated pod, a second younger than the last, with a claim of its own for each of some parameters.
func (c *Cluster) AddPod(name string, change func(*corev1.Pod), claims ...v1alpha2.GpuClaimParametersSpec) {
	c.Now = c.Now.Add(time.Second)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(c.Now)},
		Spec:       corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: names.PlannerGate}}, Containers: []corev1.Container{{}}},
	}
	if change != nil {
		change(pod)
	}
	for i, parameters := range claims {
		compiled, err := compile.Claim(pod.Namespace, parameters, c)
		assert.NoError(c.t, err)
		claimName := fmt.Sprint(name, "-", i)
		claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: claimName, UID: types.UID(claimName)}, Spec: compiled.Spec}
		claim.OwnerReferences = []metav1.OwnerReference{{UID: pod.UID, Controller: new(true)}}
		own := []resourceapi.DeviceToleration{{Key: names.HeldFor, Operator: resourceapi.DeviceTolerationOpEqual, Value: name}}
		for _, request := range claim.Spec.Devices.Requests {
			if request.Exactly != nil {
				request.Exactly.Tolerations = own
			}
			for j := range request.FirstAvailable {
				request.FirstAvailable[j].Tolerations = own
			}
		}
		c.Claims[claimName], pod.Spec.ResourceClaims = claim, append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: claimName, ResourceClaimName: &claimName})
	}
	c.Pods[name] = pod
	c.Update(name, func(*corev1.Pod) {})
}

// Update changes a pod.
func (c *Cluster) Update(name string, change func(*corev1.Pod)) {
	pod := c.Pods[name].DeepCopy()
	change(pod)
	c.Pods[name], c.digests[name] = pod, plan.NewPod(pod)
	c.changed.Insert(pod.Spec.NodeName)
}

// End removes a pod, and the allocations that only it had.
func (c *Cluster) End(name string) {
	c.changed.Insert(c.Pods[name].Spec.NodeName)
	for _, claim := range c.claimsOf(c.Pods[name]) {
		claim = claim.DeepCopy()
		claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, func(r resourceapi.ResourceClaimConsumerReference) bool { return r.Name == name })
		if len(claim.Status.ReservedFor) == 0 {
			claim.Status.Allocation = nil
		}
		c.Claims[claim.Name] = claim
	}
	delete(c.Pods, name)
	delete(c.digests, name)
}

// EndVictims ends the pods that have been evicted.
func (c *Cluster) EndVictims() {
	for name, pod := range c.Pods {
		if pod.DeletionTimestamp != nil {
			c.End(name)
		}
	}
}

// UpdateNode changes a node, or what its plugin writes.
func (c *Cluster) UpdateNode(name string, change func(*Node)) {
	change(c.Nodes[name])
	c.changed.Insert(name)
}

// Restart replaces the planner, as a change of leader does.
func (c *Cluster) Restart() {
	c.Planner = plan.New()
	c.changed.Insert(slices.Collect(maps.Keys(c.Nodes))...)
}

// Placement returns the node of each pod that has one.
func (c *Cluster) Placement() map[string]string {
	nodes := map[string]string{}
	for name, pod := range c.Pods {
		if pod.Spec.NodeName != "" {
			nodes[name] = pod.Spec.NodeName
		}
	}
	return nodes
}

// ClaimsOn returns those that are allocated on a node.
func (c *Cluster) ClaimsOn(node string) (claims []*resourceapi.ResourceClaim) {
	for _, claim := range c.Claims {
		if slices.Contains(ledger.NodesOf(claim), node) {
			claims = append(claims, claim)
		}
	}
	slices.SortFunc(claims, func(a, b *resourceapi.ResourceClaim) int { return strings.Compare(a.Name, b.Name) })
	return claims
}

// published returns a node's slices, with the taints of its holds.
func (n *Node) published() (pool []*resourceapi.ResourceSlice) {
	heldFor, _ := n.model.Offers.HeldFor(n.State.Spec.Holds, time.Time{})
	for _, slice := range n.model.Slices() {
		own := *slice
		own.Spec.NodeName, own.Spec.Pool.Name, own.Spec.Devices = &n.Name, n.Name, slices.Clone(slice.Spec.Devices)
		for i, device := range own.Spec.Devices {
			if pod := heldFor[ptr.Deref(device.Attributes[names.AttrUID].StringValue, "")]; pod != "" && !n.Silent {
				own.Spec.Devices[i].Taints = []resourceapi.DeviceTaint{{Key: names.HeldFor, Value: pod, Effect: resourceapi.DeviceTaintEffectNoSchedule}}
			}
		}
		pool = append(pool, &own)
	}
	return pool
}

func (n *Node) pool() (pool plan.Pool) {
	for i, slice := range n.published() {
		for j, device := range slice.Spec.Devices {
			pool.Offers = append(pool.Offers, plan.Offer{Device: &n.model.Slices()[i].Spec.Devices[j], Taints: device.Taints})
		}
		pool.Counters = append(pool.Counters, slice.Spec.SharedCounters...)
	}
	return pool
}
