package offer_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// published names the devices in the order in which the scheduler tries them, with their taints.
func published(set offer.Set, view offer.View) string {
	var all []string
	for _, slice := range set.Slices(view) {
		for _, device := range slice.Devices {
			name := short(device.Name)
			for _, taint := range device.Taints {
				name += strings.TrimPrefix(taint.Key, "gpu.intel.com") + ":" + string(taint.Effect)
			}
			all = append(all, name)
		}
	}
	return strings.Join(all, " ")
}

func TestSlices(t *testing.T) {
	two := machine{gpus: []sim.GPU{{Preset: "flex-170", Count: 2}}}
	const firstFirst = "03.0 04.0 03.0-shared 04.0-shared 03.0-vf16 03.0-vf15 04.0-vf16 04.0-vf15 03.0-admin 04.0-admin monitor"
	const secondFirst = "03.0 04.0 04.0-shared 03.0-shared 03.0-vf16 03.0-vf15 04.0-vf16 04.0-vf15 03.0-admin 04.0-admin monitor"
	const vfsOnFirst = "04.0 03.0 04.0-shared 03.0-shared 03.0-vf16 03.0-vf15 04.0-vf16 04.0-vf15 03.0-admin 04.0-admin monitor"
	const vfsOnSecond = "03.0 04.0 03.0-shared 04.0-shared 04.0-vf16 04.0-vf15 03.0-vf16 03.0-vf15 03.0-admin 04.0-admin monitor"
	uneven := offer.View{Features: allFeatures, Usage: map[string]offer.Usage{firstUID: {MemoryMiB: 10000, Millicores: 1}, secondUID: {Millicores: 500}}}
	hot := map[string]v1alpha2.TaintedGpu{firstUID: {Reasons: map[string]bool{"Hot": true}}}
	for name, test := range map[string]struct {
		machine
		view offer.View
		want string
	}{
		"packed puts a GPU in use first": {
			two, offer.View{Features: allFeatures, Usage: map[string]offer.Usage{secondUID: {Millicores: 1}}},
			secondFirst,
		},
		"packed puts the fullest memory first":    {two, uneven, firstFirst},
		"packed can go by millicores":             {machine{gpus: two.gpus, resource: offer.Millicores}, uneven, secondFirst},
		"balanced puts the emptiest memory first": {machine{gpus: two.gpus, policy: offer.Balanced}, uneven, secondFirst},
		"balanced can go by millicores":           {machine{gpus: two.gpus, policy: offer.Balanced, resource: offer.Millicores}, uneven, firstFirst},
		"if balanced, small equal VFs come first": {
			machine{gpus: two.gpus, equal: true, counts: []int{2, 8}, policy: offer.Balanced}, offer.View{Features: allFeatures, Usage: map[string]offer.Usage{secondUID: {Millicores: 500, VFCount: 2}}},
			"03.0 04.0 03.0-shared 04.0-shared 03.0-vf8 04.0-vf8 03.0-vf2 04.0-vf2 03.0-admin 04.0-admin monitor",
		},
		"if packed, they do among the GPUs in use": {
			machine{gpus: two.gpus, equal: true, counts: []int{2, 8}},
			offer.View{Features: allFeatures, Usage: map[string]offer.Usage{firstUID: {MemoryMiB: 6770, VFCount: 2}, secondUID: {MemoryMiB: 1692, VFCount: 8}}},
			"03.0 04.0 03.0-shared 04.0-shared 03.0-vf8 04.0-vf8 03.0-vf2 04.0-vf2 03.0-admin 04.0-admin monitor",
		},
		"whole GPUs and shares avoid lingering VFs": {two, offer.View{Features: allFeatures, WithVFs: sets.New(firstUID)}, vfsOnFirst},
		"they do so before the last VF has ended":   {two, offer.View{Features: allFeatures, Usage: map[string]offer.Usage{firstUID: {Millicores: 62, VFCount: 16}}}, vfsOnFirst},
		"VFs go where VFs linger":                   {two, offer.View{Features: allFeatures, WithVFs: sets.New(secondUID)}, vfsOnSecond},
		"they do so if balanced too":                {machine{gpus: two.gpus, policy: offer.Balanced}, offer.View{Features: allFeatures, WithVFs: sets.New(secondUID)}, vfsOnSecond},
		"VFs in use outrank those that linger": {
			two, offer.View{Features: allFeatures, WithVFs: sets.New(firstUID, secondUID), Usage: map[string]offer.Usage{secondUID: {Millicores: 62, VFCount: 16}}}, vfsOnSecond,
		},
		"an integrated GPU comes last": {
			machine{gpus: []sim.GPU{{Preset: "igpu"}, flex[0]}}, offer.View{Features: allFeatures},
			"03.0 00.0 03.0-shared 00.0-shared 03.0-vf16 03.0-vf15 00.0-vf7 03.0-admin 00.0-admin monitor",
		},
		"a taint covers every offer of its GPU and no other": {
			two, offer.View{Features: allFeatures, Taints: hot},
			"03.0/Hot:NoSchedule 04.0 03.0-shared/Hot:NoSchedule 04.0-shared 03.0-vf16/Hot:NoSchedule 03.0-vf15/Hot:NoSchedule 04.0-vf16 04.0-vf15 03.0-admin/Hot:NoSchedule 04.0-admin monitor",
		},
		"a taint covers foreign VFs": {
			machine{gpus: divided}, offer.View{Features: offer.Features{Taints: true}, Taints: hot}, "03.1/Hot:NoSchedule 03.2/Hot:NoSchedule monitor",
		},
		"an entry with no reason taints too": {
			machine{gpus: flex}, offer.View{Features: offer.Features{Taints: true}, Taints: map[string]v1alpha2.TaintedGpu{firstUID: {}}}, "03.0/Tainted:NoSchedule monitor",
		},
		"without taints, a tainted GPU is withdrawn": {two, offer.View{Taints: hot}, "04.0 monitor"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := published(test.build(t), test.view); got != test.want {
				t.Errorf("\ngot  %s\nwant %s", got, test.want)
			}
		})
	}
	t.Run("a retired offer is tainted", func(t *testing.T) {
		set := offer.Merge(machine{gpus: flex, noSharing: true}.build(t), nil, nil)
		if got := published(set, offer.View{Features: allFeatures}); got != "03.0/Retired:NoSchedule monitor" {
			t.Error(got)
		}
	})
	t.Run("a node without GPUs has no monitor", func(t *testing.T) {
		if got := published(nil, offer.View{Features: allFeatures}); got != "" {
			t.Error(got)
		}
	})
	t.Run("without sharing there are no counters", func(t *testing.T) {
		if pool := two.build(t).Slices(offer.View{}); len(pool) != 1 || pool[0].Devices[0].ConsumesCounters != nil {
			t.Errorf("got %+v", pool)
		}
	})
}

