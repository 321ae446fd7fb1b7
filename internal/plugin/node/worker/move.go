package worker

import (
	"maps"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/claims"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// observation is all that the next move on a GPU depends on.
type observation struct {
	pf      sriov.PF
	desired claims.Desired
	// record is nil unless the GPU's VFs are ours.
	record *checkpoint.VFs
	bootID string
	// lingered is true once the VFs have been without a claim for long enough.
	lingered bool
	// failed has the tenancies whose provisioning has failed: true if it is time to try again.
	failed map[checkpoint.Tenancy]bool
	// inVM lists the VFs that have lost their claim while a process still has them open.
	inVM []int
}

// move is one change to a GPU, with what the checkpoint says during and after it. A nil record
// means that the GPU has no VFs of ours.
type move struct {
	// layout is nil if only the record changes.
	layout        *sriov.Layout
	during, after *checkpoint.VFs
}

// nextMove decides what to do to a GPU. Repeating it takes the GPU to its desired state.
func nextMove(s observation) (move, error) {
	record := s.record
	switch {
	case record == nil && s.pf.NumVFs > 0:
		return move{}, ErrForeignVFs
	case record == nil:
		record = &checkpoint.VFs{BootID: s.bootID, Count: s.desired.VFCount, Restore: s.pf.Settings}
	case s.pf.NumVFs > 0 && s.pf.NumVFs != record.Count:
		// Ours are gone, and these are not ours to touch.
		return move{}, nil
	}

	during := checkpoint.VFs{BootID: record.BootID, Count: record.Count, Restore: record.Restore, Slots: map[int]checkpoint.Slot{}}
	layout := sriov.Layout{Count: record.Count, Restore: record.Restore, Provision: map[int]sriov.Size{}, ReclaimVFIO: true}
	var missing []int
	for _, index := range slices.Sorted(maps.Keys(s.desired.Tenancies)) {
		ready := checkpoint.Slot{Tenancy: s.desired.Tenancies[index], Ready: true}
		if record.Slots[index] == ready && index < s.pf.NumVFs && s.pf.VFs[index].Driver != "" {
			during.Slots[index] = ready
			layout.Held = append(layout.Held, index)
		} else if !slices.Contains(s.inVM, index) {
			missing = append(missing, index)
		}
	}
	batch := s.batch(missing)
	layout.Held = append(layout.Held, s.inVM...)

	unwanted := s.desired.VFCount != record.Count && (s.desired.VFCount > 0 || s.desired.Undivided || s.lingered)
	if unwanted || s.pf.NumVFs == 0 && len(batch) == 0 {
		if s.record == nil {
			return move{}, nil
		}
		layout.Count = 0
		return move{layout: &layout, during: &during}, nil
	}

	after := during
	after.Slots = maps.Clone(during.Slots)
	for _, index := range batch {
		tenancy := s.desired.Tenancies[index]
		layout.Provision[index] = sriov.Size{MemoryMiB: tenancy.MemoryMiB, Millicores: tenancy.Millicores, VFIO: tenancy.VFIO}
		during.Slots[index], after.Slots[index] = checkpoint.Slot{Tenancy: tenancy}, checkpoint.Slot{Tenancy: tenancy, Ready: true}
	}
	return move{layout: &layout, during: &during, after: &after}, nil
}

// batch chooses the VFs to provision now. New ones go together; one that has failed goes alone, so
// that it cannot take others down with it.
func (s observation) batch(missing []int) []int {
	var fresh, due []int
	for _, index := range missing {
		if isDue, failed := s.failed[s.desired.Tenancies[index]]; !failed {
			fresh = append(fresh, index)
		} else if isDue && due == nil {
			due = []int{index}
		}
	}
	if fresh != nil {
		return fresh
	}
	return due
}

func sameRecord(a, b *checkpoint.VFs) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.BootID == b.BootID && a.Count == b.Count && a.Restore == b.Restore && maps.Equal(a.Slots, b.Slots)
}
