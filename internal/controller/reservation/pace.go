package reservation

import (
	"sync"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// reserveEvery gathers a burst on one node into few writes, each of which costs the API server as much as a pod does.
// The kubelet waits as long for a pod's volumes before it asks for its devices.
const reserveEvery = 300 * time.Millisecond

// pace has when each node last got a reservation.
type pace struct{ last sync.Map }

// delay returns how long a node's new reservations have to wait. If they need not, they count as written.
func (p *pace) delay(node string, now time.Time, before, after map[string]v1alpha2.AllocatedClaim) time.Duration {
	stored, _ := p.last.Load(node)
	last, _ := stored.(time.Time)
	left := last.Add(reserveEvery).Sub(now)
	for uid := range after {
		if _, known := before[uid]; known {
			continue
		}
		if left <= 0 {
			p.last.Store(node, now)
		}
		return max(0, left)
	}
	if left <= 0 {
		p.last.Delete(node)
	}
	return 0
}
