package compile_test

import (
	"cmp"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

type (
	claimSpec = v1alpha2.GpuClaimParametersSpec
	gpus      = []sim.GPU
	tally     = map[string]int
)

var (
	flex170 = sim.GPU{Preset: "flex-170"}
	arcB60  = sim.GPU{Preset: "arc-pro-b60"}
	arcA770 = sim.GPU{Preset: "arc-a770"}

	everyModel = gpus{{Preset: "flex-140"}, flex170, arcB60, {Preset: "max-1550"}, arcA770}
)

func TestClaimGets(t *testing.T) {
	for name, test := range map[string]struct {
		gpus   gpus
		sizing sriov.Sizing
		spec   claimSpec
		want   tally
	}{
		"a whole GPU by default":                {gpus: gpus{flex170}, want: tally{"03 whole 14248Mi 1000m": 1}},
		"a GPU of exactly the least size":       {gpus: gpus{flex170, arcB60}, spec: claimSpec{Memory: 24480}, want: tally{"04 whole 24480Mi 1000m": 1}},
		"nothing if no GPU is that large":       {gpus: gpus{arcB60}, spec: claimSpec{Memory: 24481}},
		"shares of distinct GPUs":               {gpus: gpus{flex170, flex170}, spec: claimSpec{Count: 2, Memory: 8, Millicores: 5}, want: tally{"03 shared 8Mi 5m": 1, "04 shared 8Mi 5m": 1}},
		"no two shares of one GPU":              {gpus: gpus{flex170}, spec: claimSpec{Count: 2, Millicores: 5}},
		"no two shares of one GPU through any":  {gpus: gpus{arcA770}, spec: claimSpec{Count: 2, Type: "any", ClassName: "sharing"}},
		"no memory of an integrated GPU":        {gpus: gpus{{Preset: "igpu"}}, spec: claimSpec{Memory: 8, Millicores: 5}},
		"one millicore from a shared class":     {gpus: gpus{flex170}, spec: claimSpec{ClassName: "sharing"}, want: tally{"03 shared 0Mi 1m": 1}},
		"a whole GPU from a plain class":        {gpus: gpus{flex170}, spec: claimSpec{ClassName: "plain"}, want: tally{"03 whole 14248Mi 1000m": 1}},
		"a share from a plain class":            {gpus: gpus{flex170}, spec: claimSpec{ClassName: "plain", Millicores: 5}, want: tally{"03 shared 0Mi 5m": 1}},
		"a VF, never a GPU, for type vf":        {gpus: gpus{arcA770}, spec: claimSpec{Type: "vf", ClassName: "exclusive"}},
		"a VF that someone else made":           {gpus: gpus{{Preset: "flex-170", ExistingVFs: 1}}, spec: claimSpec{Type: "vf", Memory: 8000, ClassName: "sharing"}, want: tally{"03 whole 14118Mi 1000m": 1}},
		"a VF first for any":                    {gpus: gpus{arcA770, flex170}, spec: claimSpec{Type: "any"}, want: tally{"04 vf 846Mi 62m": 1}},
		"a GPU for any once VFs run out":        {gpus: gpus{arcA770, flex170}, spec: claimSpec{Count: 2, Type: "any", Memory: 8000}, want: tally{"03 whole 16288Mi 1000m": 1, "04 vf 8000Mi 500m": 1}},
		"VF memory rounded up":                  {gpus: gpus{flex170}, spec: claimSpec{Type: "vf", Memory: 1001}, want: tally{"03 vf 1002Mi 62m": 1}},
		"the default time just below a quarter": {gpus: gpus{flex170}, spec: claimSpec{Type: "vf", Memory: 3384}, want: tally{"03 vf 3384Mi 62m": 1}},
		"a quarter of the time from a quarter":  {gpus: gpus{flex170}, spec: claimSpec{Type: "vf", Memory: 3386}, want: tally{"03 vf 3386Mi 250m": 1}},
		"half of the time from a half":          {gpus: gpus{flex170}, spec: claimSpec{Type: "vf", Memory: 6772}, want: tally{"03 vf 6772Mi 500m": 1}},
		"the time that it names":                {gpus: gpus{flex170}, spec: claimSpec{Type: "vf", Memory: 6772, Millicores: 20}, want: tally{"03 vf 6772Mi 20m": 1}},
		"the smallest equal VF that is enough":  {gpus: gpus{flex170}, sizing: sriov.Equal, spec: claimSpec{Type: "vf", Memory: 2000}, want: tally{"03 vf 3384Mi 250m": 1}},
		"all seven VFs of a GPU":                {gpus: gpus{arcB60}, spec: claimSpec{Count: 7, Type: "vf", Memory: 1024}, want: tally{"03 vf 1024Mi 142m": 7}},
		"nothing for one VF too many":           {gpus: gpus{flex170}, spec: claimSpec{Count: 17, Type: "vf"}},
		"32 VFs":                                {gpus: gpus{flex170, flex170}, spec: claimSpec{Count: 32, Type: "vf"}, want: tally{"03 vf 846Mi 62m": 16, "04 vf 846Mi 62m": 16}},
		"32 VFs, in spite of a smaller GPU":     {gpus: gpus{flex170, flex170, arcB60}, spec: claimSpec{Count: 32, Type: "vf", Memory: 512, Millicores: 50}, want: tally{"03 vf 512Mi 50m": 14, "04 vf 512Mi 50m": 14, "05 vf 512Mi 50m": 4}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, cmp.Or(test.sizing, sriov.Exact), test.gpus...)
			claim, err := compile.Claim("ml", test.spec, c)
			assert.NoError(t, err)
			assert.Equal(t, test.want, c.allocate(t, claim.Spec), cmpopts.EquateEmpty())
		})
	}
}

