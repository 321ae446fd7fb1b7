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

// delay returns how long a node's new reservations have to wait.
func (p *pace) delay(node string, now time.Time) time.Duration {
	stored, _ := p.last.Load(node)
	last, _ := stored.(time.Time)
	left := max(0, last.Add(reserveEvery).Sub(now))
	if left == 0 {
		p.last.Delete(node)
	}
	return left
}

func (p *pace) noteWritten(node string, now time.Time) { p.last.Store(node, now) }

func addsAny(before, after map[string]v1alpha2.AllocatedClaim) bool {
	for uid := range after {
		if _, known := before[uid]; !known {
			return true
		}
	}
	return false
}