func TestSlicesKeepWithinTheLimitsOfTheAPI(t *testing.T) {
	set := machine{gpus: []sim.GPU{{Preset: "flex-170", Count: 30}, {Preset: "max-1550", ExistingVFs: 63}}, counts: []int{1, 2, 3, 4, 5, 6}}.build(t)
	reasons := map[string]bool{}
	for i := range 40 {
		reasons["too hot!"+strings.Repeat("ö", i)] = true
	}
	pool := set.Slices(offer.View{Features: allFeatures, Taints: map[string]v1alpha2.TaintedGpu{firstUID: {Reasons: reasons}}})
	counters, sliceOf, devices := sets.New[string](), map[string]int{}, sets.New[string]()
	for i, slice := range pool {
		if len(slice.Devices) > resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures || len(slice.SharedCounters) > resourceapi.ResourceSliceMaxCounterSets ||
			len(slice.Devices) > 0 && len(slice.SharedCounters) > 0 {
			t.Errorf("slice %d has %d devices and %d counter sets", i, len(slice.Devices), len(slice.SharedCounters))
		}
		for _, set := range slice.SharedCounters {
			counters.Insert(set.Name)
		}
		for _, device := range slice.Devices {
			devices.Insert(device.Name)
			if len(device.Taints) > resourceapi.DeviceTaintsMaxLength {
				t.Errorf("%s has %d taints", device.Name, len(device.Taints))
			}
			for _, taint := range device.Taints {
				if problems := validation.IsQualifiedName(taint.Key); len(problems) > 0 {
					t.Errorf("%s: %v", taint.Key, problems)
				}
			}
			for _, consumed := range device.ConsumesCounters {
				if earlier, seen := sliceOf[consumed.CounterSet]; seen && earlier != i || !strings.HasPrefix(device.Name, consumed.CounterSet) {
					t.Errorf("%s in slice %d consumes %s of slice %d", device.Name, i, consumed.CounterSet, earlier)
				}
				sliceOf[consumed.CounterSet] = i
			}
		}
	}
	if len(devices) != 30*9+63*3+1 || len(counters) != 30+63 || !counters.Equal(sets.KeySet(sliceOf)) {
		t.Errorf("got %d devices and %d counter sets, of which %d are consumed", len(devices), len(counters), len(sliceOf))
	}
}

