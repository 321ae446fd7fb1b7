package node

import (
	"maps"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// goal is what the claims need of one GPU. The zero value is nothing.
type goal struct {
	// undivided is true if a claim needs the GPU without VFs.
	undivided bool
	// vm is the UID of the claim that needs it whole, on VFIO.
	vm        string
	count     int
	tenancies map[int]checkpoint.Tenancy
}

func (g goal) equal(other goal) bool {
	return g.undivided == other.undivided && g.vm == other.vm && g.count == other.count && maps.Equal(g.tenancies, other.tenancies)
}

// holders returns the claims that are prepared or about to be, by UID. The caller holds the lock.
func (n *Node) holders() map[string]checkpoint.Claim {
	claims := maps.Clone(n.state.Claims)
	for uid, pending := range n.pending {
		claims[uid] = pending.Claim
	}
	return claims
}

func (n *Node) book(holders map[string]checkpoint.Claim) *ledger.Book {
	book := n.blank.Blank()
	for _, uid := range slices.Sorted(maps.Keys(holders)) {
		book.Hold(ledger.Label(uid, holders[uid].Namespace, holders[uid].Name), holders[uid].Devices)
	}
	return book
}

// decideGoals serves the holders first, and then those reservations that fit beside them. The
// ledger lags, so it never overrules the checkpoint. The caller holds the lock.
func (n *Node) decideGoals() map[string]goal {
	claims := n.holders()
	var waiting []string
	for uid := range n.reservations {
		if _, holds := claims[uid]; !holds && n.drains == 0 && !n.spent.Has(uid) {
			waiting = append(waiting, uid)
		}
	}
	// Most changes find none waiting, and so need no book.
	if len(waiting) > 0 {
		slices.Sort(waiting)
		book := n.book(claims)
		for _, uid := range waiting {
			if devices := n.reservations[uid].Gpus; book.Admit(uid, devices) == nil {
				claims[uid] = checkpoint.Claim{Devices: devices}
			}
		}
	}

	goals := map[string]goal{}
	for uid, claim := range claims {
		for _, device := range claim.Devices {
			g := goals[ledger.GPUOf(device)]
			if device.Mode == v1alpha2.ModeVF {
				if g.tenancies == nil {
					g.count, g.tenancies = int(device.VFCount), map[int]checkpoint.Tenancy{}
				}
				index, tenancy := checkpoint.TenancyOf(uid, device)
				g.tenancies[index] = tenancy
			} else {
				g.undivided = true
				if device.VFIO {
					g.vm = uid
				}
			}
			goals[ledger.GPUOf(device)] = g
		}
	}
	return goals
}
