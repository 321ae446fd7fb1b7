package node

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
)

// statusLag is how long a container can have run before Config.RunsSince hears of it.
const statusLag = 5 * time.Second

var errExposed = errors.New("its device has the node number of one that was unbound")

// exposure is a DRM node whose number another claim's containers were given, until some time.
type exposure struct {
	node, claim, label string
	until              time.Time
}

// quarantine keeps one Prepare from handing over a device that another claim's containers can open,
// or a VF that they may have written to.
type quarantine struct {
	*Node
	uid string
	// waited is true if such a container may have run since the last scrub.
	waited, scrubbed bool
}

// check fails with errExposed until the devices are the claim's alone.
func (q *quarantine) check(devices []cdi.Device) error {
	exposures := q.exposures(cdi.HeldNodes(devices))
	for _, e := range exposures {
		if q.config.Clock.Since(e.until) < statusLag || q.config.RunsSince(e.claim, e.until) {
			q.waited = true
			return fmt.Errorf("%w: pods of claim %s can open %s, and must end first", errExposed, e.label, e.node)
		}
	}
	if !q.waited && (q.scrubbed || len(exposures) == 0) {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	err := q.commit(func(state *checkpoint.State) {
		dropUnusedSlots(state, func(claim string) bool { return claim == q.uid })
	})
	if err != nil {
		return err
	}
	q.waited, q.scrubbed = false, true
	return fmt.Errorf("%w; the pods that could open it have only just ended", errExposed)
}

// exposures is empty for a claim that has been handed over in this boot: its pods may run already.
func (q *quarantine) exposures(nodes map[string]string) (found []exposure) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.state.Claims[q.uid].BootID == q.config.BootID {
		return nil
	}
	for uid, claim := range q.state.Claims {
		for name, address := range nodes {
			former, had := q.state.FormerNodes[uid][name]
			if s := q.specs[uid]; s != nil && s.held[name] != "" && s.held[name] != address {
				// No scan has corrected this spec yet.
				former, had = checkpoint.FormerNode{Address: s.held[name], Until: q.config.Clock.Now()}, true
			}
			if had && former.Address != address && uid != q.uid {
				found = append(found, exposure{name, uid, ledger.Label(uid, claim.Namespace, claim.Name), former.Until})
			}
		}
	}
	return found
}

// dropUnusedSlots has the VFs of some claims scrubbed, but of none that is prepared.
func dropUnusedSlots(state *checkpoint.State, of func(claim string) bool) {
	for _, record := range state.VFs {
		maps.DeleteFunc(record.Slots, func(_ int, slot checkpoint.Slot) bool {
			_, prepared := state.Claims[slot.Claim]
			return !prepared && of(slot.Claim)
		})
	}
}
