package plan

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// wishes is where a pod may go, whatever the nodes have free.
type wishes struct {
	pod      *Pod
	affinity nodeaffinity.RequiredNodeAffinity
	// near has the nodes of its volumes, and of the claims that it has already.
	near []*corev1.NodeSelector
	// avoided has the values of each topology key that anti-affinity rules out.
	avoided map[string]sets.Set[string]
	// served has its extended resources, which a device plugin may serve on some nodes.
	served []corev1.ResourceName
	// prefers is true if the scheduler should choose between the nodes. unweighed is true if it may also
	// refuse one for a reason that the planner does not know.
	prefers, unweighed bool
	// moved is true if it replaces a pod that compaction has evicted.
	moved bool
}

func (r *pass) wishesOf(pod *Pod, near []*corev1.NodeSelector) *wishes {
	spec := &pod.Unscheduled.Spec
	w := &wishes{pod: pod, affinity: nodeaffinity.GetRequiredNodeAffinity(pod.Unscheduled), near: near, avoided: r.avoidedBy(pod)}
	w.unweighed = spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName || spec.SchedulingGroup != nil
	w.moved = r.replaces[pod.UID] == v1alpha2.VictimMoved
	for _, constraint := range spec.TopologySpreadConstraints {
		w.prefers, w.unweighed = true, w.unweighed || constraint.WhenUnsatisfiable == corev1.DoNotSchedule
	}
	if affinity := spec.Affinity; affinity != nil {
		if node := affinity.NodeAffinity; node != nil {
			w.prefers = w.prefers || len(node.PreferredDuringSchedulingIgnoredDuringExecution) > 0
		}
		if avoid := affinity.PodAntiAffinity; avoid != nil {
			w.prefers = w.prefers || len(avoid.PreferredDuringSchedulingIgnoredDuringExecution) > 0
		}
		if seek := affinity.PodAffinity; seek != nil {
			w.prefers = w.prefers || len(seek.PreferredDuringSchedulingIgnoredDuringExecution) > 0
			w.unweighed = w.unweighed || len(seek.RequiredDuringSchedulingIgnoredDuringExecution) > 0
		}
	}
	for _, volume := range spec.Volumes {
		name := ephemeral.VolumeClaimName(pod.Unscheduled, &volume)
		if volume.PersistentVolumeClaim != nil {
			name = volume.PersistentVolumeClaim.ClaimName
		}
		nodes, known := r.Volume(pod.Namespace, name)
		w.near, w.unweighed = append(w.near, nodes), w.unweighed || !known
	}
	for name := range pod.requests.other {
		if r.classOfResource(string(name)) != "" {
			w.served = append(w.served, name)
		}
	}
	return w
}

// constraintsOf is the same for pods that may go to the same nodes, whatever their volumes.
func constraintsOf(pod *Pod) string {
	parts := constrainingParts(&pod.Unscheduled.Spec)
	encoded, _ := parts.Marshal() // API types always encode.
	return string(encoded)
}

func constrainingParts(spec *corev1.PodSpec) corev1.PodSpec {
	return corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations, SchedulerName: spec.SchedulerName,
		TopologySpreadConstraints: spec.TopologySpreadConstraints, SchedulingGroup: spec.SchedulingGroup, PreemptionPolicy: spec.PreemptionPolicy,
	}
}

// allows reports whether the scheduler would let the pod have devices of ours on a node.
func (w *wishes) allows(n *node) bool {
	if matches, _ := w.affinity.Match(n.object); !matches || len(n.gpus) == 0 || w.isServedBy(n) {
		return false
	}
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if n.object.Spec.Unschedulable && !w.tolerates(cordon) || slices.ContainsFunc(n.object.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !w.tolerates(taint)
	}) {
		return false
	}
	for key, values := range w.avoided {
		if value, has := n.object.Labels[key]; has && values.Has(value) {
			return false
		}
	}
	return !slices.ContainsFunc(w.near, func(selector *corev1.NodeSelector) bool {
		if selector == nil {
			return false
		}
		matches, _ := corev1helpers.MatchNodeSelectorTerms(n.object, selector)
		return !matches
	})
}

// isServedBy reports whether a device plugin would serve the pod on a node.
func (w *wishes) isServedBy(n *node) bool {
	return slices.ContainsFunc(w.served, func(name corev1.ResourceName) bool { return !n.object.Status.Allocatable.Name(name, "").IsZero() })
}

// dislikes reports whether a node asks the pod to go elsewhere if it can.
func (w *wishes) dislikes(n *node) bool {
	return slices.ContainsFunc(n.object.Spec.Taints, func(taint corev1.Taint) bool { return !w.tolerates(taint) })
}

func (w *wishes) tolerates(taint corev1.Taint) bool {
	return corev1helpers.TolerationsTolerateTaint(logr.Discard(), w.pod.Unscheduled.Spec.Tolerations, &taint, true)
}

// avoidedBy applies the pod's own anti-affinity, and that of the pods on the nodes.
func (r *pass) avoidedBy(pod *Pod) (avoided map[string]sets.Set[string]) {
	avoid := func(n *node, owner *Pod, others ...*Pod) {
		for _, term := range owner.avoids {
			value, has := n.object.Labels[term.TopologyKey]
			if !has || !selectsAny(owner, term, others) {
				continue
			}
			if avoided == nil {
				avoided = map[string]sets.Set[string]{}
			}
			avoided[term.TopologyKey] = avoided[term.TopologyKey].Union(sets.New(value))
		}
	}
	if len(pod.avoids) == 0 && !r.hasRepellers {
		return nil
	}
	for _, n := range r.now.nodes {
		avoid(n, pod, n.pods...)
		for _, other := range n.repellers {
			avoid(n, other, pod)
		}
	}
	return avoided
}

// selectsAny takes a namespace selector for one that selects all, which rules out no fewer nodes.
func selectsAny(owner *Pod, term corev1.PodAffinityTerm, pods []*Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	return err == nil && slices.ContainsFunc(pods, func(pod *Pod) bool {
		inScope := term.NamespaceSelector != nil || slices.Contains(term.Namespaces, pod.Namespace) || len(term.Namespaces) == 0 && pod.Namespace == owner.Namespace
		return inScope && selector.Matches(labels.Set(pod.Labels))
	})
}

// onlyHomeOf returns the node that has all other replicas of a pod's service, or nil.
func (r *pass) onlyHomeOf(pod *Pod) (home *hardware) {
	if pod.service == "" {
		return nil
	}
	for _, n := range r.now.nodes {
		if slices.ContainsFunc(n.pods, func(other *Pod) bool { return other.service == pod.service && other.DeletionTimestamp == nil }) {
			if home != nil {
				return nil
			}
			home = n.hardware
		}
	}
	return home
}
