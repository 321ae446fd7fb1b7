package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// leastMemory finds the size in a selector such as the controller writes for a whole GPU.
var leastMemory = regexp.MustCompile(`memory\.compareTo\(quantity\(["']([0-9.]+[A-Za-z]*)["']\)\) *>= *0`)

// candidate is an offer that a request selects.
type candidate struct {
	node, gpu string
	mode      v1alpha2.Mode
	way       resourceapi.DeviceSubRequest
	// taint is the key of one that the request does not tolerate.
	taint string
	// rival is the offer that has the GPU, if that keeps this one from being allocated.
	rival *resourceapi.Device
	// short is the first capacity that the offer has too little of, and free what it has of that.
	short resourceapi.QualifiedName
	free  int64
}

func (c candidate) fits() bool { return c.taint == "" && c.rival == nil && c.short == "" }

func (c candidate) String() string { return c.gpu + " on " + c.node }

func text(device *resourceapi.Device, attribute resourceapi.QualifiedName) string {
	return ptr.Deref(device.Attributes[attribute].StringValue, "")
}

// explainRequest adds the nearest misses of a request that cannot be met even alone.
func (s *search) explainRequest(ctx context.Context, ways []resourceapi.DeviceSubRequest, nodes []*corev1.Node) {
	byMode, modes := map[v1alpha2.Mode][]candidate{}, []v1alpha2.Mode(nil)
	for _, way := range ways {
		candidates := s.candidates(ctx, way, nodes)
		if enough(candidates, way) {
			return
		}
		for _, c := range candidates {
			if byMode[c.mode] = append(byMode[c.mode], c); !slices.Contains(modes, c.mode) {
				modes = append(modes, c.mode)
			}
		}
	}
	if len(modes) == 0 {
		s.explainNoMatch(ctx, ways[len(ways)-1], nodes)
	}
	for i, mode := range modes {
		s.explainMiss(map[bool]string{true: "needs ", false: "or else it needs "}[i == 0], byMode[mode])
	}
}

func enough(candidates []candidate, way resourceapi.DeviceSubRequest) bool {
	if way.AllocationMode == resourceapi.DeviceAllocationModeAll {
		return slices.ContainsFunc(candidates, func(c candidate) bool {
			return !slices.ContainsFunc(candidates, func(other candidate) bool { return other.node == c.node && !other.fits() })
		})
	}
	_, most := mostFree(candidates)
	return most >= max(1, way.Count)
}

// mostFree returns the node with the most GPUs that fit.
func mostFree(candidates []candidate) (node string, most int64) {
	counts, seen := map[string]int64{}, map[string]bool{}
	for _, c := range candidates {
		if c.fits() && !seen[c.String()] {
			seen[c.String()] = true
			if counts[c.node]++; counts[c.node] > most {
				node, most = c.node, counts[c.node]
			}
		}
	}
	return node, most
}

func (s *search) candidates(ctx context.Context, way resourceapi.DeviceSubRequest, nodes []*corev1.Node) (found []candidate) {
	selectors := slices.Concat(named(s.Classes, way.DeviceClassName).Spec.Selectors, way.Selectors)
	for _, node := range nodes {
		offers := s.offersOf(node.Name)
		for _, device := range offers {
			if s.selects(ctx, selectors, device) {
				found = append(found, s.judge(node.Name, device, offers, way))
			}
		}
	}
	return found
}

func (s *search) offersOf(node string) (offers []*resourceapi.Device) {
	for _, slice := range s.Slices {
		if slice.Spec.Driver == names.Driver && slice.Spec.Pool.Name == node {
			for i := range slice.Spec.Devices {
				offers = append(offers, &slice.Spec.Devices[i])
			}
		}
	}
	return offers
}

// selects leaves it to the allocator to report a selector that fails.
func (s *search) selects(ctx context.Context, selectors []resourceapi.DeviceSelector, device *resourceapi.Device) bool {
	input := cel.Device{Driver: names.Driver, AllowMultipleAllocations: device.AllowMultipleAllocations, Attributes: device.Attributes, Capacity: device.Capacity}
	return !slices.ContainsFunc(selectors, func(selector resourceapi.DeviceSelector) bool {
		compiled := s.cel.GetOrCompile(ptr.Deref(selector.CEL, resourceapi.CELDeviceSelector{}).Expression)
		if compiled.Error != nil {
			return true
		}
		matches, _, _ := compiled.DeviceMatches(ctx, input)
		return !matches
	})
}

