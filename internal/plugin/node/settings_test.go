package node_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/inventory/settings"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// apply makes a rule the only one, now and after restarts.
func apply(t *testing.T, r *nodetest.Rig, rule string) node.Report {
	t.Helper()
	parsed, err := settings.Parse("rules: [{" + rule + "}]")
	assert.NoError(t, err)
	rules := parsed.On(nil, offer.Config{Sizing: sriov.Exact, Policy: offer.Packed})
	r.Configure = func(config *node.Config) { config.Offers = rules }
	r.Node.SetRules(rules)
	return r.Rescan()
}

func TestSettingsChangeUnderRunningClaims(t *testing.T) {
	// The value is the number of the claims' offers that must be retired for it.
	for rule, retired := range map[string]int{
		"exclude: true": 3, "modes: [whole]": 2, "modes: [vf]": 2, "vfCounts: [2]": 1, "vfSizing: equal, vfCounts: [16]": 1,
		"defaultVFMemoryMiB: 2048, defaultVFMillicores: 200": 0, "maxShares: 1": 0, "memoryBudgetMiB: 1024": 1,
		"policy: balanced, policyResource: millicores": 0,
	} {
		simtest.Run(t, rule, func(t *testing.T) {
			const third, fourth = "0000:05:00.0", "0000:06:00.0"
			gpus := sim.GPU{Preset: "flex-170", Count: 4}
			r := nodetest.Start(t, gpus)
			claim, _ := r.Run("a", r.Whole(first), r.Share(second, 4096, 100), r.Share(second, 0, 100), r.OneOf(16, third, 4096, 0), forVM(r.Whole(fourth)))
			containers, writes := r.Containers(claim), r.Writes()
			apply(t, r, rule)
			r.Settle()
			if got := r.Rescan().Offers.Retired(); len(got) != retired {
				t.Errorf("retired are %v", got)
			}
			r.Restart()
			assert.NoError(t, r.Sync().Refused["a"])
			assert.NoError(t, r.Prepare(claim))
			if diff := cmp.Diff(containers, r.Containers(claim)); diff != "" || r.Writes() != writes {
				t.Errorf("made %d writes: %s", r.Writes()-writes, diff)
			}

			r.Reboot()
			r.Restart()
			assert.NoError(t, r.Prepare(claim))
			r.Enter(claim)

			r.Release("a")
			r.WantNothingLeft()
			r.Rescan()
			fresh := nodetest.New(t, gpus)
			fresh.Configure = r.Configure
			fresh.Restart()
			if diff := cmp.Diff(fresh.Node.Report().Offers, r.Rescan().Offers); diff != "" {
				t.Errorf("the rule has not taken full effect: %s", diff)
			}
		})
	}
	simtest.Run(t, "rules that are not known leave the offers alone", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		want := apply(t, r, "gpus: ['04:*'], exclude: true").Offers
		r.Configure = func(config *node.Config) { config.Offers = nil }
		r.Restart()
		if diff := cmp.Diff(want, r.Node.Report().Offers); diff != "" {
			t.Error(diff)
		}
	})
}

func wantRefused(t *testing.T, r *nodetest.Rig, result ledger.Result, text string) {
	t.Helper()
	r.Allocate(nodetest.Claim("refused", result))
	assert.ErrorContains(t, r.Sync().Refused["refused"], text)
	r.Deallocate("refused")
}

func TestIntegratedGPUIsShared(t *testing.T) {
	const address = "0000:00:02.0"
	simtest.Each(t, []sim.GPU{{Preset: "igpu", Kernel: sim.KernelI915Upstream}, {Preset: "igpu", Kernel: sim.KernelXe71}}, func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		r.Run("a", r.Share(address, 0, 600))
		wantRefused(t, r, r.Share(address, 0, 600), "400 millicores left")
		wantRefused(t, r, r.Share(address, 1, 100), "0 MiB left")

		apply(t, r, "memoryBudgetMiB: 4096")
		r.Run("b", r.Share(address, 3072, 100))
		wantRefused(t, r, r.Share(address, 2048, 100), "1024 MiB left")
	})
}

func TestSettingsReachClaims(t *testing.T) {
	simtest.Run(t, "a default VF size", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		apply(t, r, "defaultVFMemoryMiB: 3001")
		if _, got := r.Run("a", r.OneOf(0, first, 0, 0)); got[0].MemoryMiB != 3002 {
			t.Errorf("got %d MiB", got[0].MemoryMiB)
		}
	})
}
