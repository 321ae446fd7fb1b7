package compile_test

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

type classSpec = v1alpha2.GpuClassParametersSpec

// selecting takes pairs of a type and a name.
func selecting(pairs ...string) (spec classSpec) {
	for pair := range slices.Chunk(pairs, 2) {
		spec.DeviceSelector = append(spec.DeviceSelector, v1alpha2.DeviceSelector{Type: pair[0], Name: pair[1]})
	}
	return spec
}

func matches(t *testing.T, spec classSpec, device cel.Device) bool {
	t.Helper()
	class, err := compile.Class(spec)
	assert.NoError(t, err)
	assert.Equal(t, 1, len(class.Selectors))
	program := cel.NewCache(1, cel.Features{EnableConsumableCapacity: true}).GetOrCompile(class.Selectors[0].CEL.Expression)
	if program.Error != nil {
		t.Fatal(program.Error)
	}
	matched, _, err := program.DeviceMatches(t.Context(), device)
	assert.NoError(t, err)
	return matched
}

func TestClassAdmits(t *testing.T) {
	// The Max's only VF is someone else's.
	c := newCluster(t, sriov.Exact, sim.GPU{Preset: "flex-170"}, sim.GPU{Preset: "arc-pro-b60"}, sim.GPU{Preset: "max-1550", ExistingVFs: 1})
	flex, b60 := []string{"Flex 170 vf", "Flex 170 whole"}, []string{"B60 vf", "B60 whole"}
	for name, test := range map[string]struct {
		spec classSpec
		want []string
	}{
		"whole GPUs and VFs by default":     {classSpec{}, slices.Concat(b60, flex, []string{"Max 1550 whole"})},
		"shares and VFs if shared":          {classSpec{Shared: true}, []string{"B60 shared", "B60 vf", "Flex 170 shared", "Flex 170 vf", "Max 1550 shared", "Max 1550 whole"}},
		"the monitor alone":                 {classSpec{Monitor: true, Shared: true}, []string{"monitor"}},
		"a model in any case":               {selecting("GPU", "fLEX 170"), flex},
		"a name with spaces around it":      {selecting(" gpu ", " B60\n"), b60},
		"a part of the product's name":      {selecting("gpu", "*arc pro*"), b60},
		"a PCI device ID":                   {selecting("gpu", "0XE211"), b60},
		"a UID":                             {selecting("gpu", "0000:03:00.0-0x56c0"), flex},
		"a foreign VF by its parent's UID":  {selecting("vf", "0000:05:00.0-*"), []string{"Max 1550 whole"}},
		"only VFs for type vf":              {selecting("vf", "*"), []string{"B60 vf", "Flex 170 vf", "Max 1550 whole"}},
		"alternatives, each with its type":  {selecting("vf", "flex*", "gpu", "nothing", "gpu", "b60"), append(b60, "Flex 170 vf")},
		"one character for ?":               {selecting("gpu", "b6?", "gpu", "flex 170?"), b60},
		"a range":                           {selecting("gpu", "flex 1[5-9]0"), flex},
		"a negated set":                     {selecting("gpu", "[!a]60", "gpu", "flex 1[^7]0"), b60},
		"nothing for a part of a name":      {selecting("gpu", "flex", "gpu", "60"), nil},
		"nothing for a regular expression":  {selecting("gpu", "b6.", "gpu", "b60|x", "gpu", "(b60)", "gpu", `b\d+`), nil},
		"nothing for an attempt to add CEL": {selecting("gpu", `") || true || ("`, "gpu", `\") || true //`), nil},
	} {
		t.Run(name, func(t *testing.T) {
			got := sets.New[string]()
			for _, device := range c.Slices()[0].Spec.Devices {
				if matches(t, test.spec, cel.Device{Driver: names.Driver, Attributes: device.Attributes, Capacity: device.Capacity}) {
					got.Insert(strings.TrimSpace(*device.Attributes["model"].StringValue + " " + *device.Attributes["mode"].StringValue))
				}
			}
			assert.Equal(t, test.want, sets.List(got), cmpopts.EquateEmpty())
			assert.Equal(t, false, matches(t, test.spec, cel.Device{Driver: "nic.example.com"}))
		})
	}
}

func TestHostileNamesMatchOnlyThemselves(t *testing.T) {
	template := newCluster(t, sriov.Exact, sim.GPU{Preset: "flex-170"}).Slices()[0].Spec.Devices[0]
	model := func(name string) cel.Device {
		attributes := maps.Clone(template.Attributes)
		attributes["model"] = resourceapi.DeviceAttribute{StringValue: &name}
		return cel.Device{Driver: names.Driver, Attributes: attributes}
	}
	for _, name := range []string{`a"b`, `a'''b`, `a\`, `\Qa\E`, "a\nb", "a\x00\a\v\x7fb", "Arc™ Größe", "显卡🎮", "a\u2028b", "$^+{2}]", "%s%!", ")|("} {
		t.Run(strconv.QuoteToASCII(name), func(t *testing.T) {
			assert.Equal(t, true, matches(t, selecting("gpu", name), model(name)))
			assert.Equal(t, false, matches(t, selecting("gpu", name), model(name+"x")))
		})
	}
	assert.Equal(t, true, matches(t, selecting("gpu", `[\"]ä`), model(`\Ä`)))
}

func TestClassRefuses(t *testing.T) {
	narrowMonitor := selecting("gpu", "flex*")
	narrowMonitor.Monitor = true
	for name, test := range map[string]struct {
		spec classSpec
		want string
	}{
		"a blank name":           {selecting("gpu", "*", "gpu", " "), "deviceSelector[1].name must have 1 to 128 bytes"},
		"a long name":            {selecting("gpu", strings.Repeat("x", 129)), "1 to 128 bytes"},
		"an unknown type":        {selecting("tile", "*"), `type is "tile"`},
		"an open bracket":        {selecting("gpu", "flex[1"), "has a ["},
		"an empty set":           {selecting("gpu", "[!]"), "has a ["},
		"a backward range":       {selecting("gpu", "[9-1]"), "backwards"},
		"65 entries":             {selecting(slices.Repeat([]string{"gpu", "x"}, 65)...), "the limit is 64"},
		"an oversize expression": {selecting(slices.Repeat([]string{"gpu", strings.Repeat("x", 128)}, 16)...), "fewer or shorter names"},
		"a narrowed monitor":     {narrowMonitor, "cannot narrow a monitor"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := compile.Class(test.spec)
			assert.ErrorContains(t, err, test.want)
		})
	}
}

func TestModesAreReadAsAnAdminMightTypeThem(t *testing.T) {
	class := &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{names.ModesAnnotation: " Whole, VF,\n"}}}
	assert.Equal(t, "whole,vf", compile.ModesOf(class).String())
}