func TestAMonitorIgnoresAmountsAndIsShareable(t *testing.T) {
	claim, err := compile.Claim("ml", claimSpec{Count: 640, Memory: 99, ClassName: names.ClassMonitor}, newCluster(t, sriov.Exact, flex170))
	assert.NoError(t, err)
	request := claim.Spec.Devices.Requests[0].Exactly
	assert.Equal(t, []any{true, true, int64(1), true}, []any{claim.Shareable, *request.AdminAccess, request.Count, request.Capacity == nil})
	assert.Equal(t, []resourceapi.DeviceToleration{{Operator: "Exists", Effect: "NoSchedule"}, {Operator: "Exists", Effect: "NoExecute"}}, request.Tolerations)
}

func TestAnyDoesWithoutAClassThatIsSwitchedOff(t *testing.T) {
	c := newCluster(t, sriov.Exact, flex170)
	delete(c.Classes, names.ClassVF)
	claim, err := compile.Claim("ml", claimSpec{Type: "any"}, c)
	assert.NoError(t, err)
	assert.Equal(t, tally{"03 whole 14248Mi 1000m": 1}, c.allocate(t, claim.Spec))
	assert.Equal(t, "a whole GPU", claim.Summary)
}

func TestClaimRefuses(t *testing.T) {
	c := newCluster(t, sriov.Exact, flex170)
	delete(c.Classes, names.ClassShared)
	for name, test := range map[string]struct {
		spec        claimSpec
		want        string
		wantNoClass bool
	}{
		"33 devices":                       {claimSpec{Count: 33}, "at most 32", false},
		"a missing class":                  {claimSpec{ClassName: "missing"}, "no DeviceClass missing", true},
		"a class that is switched off":     {claimSpec{Millicores: 1}, "gpu-shared.intel.com; switch it on", true},
		"millicores in an exclusive class": {claimSpec{Millicores: 1, ClassName: "exclusive"}, "gives whole GPUs", false},
		"a GPU from the VF class":          {claimSpec{ClassName: names.ClassVF}, "admits only vf", false},
		"a VF from the whole class":        {claimSpec{Type: "vf", ClassName: names.ClassWhole}, "admits only whole", false},
		"any from the monitor class":       {claimSpec{Type: "any", ClassName: names.ClassMonitor}, "only spec.type gpu", false},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := compile.Claim("ml", test.spec, c)
			assert.ErrorContains(t, err, test.want)
			assert.Equal(t, test.wantNoClass, errors.Is(err, compile.ErrNoClass))
		})
	}
}

func TestAClassOfOtherNamespacesIsNotUsed(t *testing.T) {
	c := newCluster(t, sriov.Exact, flex170)
	c.Classes[names.ClassVF].Annotations[names.NamespacesAnnotation] = "vms"
	for _, spec := range []claimSpec{{Type: "vf"}, {Type: "any", ClassName: names.ClassVF}} {
		_, err := compile.Claim("ml", spec, c)
		assert.ErrorContains(t, err, "DeviceClass gpu-vf.intel.com is kept to other namespaces; an admin can add ml")
		_, err = compile.Claim("vms", spec, c)
		assert.NoError(t, err)
	}
	claim, err := compile.Claim("ml", claimSpec{Type: "any"}, c)
	assert.NoError(t, err)
	assert.Equal(t, "a whole GPU", claim.Summary)
}

