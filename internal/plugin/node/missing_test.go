package node_test

import (
	"maps"
	"os"
	"slices"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// wantListed lets retired offers go, and checks which GPUs are left and which of them are missing.
func wantListed(t *testing.T, r *nodetest.Rig, present, missing []string) {
	t.Helper()
	r.Rescan()
	report := r.Rescan()
	assert.Equal(t, sets.New(slices.Concat(present, missing)...), sets.KeySet(report.Allocatable))
	assert.Equal(t, sets.New(missing...), report.Missing)
}

// refit boots other hardware on the node's files.
func refit(t *testing.T, r *nodetest.Rig, gpus ...sim.GPU) {
	t.Helper()
	r.Reboot()
	r.Machine = simtest.Boot(t, gpus...)
	r.Machine.Reboot()
	r.Restart()
}

// excluding is rules that exclude one address.
type excluding string

func (address excluding) For(gpu discovery.GPU) offer.Config {
	return offer.Config{Exclude: gpu.Address == string(address)}
}

func TestAMissingGPUStaysListed(t *testing.T) {
	for _, kind := range []sim.FaultKind{sim.FaultVanish, sim.FaultUnbind, sim.FaultSurvivability} {
		fault := sim.Fault{Kind: kind, Address: first}
		start := func(t *testing.T) *nodetest.Rig {
			r := nodetest.Start(t, b60)
			assert.NoError(t, r.Inject(fault))
			wantListed(t, r, nil, []string{b60UID})
			return r
		}
		simtest.Run(t, string(kind)+" until it is back", func(t *testing.T) {
			r := start(t)
			assert.Equal(t, 0, len(r.Node.Report().Offers[b60UID].Offers))
			r.Reboot()
			assert.NoError(t, r.Inject(fault))
			r.Restart()
			wantListed(t, r, nil, []string{b60UID})
			assert.NoError(t, os.Remove(r.Checkpoint.Path))
			r.Restart()
			wantListed(t, r, nil, []string{b60UID})
			assert.NoError(t, r.Clear(fault))
			wantListed(t, r, []string{b60UID}, nil)
			r.Run("a", r.OneOf(0, first, 0, 0))
		})
		simtest.Run(t, string(kind)+" until a rule excludes it", func(t *testing.T) {
			r := start(t)
			r.Node.SetRules(excluding(first))
			assert.Equal(t, map[string]string{b60UID: "a rule excludes it"}, r.Rescan().Forgotten)
			wantListed(t, r, nil, nil)
		})
	}
}

func TestADismissedGPUGoesWithItsLastClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Run("a", r.Whole(first))
		fault := sim.Fault{Kind: sim.FaultVanish, Address: first}
		// Neither a dismissal of a GPU that is there counts, nor one from before it came back.
		r.Node.Dismiss(flexUID)
		assert.NoError(t, r.Inject(fault))
		assert.Equal(t, 0, len(r.Rescan().Dismissed))
		r.Node.Dismiss(flexUID)
		assert.NoError(t, r.Clear(fault))
		r.Rescan()
		assert.NoError(t, r.Inject(fault))
		assert.Equal(t, 0, len(r.Rescan().Dismissed))

		r.Node.Dismiss(flexUID)
		r.Restart()
		wantListed(t, r, nil, []string{flexUID})
		r.Release("a")
		assert.Equal(t, map[string]string{flexUID: "an admin has dismissed it"}, r.Rescan().Forgotten)
		assert.Equal(t, 0, len(r.Rescan().Forgotten)+len(r.Saved().Dismissed)+len(r.Saved().Offers))
	})
}

func TestANewGPUStandsInForOneThatIsMissing(t *testing.T) {
	at := func(gpu sim.GPU, address string) sim.GPU { gpu.Address = address; return gpu }
	const third = "0000:05:00.0"
	for name, c := range map[string]struct {
		before, after []sim.GPU
		missing       []string
	}{
		"it has moved":                    {before: []sim.GPU{flex}, after: []sim.GPU{at(flex, third)}},
		"its slot has another card":       {before: []sim.GPU{flex}, after: []sim.GPU{b60}},
		"two have changed places":         {before: []sim.GPU{flex, b60}, after: []sim.GPU{b60, flex}},
		"another model is elsewhere":      {before: []sim.GPU{flex}, after: []sim.GPU{at(b60, third)}, missing: []string{flexUID}},
		"its loss has moved another":      {before: []sim.GPU{flex, b60}, after: []sim.GPU{b60}, missing: []string{flexUID}},
		"two are gone, and one has moved": {before: []sim.GPU{twoFlex}, after: []sim.GPU{at(flex, third)}, missing: []string{second + "-0x56c0"}},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.Start(t, c.before...)
			refit(t, r, c.after...)
			r.Restart()
			fresh := nodetest.Start(t, c.after...).Node.Report().Offers
			wantListed(t, r, slices.Collect(maps.Keys(fresh)), c.missing)
		})
	}
	simtest.Run(t, "but not one that a rule no longer excludes", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		r.Node.SetRules(excluding(second))
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultVanish, Address: first}))
		wantListed(t, r, nil, []string{flexUID})
		r.Node.SetRules(offer.Config{})
		wantListed(t, r, []string{second + "-0x56c0"}, []string{flexUID})
	})
}

func TestAClaimDoesNotGetTheCardThatHasReplacedItsGPU(t *testing.T) {
	for _, mode := range []string{"whole", "VF"} {
		simtest.Run(t, mode, func(t *testing.T) {
			r := nodetest.Start(t, flex)
			result := r.Whole(first)
			if mode == "VF" {
				result = r.OneOf(16, first, 1024, 0)
			}
			claim, _ := r.Run("a", result)
			refit(t, r, sim.GPU{Preset: flex.Preset, DeviceID: 0x56c2})
			assert.ErrorContains(t, r.Prepare(claim), "another GPU has taken the place")
			wantNoSpec(t, r, "a")
			assert.Equal(t, 0, r.Writes())
		})
	}
}

func TestVFsThatTheirMakerRemovesAreNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, sim.GPU{Preset: "flex-170", ExistingVFs: 2})
		r.Write(sysfs.Device(first, "sriov_numvfs"), "0")
		wantListed(t, r, []string{flexUID}, nil)
	})
}
