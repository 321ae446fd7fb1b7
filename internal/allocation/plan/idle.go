package plan

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
)

// IdlePod gives way to any pod that waits.
type IdlePod struct {
	*Pod
	Since time.Time
	// Allowed is the idleAfter of its quota.
	Allowed time.Duration
}

// findIdlePods takes the word of each node's plugin for its own pods.
func (r *pass) findIdlePods() {
	allowed := map[string]time.Duration{}
	for _, object := range r.Quotas {
		if after := object.Spec.IdleAfter; after != nil && (allowed[object.Namespace] == 0 || after.Duration < allowed[object.Namespace]) {
			allowed[object.Namespace] = after.Duration
		}
	}
	if len(allowed) == 0 {
		return
	}
	r.idle, r.idleCharges = sets.New[types.UID](), map[string]*quota.Account{}
	for _, n := range r.now.nodes {
		if len(n.state.Spec.IdlePods) == 0 || !n.isAlive() {
			continue
		}
		for _, pod := range n.pods {
			since, listed := n.state.Spec.IdlePods[string(pod.UID)]
			switch due := since.Add(allowed[pod.Namespace]); {
			case !listed || allowed[pod.Namespace] <= 0 || pod.protected || pod.DeletionTimestamp != nil:
			case r.Now.Before(due):
				r.againAt(due)
			default:
				r.idle.Insert(pod.UID)
				v, _ := n.victimOf(pod)
				r.idleCharges[pod.Namespace] = cmp.Or(r.idleCharges[pod.Namespace], &quota.Account{})
				r.idleCharges[pod.Namespace].Add(chargesOf(v.devices)...)
				r.result.Idle = append(r.result.Idle, IdlePod{pod, since.Time, allowed[pod.Namespace]})
			}
		}
	}
}
