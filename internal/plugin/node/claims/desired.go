package claims

import (
	"maps"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Desired is what the claims need of one GPU. The zero value is nothing.
type Desired struct {
	// Undivided is true if a claim needs the GPU without VFs.
	Undivided bool
	// VM is the UID of the claim that needs it whole, on VFIO.
	VM      string
	VFCount int
	// Tenancies is by VF index.
	Tenancies map[int]checkpoint.Tenancy
}

// Equal reports whether both need the same.
func (d Desired) Equal(other Desired) bool {
	return d.Undivided == other.Undivided && d.VM == other.VM && d.VFCount == other.VFCount && maps.Equal(d.Tenancies, other.Tenancies)
}

// AddDrains counts drains that begin, or end if negative. During one, only holders need anything.
func (t *Tracker) AddDrains(count int) {
	t.drains += count
	t.store.Notify()
}

// Draining reports whether a drain is in force.
func (t *Tracker) Draining() bool { return t.drains > 0 }

// Desired returns what each GPU is needed for, by UID. The result must not be changed.
func (t *Tracker) Desired() map[string]Desired {
	if t.desiredUntil != t.store.Changed() {
		t.desired, t.desiredUntil = desiredFor(t.served()), t.store.Changed()
	}
	return t.desired
}

// served returns the holders, and those reservations that fit beside them. Reservations lag, so they
// never overrule the checkpoint.
func (t *Tracker) served() map[string]checkpoint.Claim {
	claims := t.holders()
	var waiting []string
	for uid := range t.reservations {
		if _, holds := claims[uid]; !holds && !t.Draining() && !t.released.Has(uid) {
			waiting = append(waiting, uid)
		}
	}
	// Most changes find none waiting, and so need no book.
	if len(waiting) > 0 {
		slices.Sort(waiting)
		book := t.book(claims)
		for _, uid := range waiting {
			if devices := t.reservations[uid].Gpus; book.Admit(uid, devices) == nil {
				claims[uid] = checkpoint.Claim{Devices: devices}
			}
		}
	}
	return claims
}

func desiredFor(claims map[string]checkpoint.Claim) map[string]Desired {
	desired := map[string]Desired{}
	for uid, claim := range claims {
		for _, device := range claim.Devices {
			d := desired[ledger.GPUOf(device)]
			if device.Mode == v1alpha2.ModeVF {
				if d.Tenancies == nil {
					d.VFCount, d.Tenancies = int(device.VFCount), map[int]checkpoint.Tenancy{}
				}
				index, tenancy := checkpoint.TenancyOf(uid, device)
				d.Tenancies[index] = tenancy
			} else {
				d.Undivided = true
				if device.VFIO {
					d.VM = uid
				}
			}
			desired[ledger.GPUOf(device)] = d
		}
	}
	return desired
}