func (s *search) judge(node string, device *resourceapi.Device, offers []*resourceapi.Device, way resourceapi.DeviceSubRequest) candidate {
	c := candidate{node: node, gpu: cmp.Or(text(device, names.AttrPCIAddress), device.Name), mode: v1alpha2.Mode(text(device, names.AttrMode)), way: way}
	for _, taint := range device.Taints {
		tolerated := slices.ContainsFunc(way.Tolerations, func(t resourceapi.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) })
		if taint.Effect != resourceapi.DeviceTaintEffectNone && !tolerated {
			c.taint = strings.TrimPrefix(taint.Key, names.Driver+"/")
		}
	}
	divisible := ptr.Deref(device.AllowMultipleAllocations, false)
	for _, other := range offers {
		if text(other, names.AttrUID) == text(device, names.AttrUID) && (other != device || !divisible) && s.taken.Has(structured.MakeDeviceID(names.Driver, node, other.Name)) {
			c.rival = other
		}
	}
	consumed := s.held.AggregatedCapacity[structured.MakeDeviceID(names.Driver, node, device.Name)]
	for _, name := range []resourceapi.QualifiedName{names.Memory, names.Millicores, names.VFs, names.Shares} {
		if capacity, has := device.Capacity[name]; has && c.short == "" {
			c.free = largest(capacity, ptr.Deref(consumed[name], resource.Quantity{}))
			if c.free < needed(capacity, way, name) {
				c.short = name
			}
		}
	}
	return c
}

// largest returns the most that one more allocation could get.
func largest(capacity resourceapi.DeviceCapacity, consumed resource.Quantity) int64 {
	left, policy := capacity.Value.Value()-consumed.Value(), capacity.RequestPolicy
	switch {
	case policy == nil:
		return left
	case policy.ValidRange == nil:
		// Our offers have one valid value.
		return map[bool]int64{true: policy.Default.Value()}[left >= policy.Default.Value()]
	}
	r := policy.ValidRange
	if left = min(left, cmp.Or(r.Max, &capacity.Value).Value()); left < r.Min.Value() {
		return 0
	}
	if r.Step != nil {
		left -= (left - r.Min.Value()) % r.Step.Value()
	}
	return left
}

func needed(capacity resourceapi.DeviceCapacity, way resourceapi.DeviceSubRequest, name resourceapi.QualifiedName) int64 {
	if asked := asked(way, name); asked > 0 || capacity.RequestPolicy == nil {
		return asked
	}
	return capacity.RequestPolicy.Default.Value()
}

func asked(way resourceapi.DeviceSubRequest, name resourceapi.QualifiedName) int64 {
	amount := ptr.Deref(way.Capacity, resourceapi.CapacityRequirements{}).Requests[name]
	return amount.Value()
}

// wish says what a request is for. It names millicores only if they are what is short, or all there is.
func wish(mode v1alpha2.Mode, way resourceapi.DeviceSubRequest, short resourceapi.QualifiedName) string {
	noun := cmp.Or(map[v1alpha2.Mode]string{v1alpha2.ModeWhole: "whole GPU", v1alpha2.ModeShared: "share", v1alpha2.ModeVF: "VF", v1alpha2.ModeMonitor: "monitor"}[mode], "device")
	words := "a " + noun
	if way.AllocationMode == resourceapi.DeviceAllocationModeAll {
		words = "every " + noun + " of a node"
	} else if way.Count > 1 {
		words = fmt.Sprintf("%d %ss", way.Count, noun)
	}
	var amounts []string
	if memory := asked(way, names.Memory); memory > 0 {
		amounts = append(amounts, amount(names.Memory, memory+1<<20-1))
	} else if least, found := minimum(way); found {
		amounts = append(amounts, "at least "+amount(names.Memory, least))
	}
	if millicores := asked(way, names.Millicores); millicores > 0 && (short == names.Millicores || amounts == nil) {
		amounts = append(amounts, amount(names.Millicores, millicores))
	}
	if amounts != nil {
		words += " of " + strings.Join(amounts, " and ")
	}
	return words
}

func minimum(way resourceapi.DeviceSubRequest) (bytes int64, found bool) {
	for _, selector := range way.Selectors {
		if match := leastMemory.FindStringSubmatch(ptr.Deref(selector.CEL, resourceapi.CELDeviceSelector{}).Expression); match != nil {
			least, err := resource.ParseQuantity(match[1])
			return least.Value(), err == nil
		}
	}
	return 0, false
}

func amount(name resourceapi.QualifiedName, value int64) string {
	if name == names.Memory {
		return names.Size(uint64(value) >> 20)
	}
	return fmt.Sprint(value, " millicores")
}

