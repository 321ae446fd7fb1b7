package plan

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// exclusion is a hold that keeps all new pods off some GPUs, while one pod is steered past them.
type exclusion struct {
	v1alpha2.GpuHold
	// node is an index of the nodes.
	node int
	pod  types.UID
	// wanted is true once this pass has steered the pod with it.
	wanted bool
}

// noteExclusion reports whether a hold is one.
func (r *pass) noteExclusion(node int, key string, hold v1alpha2.GpuHold) bool {
	uid, found := strings.CutPrefix(key, names.ExclusionPrefix)
	if !found {
		return false
	}
	r.exclusions = append(r.exclusions, &exclusion{GpuHold: hold, node: node, pod: types.UID(uid)})
	if pod := r.podOf(hold.Namespace, hold.Name, types.UID(uid)); pod != nil && !r.Now.Before(hold.Until.Time) {
		r.pause(pod, longPause)
	}
	return true
}

// isExcluded reports whether the scheduler cannot give out some devices now, or soon will not.
func (r *pass) isExcluded(node int, devices []device) bool {
	n := r.now.nodes[node]
	return slices.ContainsFunc(devices, func(d device) bool {
		o := n.offers[d.offer]
		return o.heldFor == names.HeldForNobody && n.isAlive() ||
			slices.ContainsFunc(r.exclusions, func(e *exclusion) bool { return e.node == node && slices.Contains(e.GPUs, o.kind.gpu) })
	})
}

// isAwaited reports whether a pod is on its way to one of some GPUs, or waits for an exclusion there to end.
func (r *pass) isAwaited(node int, gpus []string) bool {
	n, awaited := r.now.nodes[node], slices.Clone(r.awaited)
	for _, held := range n.holdings {
		for _, d := range held.devices {
			if held.stage == planned && d.offer >= 0 {
				awaited = append(awaited, quota.GPU{Node: n.name, UID: n.offers[d.offer].kind.gpu})
			}
		}
	}
	return slices.ContainsFunc(gpus, func(uid string) bool { return slices.Contains(awaited, quota.GPU{Node: n.name, UID: uid}) })
}

// exclude reports whether the pod can no longer get those GPUs.
func (r *pass) exclude(pod *Pod, node int, gpus []string) bool {
	n := r.now.nodes[node]
	hold := v1alpha2.GpuHold{Namespace: pod.Namespace, Name: pod.Name, GPUs: gpus, Until: metav1.NewTime(r.Now.Add(planLifetime))}
	e := r.exclusionOf(pod, node)
	switch {
	case e != nil && slices.Equal(e.GPUs, gpus):
		e.wanted = true
		return !slices.ContainsFunc(n.offers, func(o offer) bool {
			return o.gpu >= 0 && slices.Contains(gpus, o.kind.gpu) && (o.heldFor == "" || o.heldFor == pod.UID)
		})
	case r.isAwaited(node, gpus):
		return false
	case e != nil:
		hold.Until = e.Until
	default:
		e = &exclusion{node: node, pod: pod.UID}
		r.exclusions = append(r.exclusions, e)
	}
	e.GpuHold, e.wanted = hold, true
	r.result.Holds = append(r.result.Holds, HoldChange{Node: n.name, Pod: names.ExclusionPrefix + pod.UID, Hold: &hold})
	r.placed++
	return false
}

func (r *pass) exclusionOf(pod *Pod, node int) *exclusion {
	if i := slices.IndexFunc(r.exclusions, func(e *exclusion) bool { return e.pod == pod.UID && e.node == node }); i >= 0 {
		return r.exclusions[i]
	}
	return nil
}

// closeExclusions releases those that no pod needs any more.
func (r *pass) closeExclusions() {
	for _, e := range r.exclusions {
		name, pod, planned := r.now.nodes[e.node].name, r.podOf(e.Namespace, e.Name, e.pod), r.plans[e.pod]
		if pod != nil && pod.Node == "" && r.Now.Before(e.Until.Time) && (e.wanted || planned != nil && planned.node == name) {
			r.againAt(e.Until.Time)
			continue
		}
		r.result.Holds = append(r.result.Holds, HoldChange{Node: name, Pod: names.ExclusionPrefix + e.pod})
		if pod != nil && r.disputed[e.pod] && r.paused[e.pod].IsZero() {
			r.pause(pod, shortPause)
		}
	}
}
