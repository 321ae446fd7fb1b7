package node

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/worker"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const testGPU = "0000:03:00.0-0x56c0"

var (
	wholeGPU = v1alpha2.AllocatedGpu{UID: testGPU, Mode: v1alpha2.ModeWhole, Offer: "whole"}
	firstVF  = v1alpha2.AllocatedGpu{ParentUID: testGPU, Mode: v1alpha2.ModeVF, Offer: "vf2", VFCount: 2}
)

// storeOf returns a store that has no disk. Tests on one goroutine need not lock it.
func storeOf(prepared map[string]checkpoint.Claim) *checkpoint.Store {
	return checkpoint.NewStore(checkpoint.State{Claims: prepared}.Clone(), func(checkpoint.State) error { return nil }, func(checkpoint.State) {}, nil)
}

func trackerOf(prepared map[string]checkpoint.Claim, reserved map[string]v1alpha2.AllocatedGpu) *claimTracker {
	tracker := newClaimTracker(storeOf(prepared), "boot", sets.New[string]())
	tracker.setOffers(map[string]v1alpha2.AllocatableGpu{testGPU: {UID: testGPU, Offers: []v1alpha2.Offer{
		{Name: "whole", Mode: v1alpha2.ModeWhole}, {Name: "vf2", Mode: v1alpha2.ModeVF, VFCount: 2},
	}}})
	reservations := map[string]v1alpha2.AllocatedClaim{}
	for uid, device := range reserved {
		reservations[uid] = v1alpha2.AllocatedClaim{Gpus: v1alpha2.AllocatedGpus{device}}
	}
	tracker.setReservations(reservations)
	return tracker
}

func wholeClaim(uid string) ledger.Claim {
	return ledger.Claim{UID: uid, Held: []ledger.Result{{Device: "whole"}}}
}

func holding(uid, bootID string, device v1alpha2.AllocatedGpu) map[string]checkpoint.Claim {
	return map[string]checkpoint.Claim{uid: {BootID: bootID, Devices: []v1alpha2.AllocatedGpu{device}}}
}

func TestAdmit(t *testing.T) {
	type reserved = map[string]v1alpha2.AllocatedGpu
	for name, c := range map[string]struct {
		prepared map[string]checkpoint.Claim
		reserved reserved
		wantErr  string
	}{
		"takes a reserved claim":                    {reserved: reserved{"a": wholeGPU}},
		"and a prepared one without a reservation":  {prepared: holding("a", "earlier", wholeGPU)},
		"refuses a claim that is not reserved":      {wantErr: "has not reserved"},
		"or is reserved for another offer":          {reserved: reserved{"a": firstVF}, wantErr: "has not reserved"},
		"or is prepared on another offer":           {prepared: holding("a", "boot", firstVF), reserved: reserved{"a": wholeGPU}, wantErr: ledger.ErrReallocated.Error()},
		"or whose GPU another claim has been given": {prepared: holding("b", "boot", firstVF), reserved: reserved{"a": wholeGPU}, wantErr: "held by claim b"},
	} {
		t.Run(name, func(t *testing.T) {
			pending, err := trackerOf(c.prepared, c.reserved).admit(wholeClaim("a"))
			if c.wantErr != "" {
				assert.ErrorContains(t, err, c.wantErr)
				return
			}
			assert.NoError(t, err)
			assert.Equal(t, holding("a", "boot", wholeGPU)["a"], pending.Claim)
		})
	}
}

func TestAPendingClaimHoldsItsGPUUntilItsLastCallEnds(t *testing.T) {
	tracker := trackerOf(nil, map[string]v1alpha2.AllocatedGpu{"a": wholeGPU, "b": wholeGPU})
	pending, err := tracker.admit(wholeClaim("a"))
	_, again := tracker.admit(wholeClaim("a"))
	assert.NoError(t, errors.Join(err, again))
	for range 2 {
		_, err = tracker.admit(wholeClaim("b"))
		assert.ErrorContains(t, err, "held by claim a")
		tracker.withdraw("a", pending)
	}
	_, err = tracker.admit(wholeClaim("b"))
	assert.NoError(t, err)
}

func TestDesired(t *testing.T) {
	withVFs := worker.Desired{VFCount: 2, Tenancies: map[int]checkpoint.Tenancy{0: {Claim: "vf"}}}
	for name, c := range map[string]struct {
		prepared map[string]checkpoint.Claim
		then     func(*claimTracker)
		want     worker.Desired
	}{
		"a reservation gets its VFs in advance": {want: withVFs},
		"but does not overrule the checkpoint":  {prepared: holding("whole", "boot", wholeGPU), want: worker.Desired{Undivided: true}},
		"and gets none during a drain":          {then: func(t *claimTracker) { t.addDrains(1) }},
		"or once it has been unprepared":        {then: func(t *claimTracker) { t.release("vf"); t.store.Notify() }},
		"a prepared claim keeps its VF":         {prepared: holding("vf", "boot", firstVF), then: func(t *claimTracker) { t.addDrains(1) }, want: withVFs},
	} {
		t.Run(name, func(t *testing.T) {
			tracker := trackerOf(c.prepared, map[string]v1alpha2.AllocatedGpu{"vf": firstVF})
			// An earlier answer must not outlast a change.
			tracker.desired()
			if c.then != nil {
				c.then(tracker)
			}
			assert.Equal(t, c.want, tracker.desired()[testGPU])
		})
	}
}
