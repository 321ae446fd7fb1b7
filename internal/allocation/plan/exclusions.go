package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// exclusionPrefix comes before the UID of a pod, in the key of a hold that keeps it off some GPUs. No claim
// tolerates that value, and it sorts after every UID, so a preemption's hold on the same GPU is the one published.
const exclusionPrefix = "not-"

// exclusion steers a pod within a node. The scheduler takes the first GPU that fits, and the pod's quota may have
// room only for a later one.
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
	uid, found := strings.CutPrefix(key, exclusionPrefix)
	if !found {
		return false
	}
	r.exclusions = append(r.exclusions, &exclusion{GpuHold: hold, node: node, pod: types.UID(uid)})
	if pod := r.podOf(hold.Namespace, hold.Name, types.UID(uid)); pod != nil && !r.Now.Before(hold.Until.Time) {
		r.pause(pod, longPause)
	}
	return true
}

// steer reports whether the pod's quotas have room for it if it keeps off some GPUs of a node. It is placed once
// those are tainted.
func (r *pass) steer(ctx context.Context, w *want, d *demand, wish *wishes) (_ Decision, steered bool) {
	pod, l := w.pod, r.lines[w.pod.Namespace]
	if l == nil || wish.unweighed || !r.paused[pod.UID].IsZero() || r.holds[pod.UID] != nil {
		return Decision{}, false
	} else if _, lacks := l.promised.Lacks(l.quotas, r.least(d)); lacks {
		return Decision{}, false
	}
	ctx, cancel := withSearchLimit(ctx)
	defer cancel()
	for i, n := range r.now.nodes {
		if !n.canHold || !wish.allows(n) {
			continue
		}
		devices, gpus := r.withinQuotaOn(ctx, r.besideHolds(i, pod), d, l)
		if devices == nil {
			continue
		}
		if len(gpus) == 0 || r.exclude(pod, i, gpus) {
			return Decision{Pod: pod, Node: r.place(w, wish, choice{devices: devices, node: i, narrowed: true})}, true
		}
		l.promised.Add(chargesOf(devices)...)
		return Decision{Pod: pod, KeepGate: true}, true
	}
	return Decision{}, false
}

// withinQuotaOn leaves out one GPU after another, until the quotas have room for what a demand then gets.
func (r *pass) withinQuotaOn(ctx context.Context, n *node, d *demand, l *line) (_ []device, excluded []string) {
	left := n.clone()
	for {
		devices, _ := n.estimate(d, left)
		if devices != nil && l.drawbacksOf(devices) == 0 {
			devices = r.surely(ctx, n.hardware, d, left)
		}
		shortage, lacks := l.promised.Lacks(l.quotas, l.costOf(chargesOf(devices)))
		if !lacks {
			return devices, excluded
		}
		dearest := slices.MaxFunc(devices, func(a, b device) int {
			return compareShort(shortage, l.costOf([]quota.Charge{a.charge}), l.costOf([]quota.Charge{b.charge}))
		})
		gpu := n.offers[dearest.offer].gpu
		left.uses[gpu].blocked, excluded = true, append(excluded, n.gpus[gpu])
	}
}

// compareShort compares two costs by the resources of which there is too little.
func compareShort(shortage quota.Shortage, a, b quota.Amounts) (order int) {
	for resource, requested := range shortage.Requested {
		if requested > 0 {
			order = cmp.Or(order, cmp.Compare(a[resource], b[resource]))
		}
	}
	return order
}

// exclude reports whether the pod can no longer get those GPUs.
func (r *pass) exclude(pod *Pod, node int, gpus []string) bool {
	n := r.now.nodes[node]
	hold := v1alpha2.GpuHold{Namespace: pod.Namespace, Name: pod.Name, GPUs: gpus, Until: metav1.NewTime(r.Now.Add(planLifetime))}
	if i := slices.IndexFunc(r.exclusions, func(e *exclusion) bool { return e.pod == pod.UID && e.node == node }); i >= 0 {
		e := r.exclusions[i]
		e.wanted, hold.Until = true, e.Until
		if !slices.ContainsFunc(gpus, func(uid string) bool { return !slices.Contains(e.GPUs, uid) }) {
			return !slices.ContainsFunc(n.offers, func(o offer) bool { return o.gpu >= 0 && slices.Contains(gpus, o.kind.gpu) && o.heldFor == "" })
		}
	}
	r.result.Holds = append(r.result.Holds, HoldChange{Node: n.name, Pod: exclusionPrefix + pod.UID, Hold: &hold})
	r.placed++
	return false
}

// closeExclusions releases those that no pod needs any more.
func (r *pass) closeExclusions() {
	for _, e := range r.exclusions {
		name, pod, planned := r.now.nodes[e.node].name, r.podOf(e.Namespace, e.Name, e.pod), r.plans[e.pod]
		if pod != nil && pod.Node == "" && r.Now.Before(e.Until.Time) && (e.wanted || planned != nil && planned.node == name) {
			r.againAt(e.Until.Time)
		} else {
			r.result.Holds = append(r.result.Holds, HoldChange{Node: name, Pod: exclusionPrefix + e.pod})
		}
	}
}
