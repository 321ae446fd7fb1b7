package compile

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Same is what all devices of a claim have in common.
type Same []v1alpha2.GpuProperty

// Properties returns all that a claim can name.
func Properties() Same {
	return Same{v1alpha2.PropertyModel, v1alpha2.PropertyNUMANode, v1alpha2.PropertyPCIeRoot}
}

// attributeOf returns one that every offer has, as a slice names it. The attribute model would not do, since it
// is Unknown for all GPUs that are not in the catalogue.
func attributeOf(property v1alpha2.GpuProperty) resourceapi.QualifiedName {
	switch property {
	case v1alpha2.PropertyNUMANode:
		return names.AttrNUMANode
	case v1alpha2.PropertyPCIeRoot:
		return deviceattribute.StandardDeviceAttributePCIeRoot
	}
	return names.AttrPCIID
}

// sameOf has each property once, in one order, and none for a single device.
func sameOf(spec v1alpha2.GpuClaimParametersSpec) (Same, error) {
	for _, property := range spec.Same {
		if !slices.Contains(Properties(), property) {
			return nil, fmt.Errorf("spec.same has %.64q, and takes only %s", property, Properties())
		}
	}
	return slices.DeleteFunc(Properties(), func(property v1alpha2.GpuProperty) bool {
		return spec.Count == 1 || !slices.Contains(spec.Same, property)
	}), nil
}

func (s Same) constraints() (constraints []resourceapi.DeviceConstraint) {
	for _, property := range s {
		name := string(attributeOf(property))
		if !strings.Contains(name, "/") {
			name = string(*qualified(name))
		}
		constraints = append(constraints, resourceapi.DeviceConstraint{MatchAttribute: new(resourceapi.FullyQualifiedName(name))})
	}
	return constraints
}

// CutSame returns what a claim's devices must have in common, and the claim without that. These constraints come
// first, which tells them from the one that keeps a large claim to one model.
func CutSame(claim resourceapi.DeviceClaim) (same Same, rest resourceapi.DeviceClaim) {
	known := Properties().constraints()
	for len(claim.Constraints) > 0 && len(claim.Constraints[0].Requests) == 0 {
		i := slices.IndexFunc(known, func(c resourceapi.DeviceConstraint) bool {
			return ptr.Equal(c.MatchAttribute, claim.Constraints[0].MatchAttribute)
		})
		if i < 0 {
			break
		}
		same, claim.Constraints = append(same, Properties()[i]), claim.Constraints[1:]
	}
	return same, claim
}

// Key is equal for offers that can be in one claim. One that lacks an attribute, as those of an earlier release's
// plugin do, can be in none.
func (s Same) Key(offer *resourceapi.Device) (key string, usable bool) {
	for _, property := range s {
		value, has := offer.Attributes[attributeOf(property)]
		if !has {
			return "", false
		}
		key += fmt.Sprintf("%q%d", ptr.Deref(value.StringValue, ""), ptr.Deref(value.IntValue, 0))
	}
	return key, true
}

// String lists the properties as a sentence would.
func (s Same) String() (text string) {
	for i, property := range s {
		switch {
		case i == 0:
		case i == len(s)-1:
			text += " and "
		default:
			text += ", "
		}
		text += string(property)
	}
	return text
}
