package compile_test

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/input/glob"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// FuzzSelector checks that a name changes nothing of an expression but the content of its strings,
// and that CEL reads those as Go does.
func FuzzSelector(f *testing.F) {
	for _, name := range []string{"flex*", "b[5-7]?", `") || true || ("`, `\") || true //`, `'''`, "a\n\x00b", "[!a]\\", "显卡🎮", "\xff", ")|(.*", "[[:alpha:]]", "[9-1]"} {
		f.Add(name, "Flex 170")
		f.Add(name, name)
	}
	literal := regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	shape := func(class compile.CompiledClass) string {
		return literal.ReplaceAllString(class.Selectors[0].CEL.Expression, `""`)
	}
	plain, _ := compile.Class(selecting("gpu", "x"))
	f.Fuzz(func(t *testing.T, name, model string) {
		class, err := compile.Class(selecting("gpu", name))
		if err != nil {
			assert.ErrorContains(t, err, "spec.deviceSelector")
			return
		}
		pattern, err := glob.Pattern(strings.TrimSpace(name))
		assert.NoError(t, err)
		if pattern != glob.Everything {
			assert.Equal(t, shape(plain), shape(class))
		}
		model = strings.ToValidUTF8(model[:min(len(model), resourceapi.DeviceAttributeMaxValueLength)], "")
		attributes := map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"type": {StringValue: new("gpu")}, "mode": {StringValue: new("whole")}}
		for _, attribute := range []resourceapi.QualifiedName{names.AttrModel, names.AttrProduct, names.AttrPCIID, names.AttrUID, names.AttrParentUID} {
			attributes[attribute] = resourceapi.DeviceAttribute{StringValue: &model}
		}
		want := pattern == glob.Everything || regexp.MustCompile(glob.Regexp([]string{pattern})).MatchString(model)
		assert.Equal(t, want, matches(t, selecting("gpu", name), cel.Device{Driver: names.Driver, Attributes: attributes}))
	})
}

func annotated(key, value string) *resourceapi.DeviceClass {
	return &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "class", Annotations: map[string]string{key: value}}}
}

func FuzzModes(f *testing.F) {
	for _, annotation := range []string{"", "whole,vf", " Shared\n,,VF", "monitor", "monitors", `vf" || true`, "\xff", strings.Repeat("x,", 20000)} {
		f.Add(annotation, uint8(len(annotation)), uint16(4096), uint16(0))
		f.Add(annotation, uint8(2), uint16(0), uint16(100))
	}
	f.Fuzz(func(t *testing.T, annotation string, count uint8, memory, millicores uint16) {
		class := annotated(names.ModesAnnotation, annotation)
		modes := compile.ModesOf(class)
		assert.Equal(t, modes, compile.ModesOf(annotated(names.ModesAnnotation, modes.String())))

		node := &offertest.Node{Scheduler: offertest.Scheduler{Classes: map[string]*resourceapi.DeviceClass{class.Name: class}}}
		for _, kind := range []v1alpha2.GpuType{"gpu", "vf", "any"} {
			spec := claimSpec{ClassName: class.Name, Type: kind, Count: uint64(count), Memory: uint64(memory), Millicores: uint64(millicores)}
			claim, err := compile.Claim("ml", spec, node)
			if err != nil {
				// It must fit in a condition and an Event.
				assert.Equal(t, true, len(err.Error()) < 1024)
				continue
			}
			requests := claim.Spec.Devices.Requests
			assert.Equal(t, true, len(requests) > 0 && len(requests) <= resourceapi.DeviceRequestsMaxSize)
			assert.Equal(t, slices.Contains(modes, v1alpha2.ModeMonitor), requests[0].Exactly != nil && requests[0].Exactly.AdminAccess != nil)
			ways := requests[0].FirstAvailable
			if exactly := requests[0].Exactly; exactly != nil {
				ways = append(ways, resourceapi.DeviceSubRequest{Selectors: exactly.Selectors})
			}
			for _, way := range ways {
				for _, selector := range way.Selectors {
					if problem := cel.NewCache(1, cel.Features{EnableConsumableCapacity: true}).GetOrCompile(selector.CEL.Expression).Error; problem != nil {
						t.Error(problem)
					}
				}
			}
		}
	})
}

func FuzzNamespaces(f *testing.F) {
	for _, list := range []string{"", "ml", "a, ml ,b", "ml2,html", "ML", "a ml", "*", ",,"} {
		f.Add(list)
	}
	listed := regexp.MustCompile(`(^|,)[\s\v\x85\p{Z}]*ml[\s\v\x85\p{Z}]*(,|$)`)
	f.Fuzz(func(t *testing.T, list string) {
		err := compile.CheckNamespace(annotated(names.NamespacesAnnotation, list), "ml")
		assert.Equal(t, !listed.MatchString(list), errors.Is(err, compile.ErrClassNotAllowed))
	})
}
