package quota

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

type market struct{ *offertest.Node }

func newMarket(t *testing.T, gpus string, sizing sriov.Sizing) market {
	t.Helper()
	m := market{offertest.FromList(t, gpus, sizing)}
	m.AddShippedClasses()
	for _, class := range slices.Collect(maps.Values(m.Classes)) {
		m.Classes[class.Annotations[names.ModesAnnotation]] = class
	}
	m.AddClass("all", "", nil)
	return m
}

func (m market) prices() *Prices {
	var offers []*resourceapi.Device
	for _, slice := range m.Slices() {
		for i := range slice.Spec.Devices {
			offers = append(offers, &slice.Spec.Devices[i])
		}
	}
	state := &v1alpha2.GpuAllocationState{Spec: v1alpha2.GpuAllocationStateSpec{AllocatableDevices: m.Offers.Allocatable()}}
	return &Prices{
		Nodes: [][]*resourceapi.Device{offers}, Class: m.Class, State: func(string) *v1alpha2.GpuAllocationState { return state },
		CEL: cel.NewCache(10, cel.Features{EnableConsumableCapacity: true}),
	}
}

// specOf fills in what the API server would.
func specOf(t *testing.T, requests string) (spec resourceapi.ResourceClaimSpec) {
	t.Helper()
	assert.NoError(t, yaml.UnmarshalStrict([]byte("["+requests+"]"), &spec.Devices.Requests))
	for i := range spec.Devices.Requests {
		request := &spec.Devices.Requests[i]
		if request.Name = fmt.Sprint("r", i); request.Exactly != nil && request.Exactly.AllocationMode == "" {
			request.Exactly.AllocationMode, request.Exactly.Count = resourceapi.DeviceAllocationModeExactCount, max(1, request.Exactly.Count)
		}
	}
	return spec
}

func TestTheMostThatAClaimCouldGet(t *testing.T) {
	m := newMarket(t, "flex-170:2,arc-pro-b60", sriov.Exact)
	memory := map[string]int64{}
	for _, gpu := range m.Offers.Allocatable() {
		memory[gpu.Model] = int64(gpu.Memory) << 20
	}
	flex, b60 := memory["0x56c0"], memory["0xe211"]
	selecting := func(expression string) string {
		return "{exactly: {deviceClassName: whole, selectors: [{cel: {expression: '" + expression + "'}}]}}"
	}
	for name, c := range map[string]struct {
		requests string
		want     Amounts
	}{
		"the largest whole GPU":       {"{exactly: {deviceClassName: whole}}", Amounts{b60, 1000, 0}},
		"all of a GPU for a minimum":  {"{exactly: {deviceClassName: whole, capacity: {requests: {memory: 1Gi}}}}", Amounts{b60, 1000, 0}},
		"only what it selects":        {selecting(`device.attributes["gpu.intel.com"].pciId == "0x56c0"`), Amounts{flex, 1000, 0}},
		"each of a count":             {"{exactly: {deviceClassName: whole, count: 2}}", Amounts{2 * b60, 2000, 0}},
		"all of a node":               {"{exactly: {deviceClassName: whole, allocationMode: All}}", Amounts{2*flex + b60, 3000, 0}},
		"a share's size":              {"{exactly: {deviceClassName: shared, capacity: {requests: {memory: 1Gi, millicores: 100}}}}", Amounts{1 << 30, 100, 0}},
		"a share's defaults":          {"{exactly: {deviceClassName: shared}}", Amounts{0, 1, 0}},
		"the sum of its requests":     {"{exactly: {deviceClassName: shared}}, {exactly: {deviceClassName: whole}}", Amounts{b60, 1001, 0}},
		"the worst of each resource":  {"{firstAvailable: [{deviceClassName: vf}, {deviceClassName: whole}]}", Amounts{b60, 1000, 1}},
		"a class with no selector":    {"{exactly: {deviceClassName: all}}", Amounts{b60, 1000, 1}},
		"nothing for a monitor":       {requests: "{exactly: {deviceClassName: monitor}}"},
		"nothing for admin access":    {requests: "{exactly: {deviceClassName: whole, adminAccess: true}}"},
		"nothing for a missing class": {requests: "{exactly: {deviceClassName: missing}}"},
		"nothing for too much":        {requests: "{exactly: {deviceClassName: shared, capacity: {requests: {memory: 9Ei}}}}"},
		"nothing for a bad selector":  {requests: selecting("device.")},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, m.prices().Most(t.Context(), specOf(t, c.requests))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNoAllocationCostsMoreThanItsChargeOrOtherThanItsReservation(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 1))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	request := func() string {
		return fmt.Sprintf("{exactly: {deviceClassName: %s, count: %d, capacity: {requests: {%s%s}}}}", pick("whole", "shared", "vf", "vf", "all"), 1+random.IntN(2),
			pick("", fmt.Sprintf("memory: %dM, ", 1+random.IntN(16000))), pick("", fmt.Sprint("millicores: ", 1+random.IntN(1000))))
	}
	allocated := 0
	for _, sizing := range []sriov.Sizing{sriov.Exact, sriov.Equal} {
		m := newMarket(t, "flex-170,arc-pro-b60,flex-140", sizing)
		prices := m.prices()
		for range 150 {
			requests := request() + pick("", ", "+request())
			claim, reserved := m.Allocate(t, specOf(t, requests))
			if claim == nil || ledger.ClaimOn(offertest.Name, claim).Authorize() != nil {
				continue
			}
			allocated++
			var want Amounts
			for _, device := range reserved {
				want = want.plus(Amounts{int64(device.Memory) << 20, int64(device.Millicores), oneIf(device.Mode == v1alpha2.ModeVF)})
			}
			if charge, cost := prices.Most(t.Context(), claim.Spec), prices.Of(t.Context(), claim); cost != want || !charge.covers(cost) {
				t.Errorf("%s: charged %v, then %v, and reserved %v", requests, charge, cost, want)
			}
		}
	}
	if allocated < 150 {
		t.Errorf("only %d claims were allocated", allocated)
	}
}
