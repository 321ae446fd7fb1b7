package offer_test

import (
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// onFirst is a rule for the first GPU alone.
type onFirst offer.Config

func (c onFirst) For(gpu discovery.GPU) offer.Config {
	if gpu.Address == simtest.First {
		return offer.Config(c)
	}
	return offer.Config{}
}

func configured(t *testing.T, gpus []sim.GPU, config onFirst) (set offer.Set, reasons string) {
	t.Helper()
	inventory, err := discovery.Scan(simtest.Boot(t, gpus...).DRM())
	assert.NoError(t, err)
	set, findings := offer.Build(inventory, nil, func(string) bool { return false }, config, offer.Features{Sharing: true, Taints: true, VFIO: true})
	for _, finding := range findings {
		if reasons += " " + finding.Reason; finding.PCIAddress == "" || finding.Cause == "" || finding.Cure == "" {
			t.Errorf("%+v is incomplete", finding)
		}
	}
	return set, strings.TrimSpace(reasons)
}

func TestWhatIsNotOfferedIsExplained(t *testing.T) {
	for name, test := range map[string]struct {
		gpus            []sim.GPU
		config          onFirst
		offers, reasons string
	}{
		"an excluded GPU":            {flex, onFirst{Exclude: true}, "", "ExcludedBySettings"},
		"the VFs of an excluded GPU": {divided, onFirst{Exclude: true}, "", "ExcludedBySettings ExcludedBySettings ExcludedBySettings"},
		"forbidden modes":            {flex, onFirst{Uses: []offer.Use{offer.UseShared}}, "03.0-shared", "LimitedBySettings"},
		"an impossible count":        {flex, onFirst{VFCounts: []int{2, 32}}, "03.0 03.0-shared 03.0-vf2", "SettingNotPossible"},
		"a default for equal VFs":    {flex, onFirst{VFCounts: []int{2}, DefaultVF: sriov.Size{MemoryMiB: 512}}, "03.0 03.0-shared 03.0-vf2", "SettingNotPossible"},
		"a GPU with foreign VFs":     {divided, onFirst{}, "03.1 03.1-shared 03.2 03.2-shared", "ForeignVFs VFScrubUnknown VFScrubUnknown"},
		"a BIOS with no room":        {[]sim.GPU{{Preset: "flex-170", BIOSWithoutVFSpace: true}}, onFirst{}, "03.0 03.0-shared", "NoVFAddressSpace"},
	} {
		t.Run(name, func(t *testing.T) {
			if set, reasons := configured(t, test.gpus, test.config); listed(set) != test.offers || reasons != test.reasons {
				t.Errorf("got offers %q and findings %q", listed(set), reasons)
			}
		})
	}
}

func TestSettingsReachTheSlices(t *testing.T) {
	set, _ := configured(t, flex, onFirst{Sizing: sriov.Exact, MaxShares: 3, MemoryBudgetMiB: 4096, DefaultVF: sriov.Size{MemoryMiB: 1 << 20, Millicores: 300}})
	devices := set.Slices(offer.View{Features: allFeatures})[0].Devices
	whole, shared, vf := devices[0], devices[1], devices[2]
	memory := vf.Capacity[names.Memory].RequestPolicy
	for what, holds := range map[string]bool{
		"the budget leaves the whole GPU its size": whole.Capacity[names.Memory].Value.Equal(names.MiB(14248)),
		"the budget limits shares":                 shared.Capacity[names.Memory].Value.Equal(names.MiB(4096)),
		"shares are capped":                        shared.Capacity[names.Shares].Value.Equal(names.Count(3)),
		"the default time is set":                  vf.Capacity[names.Millicores].RequestPolicy.Default.Equal(names.Count(300)),
		"too large a default is the largest size":  memory.Default.Equal(*memory.ValidRange.Max),
		"all but shares are for VMs too":           *whole.Attributes[names.AttrVFIO].BoolValue && *vf.Attributes[names.AttrVFIO].BoolValue && !*shared.Attributes[names.AttrVFIO].BoolValue,
	} {
		if !holds {
			t.Errorf("it is not true that %s", what)
		}
	}
}
