package plan

import (
	"context"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// movable is what tells where a running pod's replacement could go.
type movable struct {
	// spec is an encoded PodSpec. Replicas share one.
	spec   unique.Handle[string]
	claims int
}

// mayMove leaves out a Job's pod unless it asks: it would lose its work, and may use up the Job's retries.
func mayMove(pod *corev1.Pod, isReplica bool) bool {
	if said, has := pod.Annotations[names.MovableAnnotation]; has {
		return strings.EqualFold(said, "true") && metav1.GetControllerOfNoCopy(pod) != nil
	}
	return isReplica && pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] != "false" && !metav1.HasAnnotation(pod.ObjectMeta, "karpenter.sh/do-not-disrupt")
}

func newMovable(pod *corev1.Pod) *movable {
	parts := constrainingParts(&pod.Spec)
	parts.Volumes = claimedVolumes(pod)
	encoded, _ := parts.Marshal() // API types always encode.
	return &movable{spec: unique.Make(string(encoded)), claims: len(pod.Spec.ResourceClaims)}
}

// replacement is the pod that a controller would make for one that is moved.
type replacement struct {
	*want
	demand *demand
	wish   *wishes
}

// replacementOf returns nil unless the planner can tell where that would run. A claim that outlives the pod
// would bring it back to the same devices.
func (r *pass) replacementOf(ctx context.Context, n *node, pod *Pod) *replacement {
	if pod.movable == nil {
		return nil
	}
	var claims []*resourceapi.ResourceClaim
	unmatched := pod.movable.claims
	for _, held := range n.holdings {
		if held.claim != nil && held.isOnlyFor(pod) && metav1.IsControlledBy(held.claim, pod) {
			claims, unmatched = append(claims, held.claim), unmatched-flag(1, held.key != pod.UID)
		}
	}
	next := *pod
	next.Node, next.Unscheduled = "", &corev1.Pod{ObjectMeta: pod.ObjectMeta}
	if len(claims) == 0 || unmatched > 0 || next.Unscheduled.Spec.Unmarshal([]byte(pod.movable.spec.Value())) != nil {
		return nil
	}
	w := &want{pod: &next, claims: claims}
	w.shape, w.key = shapeOf(claims, r.withoutGPUs(pod.requests))
	d, wish := r.demandOf(ctx, w.shape, w.key), r.wishesOf(&next, nil)
	if wish.moved = true; wish.unweighed || d.foreign || d.costly {
		return nil
	}
	return &replacement{w, d, wish}
}

// hasOtherPlace is a first look at one victim alone.
func (r *pass) hasOtherPlace(ctx context.Context, home *node, v victim) bool {
	has, known := r.placeable[v.UID]
	if known {
		return has
	}
	if next := r.replacementOf(ctx, home, v.Pod); next != nil {
		l := home.blocking([]int{max(0, v.gpu)})
		l.free = l.free.plus(1, v.requests)
		_, has = home.estimate(next.demand, l)
		has = has || slices.ContainsFunc(r.nodesWithRoom(ctx, next.demand), func(n *node) bool { return n.hardware != home.hardware && next.wish.allows(n) })
	}
	r.placeable[v.UID] = has
	return has
}

func (r *pass) nodesWithRoom(ctx context.Context, d *demand) []*node {
	nodes, known := r.withRoom[d]
	if !known {
		usual := r.usualMix(ctx)
		nodes = slices.DeleteFunc(slices.Clone(r.now.nodes), func(n *node) bool { return !n.option(d, usual).possible })
		r.withRoom[d] = nodes
	}
	return nodes
}

// isCompacting is true until the pods that are being moved have their places, which a second move might count on too.
func (r *pass) isCompacting() bool {
	for _, held := range r.holds {
		if slices.ContainsFunc(held.Victims, func(v v1alpha2.Victim) bool { return v.Reason == v1alpha2.VictimMoved }) {
			return true
		}
	}
	return len(r.vacancies) > 0
}