func TestEveryOfferIsWellFormed(t *testing.T) {
	simtest.Each(t, simtest.Every(), func(t *testing.T, gpu sim.GPU) {
		gpu.NUMANode = new(-1)
		for _, equal := range []bool{false, true} {
			set := machine{gpus: []sim.GPU{gpu, {Preset: "flex-170", ExistingVFs: 1, NUMANode: gpu.NUMANode}}, equal: equal}.build(t)
			for _, gpu := range set {
				if len(gpu.Offers) > 5 {
					t.Errorf("%s has %d offers by default", gpu.UID, len(gpu.Offers))
				}
			}
			devices := set.Slices(offer.View{Features: allFeatures})[0].Devices
			want := slices.Sorted(maps.Keys(devices[0].Attributes))
			for _, device := range devices {
				if device.Name == names.MonitorOffer {
					delete(device.Attributes, names.AttrDrivers)
				}
				_, memory := device.Capacity["memory"]
				_, millicores := device.Capacity["millicores"]
				// One place is for the standard numaNode, which these GPUs lack.
				if got := slices.Sorted(maps.Keys(device.Attributes)); !slices.Equal(got, want) || !memory || !millicores ||
					len(got)+1+len(device.Capacity) > resourceapi.ResourceSliceMaxAttributesAndCapacitiesPerDevice {
					t.Errorf("%s has %v and %v", device.Name, got, device.Capacity)
				}
				for name, capacity := range device.Capacity {
					if policy := capacity.RequestPolicy; policy != nil && policy.ValidRange != nil {
						least, most, step, usual := policy.ValidRange.Min.Value(), policy.ValidRange.Max.Value(), policy.ValidRange.Step.Value(), policy.Default.Value()
						if usual < least || usual > most || max(most, least+step) > capacity.Value.Value() || (most-least)%step != 0 || (usual-least)%step != 0 {
							t.Errorf("the API server would refuse %s of %s: %v", name, device.Name, policy)
						}
					}
				}
			}
		}
	})
}

func TestOnlyAnIdleGPUBehindALargerOneIsDeferred(t *testing.T) {
	const b60 = "0000:04:00.0-0xe211"
	mixed := []sim.GPU{flex[0], {Preset: "arc-pro-b60"}}
	inUse := offer.Usage{MemoryMiB: 1024, Millicores: 100, VFCount: 7}
	for name, test := range map[string]struct {
		machine
		view offer.View
		want string
	}{
		"behind VFs in use":        {machine{gpus: mixed}, offer.View{Usage: map[string]offer.Usage{b60: inUse}}, "03.0-vf16 03.0-vf15"},
		"behind VFs that linger":   {machine{gpus: mixed}, offer.View{WithVFs: sets.New(b60)}, "03.0-vf16 03.0-vf15"},
		"not while it is in use":   {machine{gpus: mixed}, offer.View{Usage: map[string]offer.Usage{b60: inUse, firstUID: {Millicores: 62, VFCount: 16}}}, ""},
		"not on an idle node":      {machine{gpus: []sim.GPU{mixed[1], mixed[0]}}, offer.View{}, ""},
		"not behind its own model": {machine{gpus: []sim.GPU{flex[0], flex[0]}}, offer.View{Usage: map[string]offer.Usage{secondUID: inUse}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			test.view.Features = allFeatures
			var got []string
			for _, device := range test.build(t).Slices(test.view)[0].Devices {
				if *device.Attributes[names.AttrDeferred].BoolValue {
					got = append(got, short(device.Name))
				}
			}
			assert.Equal(t, test.want, strings.Join(got, " "))
		})
	}
}
