package compile

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// Offers returns, for each node that has GPUs, its offers that a class admits.
type Offers func(*resourceapi.DeviceClass) [][]*resourceapi.Device

// Admitted returns those of each node's offers that a class selects. Nodes may have offers in common.
func Admitted(ctx context.Context, expressions *cel.Cache, class *resourceapi.DeviceClass, nodes [][]*resourceapi.Device) [][]*resourceapi.Device {
	admitted, verdicts := make([][]*resourceapi.Device, len(nodes)), map[*resourceapi.Device]bool{}
	for i, offers := range nodes {
		for _, offer := range offers {
			if _, known := verdicts[offer]; !known {
				verdicts[offer] = Selects(ctx, expressions, class.Spec.Selectors, offer)
			}
			if verdicts[offer] {
				admitted[i] = append(admitted[i], offer)
			}
		}
	}
	return admitted
}

// Selects takes a selector that fails as false.
func Selects(ctx context.Context, expressions *cel.Cache, selectors []resourceapi.DeviceSelector, offer *resourceapi.Device) bool {
	input := cel.Device{Driver: names.Driver, AllowMultipleAllocations: offer.AllowMultipleAllocations, Attributes: offer.Attributes, Capacity: offer.Capacity}
	return !slices.ContainsFunc(selectors, func(selector resourceapi.DeviceSelector) bool {
		compiled := expressions.GetOrCompile(ptr.Deref(selector.CEL, resourceapi.CELDeviceSelector{}).Expression)
		if compiled.Error != nil {
			return true
		}
		matches, _, _ := compiled.DeviceMatches(ctx, input)
		return !matches
	})
}

// reach is the most that the idle cluster could do for a claim.
type reach struct {
	offers int
	// onlyIntegrated is true if no offer is of a discrete GPU.
	onlyIntegrated bool
	// memory and millicores are the most for one device, and devices the most on one node.
	memory, millicores, devices uint64
	// alike is the most on one node that have in common what spec.same lists.
	alike uint64
}

// Unmet says why no node could meet the claim even if it were idle, and what to change. It is empty if
// one could, or if there are no GPUs to judge by.
func (c CompiledClaim) Unmet(offers Offers) string {
	spec := c.parameters
	r, judged := c.reach(offers)
	switch {
	case !judged || r.alike >= spec.Count:
		return ""
	case r.devices >= spec.Count:
		return fmt.Sprintf("spec.count is %d, and the most with the same %s that one node has room for is %d; lower it, or ask for less in spec.same",
			spec.Count, Same(spec.Same), r.alike)
	case r.offers == 0:
		return fmt.Sprintf("no node offers %s in DeviceClass %s", map[v1alpha2.Mode]string{
			v1alpha2.ModeWhole: "a whole GPU", v1alpha2.ModeShared: "a share", v1alpha2.ModeVF: "a VF",
		}[c.ways[0].mode], c.ways[0].class.Name)
	case r.memory == 0 && spec.Memory > 0 && r.onlyIntegrated:
		return "the GPUs are integrated, and have no memory of their own; remove spec.memory, or give them a memoryBudgetMiB in the Helm value plugin.rules"
	case r.memory == 0 && spec.Memory > 0:
		return "no GPU's memory is known; remove spec.memory, or see kubectl gpu doctor"
	case spec.Memory > r.memory:
		return fmt.Sprintf("spec.memory is %d MiB, and the most that a GPU can give is %d; lower it", spec.Memory, r.memory)
	case r.devices == 0:
		return fmt.Sprintf("no GPU gives that much memory and time together, and the most time is %d millicores; lower spec.millicores", r.millicores)
	}
	return fmt.Sprintf("spec.count is %d, and the most that one node has room for is %d; lower it, or use several pods", spec.Count, r.devices)
}

// reach stops at the first node that would do.
func (c CompiledClaim) reach(offers Offers) (r reach, judged bool) {
	byWay := make([][][]*resourceapi.Device, len(c.ways))
	for i, w := range c.ways {
		byWay[i] = offers(w.class)
	}
	if len(byWay) == 0 {
		return r, false
	}
	r.onlyIntegrated = true
	for node := 0; node < len(byWay[0]) && r.alike < c.parameters.Count; node++ {
		perGPU, keys := map[string]uint64{}, map[string]string{}
		for i, w := range c.ways {
			for _, offer := range byWay[i][node] {
				if w.takes(offer) {
					uid := text(offer, names.AttrUID)
					perGPU[uid] = max(perGPU[uid], r.add(offer, c.parameters, w.mode))
					if key, usable := Same(c.parameters.Same).Key(offer); usable {
						keys[uid] = key
					}
				}
			}
		}
		var devices uint64
		for _, count := range perGPU {
			devices += count
		}
		r.devices = max(r.devices, devices)
		perKey := map[string]uint64{}
		for uid, key := range keys {
			perKey[key] += perGPU[uid]
			r.alike = max(r.alike, perKey[key])
		}
	}
	return r, len(byWay[0]) > 0
}

// takes is admits, for an offer at hand.
func (w way) takes(offer *resourceapi.Device) bool {
	mode := v1alpha2.Mode(text(offer, names.AttrMode))
	if mode == names.ModeVFIO && w.forVM {
		mode = v1alpha2.ModeWhole
	}
	return mode == w.mode || w.mode == v1alpha2.ModeVF && mode == v1alpha2.ModeWhole && text(offer, names.AttrType) == api.VfDeviceType
}

// add returns how many of a claim's devices an offer could give, at most.
func (r *reach) add(offer *resourceapi.Device, spec v1alpha2.GpuClaimParametersSpec, mode v1alpha2.Mode) uint64 {
	memory, allMemory := sizes(offer.Capacity[names.Memory])
	millicores, allMillicores := sizes(offer.Capacity[names.Millicores])
	r.offers++
	r.onlyIntegrated = r.onlyIntegrated && ptr.Deref(offer.Attributes[names.AttrIntegrated].BoolValue, false)
	r.memory, r.millicores = max(r.memory, memory>>20), max(r.millicores, millicores)
	if spec.Memory > memory>>20 || mode != v1alpha2.ModeWhole && spec.Millicores > millicores {
		return 0
	}
	_, count := sizes(offer.Capacity[names.VFs])
	if spec.Memory > 0 {
		count = min(count, allMemory>>20/spec.Memory)
	}
	return max(1, min(count, allMillicores/max(1, spec.Millicores)))
}

// sizes returns the most that one allocation can have of a capacity, and all together.
func sizes(capacity resourceapi.DeviceCapacity) (one, all uint64) {
	most := &capacity.Value
	if policy := capacity.RequestPolicy; policy != nil && policy.ValidRange != nil {
		most = cmp.Or(policy.ValidRange.Max, most)
	} else if policy != nil && len(policy.ValidValues) > 0 {
		most = &policy.ValidValues[len(policy.ValidValues)-1]
	}
	return uint64(most.Value()), uint64(capacity.Value.Value())
}

func text(offer *resourceapi.Device, attribute resourceapi.QualifiedName) string {
	return ptr.Deref(offer.Attributes[attribute].StringValue, "")
}