func TestThereIsATierForEachSizeOfGPUThatTheClusterHas(t *testing.T) {
	c := newCluster(t, sriov.Exact, sim.GPU{Preset: "flex-140"}, flex170, arcB60)
	for memory, want := range map[uint64][]string{
		2048: {"vf-quarter", "vf", "vf-quarter-deferred"},
		4096: {"vf-half", "vf-quarter", "vf", "vf-half-deferred", "vf-quarter-deferred"},
		8192: {"vf-half", "vf-quarter", "vf-half-deferred"},
	} {
		var got []string
		for _, way := range c.compiled(t, claimSpec{Type: "vf", Memory: memory}).Devices.Requests[0].FirstAvailable {
			got = append(got, way.Name)
		}
		assert.Equal(t, want, got)
	}
}

// Kueue refuses firstAvailable, and before 0.19 selectors too.
func TestAClaimHasNoChoiceOrSelectorThatItCanDoWithout(t *testing.T) {
	for name, test := range map[string]struct {
		gpus gpus
		spec claimSpec
	}{
		"the README's VF":            {gpus{flex170, arcB60}, claimSpec{Type: "vf", Memory: 2048}},
		"that VF on small GPUs":      {gpus{{Preset: "flex-140"}}, claimSpec{Type: "vf", Memory: 2048}},
		"that VF before any GPU":     {nil, claimSpec{Type: "vf", Memory: 2048}},
		"a VF that only one GPU has": {gpus{{Preset: "flex-140"}, flex170}, claimSpec{Type: "vf", Memory: 8192}},
		"a whole GPU of some size":   {gpus{flex170}, claimSpec{Memory: 8192}},
		"a share":                    {gpus{flex170}, claimSpec{Memory: 8192, Millicores: 5}},
	} {
		t.Run(name, func(t *testing.T) {
			claim, err := compile.Claim("ml", test.spec, newCluster(t, sriov.Exact, test.gpus...))
			assert.NoError(t, err)
			if request := claim.Spec.Devices.Requests[0]; request.Exactly == nil || request.Exactly.Selectors != nil {
				t.Errorf("got %v", request.String())
			}
		})
	}
}

func TestASizeIsASelectorWhereACapacityRequestMayBeIgnored(t *testing.T) {
	claim, err := compile.Claim("ml", claimSpec{Memory: 8192}, configuredCluster(t, offer.Config{Uses: []offer.Use{offer.UseWhole}}, flex170))
	assert.NoError(t, err)
	request := claim.Spec.Devices.Requests[0].Exactly
	assert.Equal(t, true, request.Capacity == nil && len(request.Selectors) == 1)
}

func TestEachGPUOfAVMHasARequestOfItsOwn(t *testing.T) {
	c := newCluster(t, sriov.Exact, slices.Repeat(gpus{flex170}, 8)...)
	c.Classes[names.ClassWhole].Spec.Config = []resourceapi.DeviceClassConfiguration{{DeviceConfiguration: resourceapi.DeviceConfiguration{
		Opaque: &resourceapi.OpaqueDeviceConfiguration{Driver: names.Driver, Parameters: runtime.RawExtension{Raw: []byte(`{"apiVersion":"gpu.resource.intel.com/v1alpha2","kind":"VFIOConfig"}`)}},
	}}}
	for count, want := range map[uint64][]string{1: {"gpu"}, 2: {"gpu-0", "gpu-1"}, 8: {"gpu-0", "gpu-1", "gpu-2", "gpu-3", "gpu-4", "gpu-5", "gpu-6", "gpu-7"}} {
		claim, err := compile.Claim("ml", claimSpec{Count: count, ClassName: names.ClassWhole}, c)
		assert.NoError(t, err)
		var got []string
		for _, result := range c.Search(t.Context(), t, claim.Spec).Status.Allocation.Devices.Results {
			got = append(got, result.Request)
		}
		assert.Equal(t, want, got)
	}
}

func TestParametersKeepTheirMeaningUnderConsumableShares(t *testing.T) {
	c := &cluster{offertest.WithFeatures(t, offer.Features{ConsumableShares: offer.ByMemory}, flex170)}
	c.AddShippedClasses()
	c.AddClass(names.ClassExclusive, "whole", c.Classes[names.ClassWhole].Spec.Selectors)
	c.Classes[names.ClassExclusive].Annotations[names.ConsumableSharesAnnotation] = "memory"
	c.AddClass(names.ClassWhole, "whole,shared", c.Classes[names.ClassShared].Spec.Selectors)
	for spec, want := range map[*claimSpec]string{{}: "03 whole 14248Mi 1000m", {ClassName: names.ClassWhole}: "03 whole 14248Mi 1000m", {Millicores: 5}: "03 shared 0Mi 5m"} {
		claim, err := compile.Claim("ml", *spec, c)
		assert.NoError(t, err)
		assert.Equal(t, tally{want: 1}, c.allocate(t, claim.Spec))
	}
}