// explainMiss takes the candidates of one mode.
func (s *search) explainMiss(lead string, candidates []candidate) {
	// An offer that lacks only time or a slot is nearer than one that lacks memory.
	order := []resourceapi.QualifiedName{"", names.Millicores, names.VFs, names.Shares, names.Memory}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(slices.Index(order, a.short)-slices.Index(order, b.short), cmp.Compare(b.free, a.free))
	})
	first := func(matches func(candidate) bool) (candidate, bool) {
		i := slices.IndexFunc(candidates, matches)
		return candidates[max(0, i)], i >= 0
	}
	nearest, open := first(func(c candidate) bool { return c.taint == "" && c.rival == nil })
	lead += wish(nearest.mode, nearest.way, nearest.short) + "; "
	explained := false
	say := func(code Code, format string, args ...any) {
		s.add(code, "%s"+format, append([]any{lead}, args...)...)
		lead, explained = "", true
	}

	switch node, most := mostFree(candidates); {
	case !open:
	case most > 0 && nearest.way.AllocationMode != resourceapi.DeviceAllocationModeAll:
		say(CodeNoRoom, "the most GPUs with room on one node is %d, on %s", most, node)
	case nearest.short == names.Memory || nearest.short == names.Millicores:
		say(CodeNoRoom, "the most free is %s, on %s", amount(nearest.short, nearest.free), nearest.node)
	case nearest.short != "":
		say(CodeNoRoom, "%s has room, but all its %s are taken", nearest, map[bool]string{true: "VFs", false: "shares"}[nearest.short == names.VFs])
	}
	if c, found := first(func(c candidate) bool { return c.taint != "" && c.rival == nil && c.short == "" }); found {
		say(CodeTainted, "%s would do, but is tainted with %s", c, c.taint)
	}
	// A GPU that is in the right mode has been judged by its room.
	if c, found := first(func(c candidate) bool {
		return c.rival != nil && c.short == "" && c.taint == "" && text(c.rival, names.AttrMode) != string(c.mode)
	}); found {
		say(CodeModeConflict, "%s would do, but is %s, and a GPU is in one mode at a time", c, inUse(c.rival))
	} else if c, found := first(func(c candidate) bool { return c.rival != nil && c.short == "" && c.taint == "" }); found {
		say(CodeNoRoom, "%s would do, but is %s", c, inUse(c.rival))
	}
	switch c := candidates[0]; {
	case explained:
	case c.short == "":
		say(CodeTainted, "%s would do, but is in use and tainted with %s", c, c.taint)
	case c.short == names.Memory || c.short == names.Millicores:
		say(CodeNoRoom, "no GPU is free for it, and the most that one could give is %s, on %s", amount(c.short, c.free), c.node)
	default:
		say(CodeTainted, "%s is full, and tainted with %s", c, c.taint)
	}
}

func inUse(offer *resourceapi.Device) string {
	switch v1alpha2.Mode(text(offer, names.AttrMode)) {
	case v1alpha2.ModeShared:
		return "in use as shares"
	case v1alpha2.ModeVF:
		return fmt.Sprintf("divided into %d VFs", ptr.Deref(offer.Attributes[names.AttrVFCount].IntValue, 0))
	default:
		return "in use" + map[bool]string{true: " whole"}[offer.Name != names.MonitorOffer]
	}
}

func (s *search) explainNoMatch(ctx context.Context, way resourceapi.DeviceSubRequest, nodes []*corev1.Node) {
	class := named(s.Classes, way.DeviceClassName)
	var mode v1alpha2.Mode
	if modes := compile.ModesOf(class); len(modes) == 1 {
		mode = modes[0]
	}
	var largest candidate
	admitted := 0
	for _, node := range nodes {
		for _, device := range s.offersOf(node.Name) {
			if memory := device.Capacity[names.Memory].Value; s.selects(ctx, class.Spec.Selectors, device) {
				if admitted++; memory.Value() >= largest.free {
					largest = candidate{node: node.Name, free: memory.Value()}
				}
			}
		}
	}
	least, sized := minimum(way)
	if sized && mode == "" {
		mode = v1alpha2.ModeWhole
	}
	switch lead := "needs " + wish(mode, way, ""); {
	case admitted == 0 && !isOurs(class):
		// It is another driver's, and the allocator has the last word.
	case admitted == 0:
		s.add(CodeNoMatch, "%s; none of the %d nodes that it can go to offers one in class %s%s", lead, len(nodes), class.Name, s.hintAtOffers())
	case sized && largest.free < least:
		s.add(CodeNoRoom, "%s; the largest has %s, on %s", lead, amount(names.Memory, largest.free), largest.node)
	default:
		var expressions []string
		for _, selector := range way.Selectors {
			expressions = append(expressions, ptr.Deref(selector.CEL, resourceapi.CELDeviceSelector{}).Expression)
		}
		s.add(CodeNoMatch, "%s; none of the %d offers in class %s meets %s", lead, admitted, class.Name, strings.Join(expressions, " && "))
	}
}

func (s *search) hintAtOffers() string {
	for _, state := range s.States {
		if why := whyNoSharing(state); why != "" {
			return "; " + names.SharingOff + why
		}
	}
	return "; kubectl gpu doctor says which GPUs are left out"
}
