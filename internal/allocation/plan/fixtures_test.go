package plan_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

type (
	parameters = v1alpha2.GpuClaimParametersSpec
	placement  = map[string]string
	option     = func(*corev1.Pod)
)

func whole(count uint64) parameters      { return parameters{Count: count} }
func share(millicores uint64) parameters { return parameters{Millicores: millicores, Memory: 1024} }
func vf(memory uint64) parameters        { return parameters{Type: "vf", Memory: memory, Millicores: 100} }

type cluster struct{ *plantest.Cluster }

// newCluster takes each node's GPUs, and names the nodes from a.
func newCluster(t *testing.T, nodes ...string) cluster {
	c := cluster{plantest.New(t)}
	for i, gpus := range nodes {
		c.AddNode(string(rune('a'+i)), gpus, 32)
	}
	return c
}

func (c cluster) add(name string, claim parameters, options ...option) {
	c.AddPod(name, all(options...), claim)
}

func (c cluster) run(name string, claim parameters, options ...option) {
	c.add(name, claim, options...)
	c.Settle()
}

// finish lets the victims end, until there are no more.
func (c cluster) finish() {
	for evicted := -1; evicted < len(c.Evicted); {
		evicted = len(c.Evicted)
		c.EndVictims()
		c.Settle()
	}
}

func (c cluster) victims() []string { return slices.Sorted(slices.Values(c.Evicted)) }

func (c cluster) holds() (count int) {
	for _, n := range c.Nodes {
		count += len(n.State.Spec.Holds)
	}
	return count
}

func (c cluster) isGated(name string) bool { return len(c.Pods[name].Spec.SchedulingGates) > 0 }

// decide plans once, and returns what became of a pod.
func (c cluster) decide(name string) plan.Decision {
	for _, decision := range c.Plan().Pods {
		if decision.Pod.Name == name {
			return decision
		}
	}
	return plan.Decision{KeepGate: true}
}

func (c cluster) limit(hard v1alpha2.GpuAmounts) *v1alpha2.GpuQuota {
	object := &v1alpha2.GpuQuota{ObjectMeta: metav1.ObjectMeta{Namespace: plantest.Namespace, Name: "limit"}, Spec: v1alpha2.GpuQuotaSpec{Hard: hard}}
	c.Quotas = append(c.Quotas, object)
	return object
}

func millicores(amount int64) v1alpha2.GpuAmounts { return v1alpha2.GpuAmounts{Millicores: &amount} }

func all(options ...option) option {
	return func(pod *corev1.Pod) {
		for _, option := range options {
			option(pod)
		}
	}
}

func priority(value int32) option { return func(pod *corev1.Pod) { pod.Spec.Priority = &value } }
func in(namespace string) option  { return func(pod *corev1.Pod) { pod.Namespace = namespace } }
func ungated(pod *corev1.Pod)     { pod.Spec.SchedulingGates = nil }

func on(node string) option {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node} }
}

func cpus(amount string) option {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
}

func extended(pod *corev1.Pod) {
	one := corev1.ResourceList{names.ResourceI915: resource.MustParse("1")}
	pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: one, Limits: one}
}

func ownedBy(kind string) option {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, UID: "owner", Controller: new(true)}}
	}
}

func labelled(app string) option {
	return func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": app} }
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func avoiding(app string) option {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selecting(app)}},
		}}
	}
}

func using(claim string) option {
	return func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "theirs", ResourceClaimName: &claim}}
	}
}

func (c cluster) terminate(name string, grace time.Duration) {
	c.Update(name, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(c.Now.Add(grace))) })
}

func (c cluster) expect(t *testing.T, ok bool, what string) {
	t.Helper()
	if !ok {
		t.Errorf("%s: placement %v, evicted %v %v, %d holds", what, c.Placement(), c.Evicted, c.Reasons, c.holds())
	}
}
