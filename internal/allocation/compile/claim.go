package compile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// requestName names the request of a compiled claim. Several are numbered from gpu-0.
const requestName = "gpu"

// ErrNoClass means that a DeviceClass that the parameters need does not exist.
var ErrNoClass = errors.New("there is no DeviceClass")

// Cluster is what a claim's meaning depends on.
type Cluster interface {
	// Class returns a DeviceClass, or nil.
	Class(name string) *resourceapi.DeviceClass
	// GPUs returns the devices of all nodes.
	GPUs() []v1alpha2.AllocatableGpu
}

// CompiledClaim is the content of a ResourceClaimTemplate.
type CompiledClaim struct {
	Spec resourceapi.ResourceClaimSpec
	// Shareable asks for a ResourceClaim as well.
	Shareable bool
	// Summary says in words what a pod will get.
	Summary string

	parameters v1alpha2.GpuClaimParametersSpec
	ways       []way
}

// Divides reports whether a share or a VF is asked for, at least as the first choice.
func (c CompiledClaim) Divides() bool { return len(c.ways) > 0 && c.ways[0].mode != v1alpha2.ModeWhole }

// way is one means of answering a request.
type way struct {
	mode  v1alpha2.Mode
	class *resourceapi.DeviceClass
	// narrow is true if the class admits other modes too.
	narrow bool
	// forVM is true if the class gives VFIO.
	forVM bool
}

// surroundings is what the form of a request depends on.
type surroundings struct {
	gpus []v1alpha2.AllocatableGpu
	// defaultsToAllMemory is true while a share that names no memory would book all of it.
	defaultsToAllMemory bool
}

// Claim compiles the GpuClaimParameters of a namespace. An error says what is wrong with them, or is
// ErrNoClass or ErrClassNotAllowed.
func Claim(namespace string, spec v1alpha2.GpuClaimParametersSpec, cluster Cluster) (CompiledClaim, error) {
	defaults := api.DefaultGpuClaimParametersSpec()
	spec.Count, spec.Type = cmp.Or(spec.Count, defaults.Count), cmp.Or(spec.Type, defaults.Type)

	ways, err := chooseWays(namespace, spec, cluster)
	switch {
	case err != nil:
		return CompiledClaim{}, err
	case ways[0].mode == v1alpha2.ModeMonitor:
		return monitorClaim(ways[0].class.Name), nil
	case spec.Count > resourceapi.AllocationResultsMaxSize:
		return CompiledClaim{}, fmt.Errorf("spec.count is %d, and Kubernetes allocates at most %d devices to a claim; use several claims",
			spec.Count, resourceapi.AllocationResultsMaxSize)
	}

	if spec.Same, err = sameOf(spec); err != nil {
		return CompiledClaim{}, err
	}

	claim := CompiledClaim{Shareable: spec.Shareable, Summary: summary(spec, ways), parameters: spec, ways: ways}
	around := surroundings{gpus: cluster.GPUs()}
	if class := cluster.Class(names.ClassExclusive); class != nil {
		around.defaultsToAllMemory = class.Annotations[names.ConsumableSharesAnnotation] == "memory"
	}
	switch first := ways[0]; {
	case first.mode == v1alpha2.ModeVF:
		groupings := groupingsOf(spec, around.gpus)
		claim.Spec.Devices = around.separateRequests(spec, ways, groupings)
		claim.Summary += tellGroups(groupings)
	case first.forVM:
		// KubeVirt takes one device from each request.
		claim.Spec.Devices = around.separateRequests(spec, ways, nil)
	default:
		// One request takes different offers, and a GPU has one of this mode.
		request := exactly(around.alternatives(spec, first, grouping{})[0])
		request.Count = int64(spec.Count)
		claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: requestName, Exactly: request}}
		claim.Spec.Devices.Constraints = Same(spec.Same).constraints()
	}
	return claim, nil
}

// chooseWays returns the ways to try, best first.
func chooseWays(namespace string, spec v1alpha2.GpuClaimParametersSpec, cluster Cluster) ([]way, error) {
	whole := names.ClassWhole
	if cluster.Class(names.ClassExclusive) != nil {
		whole = names.ClassExclusive
	}
	if spec.ClassName == names.ClassWhole {
		spec.ClassName = whole
	}
	if spec.ClassName != "" {
		class := cluster.Class(spec.ClassName)
		if class == nil || IsClosed(class) {
			return nil, fmt.Errorf("%w %s; create it, or see whether the GpuClassParameters of that name are Ready", ErrNoClass, spec.ClassName)
		}
		if err := CheckNamespace(class, namespace); err != nil {
			return nil, err
		}
		return waysInClass(spec, class)
	}
	wanted := []v1alpha2.Mode{v1alpha2.ModeVF, v1alpha2.ModeWhole}
	switch {
	case spec.Type == api.VfDeviceType:
		wanted = wanted[:1]
	case spec.Type == api.GpuDeviceType && spec.Millicores > 0:
		wanted = []v1alpha2.Mode{v1alpha2.ModeShared}
	case spec.Type == api.GpuDeviceType:
		wanted = wanted[1:]
	}
	var ways []way
	var refusal error
	for _, mode := range wanted {
		name := map[v1alpha2.Mode]string{v1alpha2.ModeWhole: whole, v1alpha2.ModeShared: names.ClassShared, v1alpha2.ModeVF: names.ClassVF}[mode]
		class, err := cluster.Class(name), fmt.Errorf("%w %s; switch it on in the Helm chart, or set spec.className", ErrNoClass, name)
		if class != nil {
			err = CheckNamespace(class, namespace)
		}
		refusal = cmp.Or(refusal, err)
		if err == nil {
			ways = append(ways, way{mode: mode, class: class})
		}
	}
	if len(ways) == 0 {
		return nil, refusal
	}
	return ways, nil
}

func waysInClass(spec v1alpha2.GpuClaimParametersSpec, class *resourceapi.DeviceClass) ([]way, error) {
	modes, forVM := ModesOf(class), ledger.GivesVFIO(class)
	if modes.admit(v1alpha2.ModeMonitor) {
		if spec.Type != api.GpuDeviceType {
			return nil, fmt.Errorf("class %s is for monitors, which take only spec.type gpu", spec.ClassName)
		}
		return []way{{mode: v1alpha2.ModeMonitor, class: class}}, nil
	}
	gpuMode := v1alpha2.ModeWhole
	if modes.admit(v1alpha2.ModeShared) && (!modes.admit(v1alpha2.ModeWhole) || spec.Type == api.GpuDeviceType && spec.Millicores > 0) {
		gpuMode = v1alpha2.ModeShared
	}
	var ways []way
	if spec.Type != api.GpuDeviceType && modes.admit(v1alpha2.ModeVF) {
		ways = append(ways, way{v1alpha2.ModeVF, class, len(modes) != 1, forVM})
	}
	if spec.Type != api.VfDeviceType && modes.admit(gpuMode) {
		ways = append(ways, way{gpuMode, class, len(modes) != 1, forVM})
	}
	switch {
	case len(ways) == 0:
		return nil, fmt.Errorf("spec.type is %s, and class %s admits only %.64s", spec.Type, spec.ClassName, modes)
	case spec.Type == api.GpuDeviceType && gpuMode == v1alpha2.ModeWhole && spec.Millicores > 0:
		return nil, fmt.Errorf("spec.millicores asks for a share, and class %s gives whole GPUs; remove it, or use a class with shared: true", spec.ClassName)
	}
	return ways, nil
}

func monitorClaim(class string) CompiledClaim {
	claim := CompiledClaim{Shareable: true, Summary: "every GPU of the node, to monitor; count, memory and millicores do not apply"}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: requestName, Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1, AdminAccess: new(true),
		// Eviction honours only a toleration that names its effect.
		Tolerations: []resourceapi.DeviceToleration{
			{Operator: resourceapi.DeviceTolerationOpExists, Effect: resourceapi.DeviceTaintEffectNoSchedule},
			{Operator: resourceapi.DeviceTolerationOpExists, Effect: resourceapi.DeviceTaintEffectNoExecute},
		},
	}}}
	return claim
}

// alternatives returns the subrequests for one device by one way, and for a VF in one grouping. Kueue refuses a
// choice between several, and before 0.19 any selector, so there are no more of either than the cluster's GPUs need.
func (s surroundings) alternatives(spec v1alpha2.GpuClaimParametersSpec, w way, g grouping) []resourceapi.DeviceSubRequest {
	var conditions []string
	if w.narrow {
		conditions = append(conditions, w.admits())
	}
	tiers := []tier{{name: string(w.mode), millicores: spec.Millicores}}
	switch w.mode {
	case v1alpha2.ModeWhole:
		tiers[0].millicores = 0
		if spec.Memory > 0 && !s.heedsCapacity() {
			conditions, spec.Memory = append(conditions, memoryIs(">=", spec.Memory)), 0
		}
	case v1alpha2.ModeShared:
		// The offer's default follows sharedDevNum.
		tiers[0].millicores = max(1, spec.Millicores)
	case v1alpha2.ModeVF:
		tiers = vfTiers(spec, g.gpus)
	}
	subrequests := make([]resourceapi.DeviceSubRequest, len(tiers))
	for i, t := range tiers {
		subrequests[i] = resourceapi.DeviceSubRequest{
			Name: t.name + g.suffix, DeviceClassName: w.class.Name, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1,
			Selectors: selectors(slices.Concat(conditions, g.conditions, t.conditions)...), Capacity: capacity(spec.Memory, t.millicores),
		}
		if w.mode == v1alpha2.ModeShared && s.defaultsToAllMemory {
			subrequests[i].Capacity.Requests[names.Memory] = names.MiB(spec.Memory)
		}
	}
	return subrequests
}

// heedsCapacity reports whether a capacity request is sure to filter whole GPUs. One that is offered in
// no other way may be in a cluster that drops the request, or be allocated by a scheduler that ignores it.
func (s surroundings) heedsCapacity() bool {
	heeded := false
	for _, gpu := range s.gpus {
		if len(gpu.Offers) == 1 && gpu.Offers[0].Mode == v1alpha2.ModeWhole {
			return false
		}
		heeded = heeded || len(gpu.Offers) > 0
	}
	return heeded
}

// admits returns the condition for the way's offers. A VM can also have a GPU that is bound to VFIO for good.
func (w way) admits() string {
	if !w.forVM {
		return admits(w.mode)
	}
	deviceType := api.GpuDeviceType
	if w.mode == v1alpha2.ModeVF {
		deviceType = api.VfDeviceType
	}
	return anyOf([]string{admits(w.mode), fmt.Sprintf("%s && %s == %q", admits(names.ModeVFIO), attribute(names.AttrType), deviceType)})
}

func capacity(memory, millicores uint64) *resourceapi.CapacityRequirements {
	requests := map[resourceapi.QualifiedName]resource.Quantity{}
	if memory > 0 {
		requests[names.Memory] = names.MiB(memory)
	}
	if millicores > 0 {
		requests[names.Millicores] = names.Count(millicores)
	}
	if len(requests) == 0 {
		return nil
	}
	return &resourceapi.CapacityRequirements{Requests: requests}
}

func exactly(sub resourceapi.DeviceSubRequest) *resourceapi.ExactDeviceRequest {
	return &resourceapi.ExactDeviceRequest{
		DeviceClassName: sub.DeviceClassName, AllocationMode: sub.AllocationMode, Count: sub.Count, Selectors: sub.Selectors, Capacity: sub.Capacity,
	}
}

func summary(spec v1alpha2.GpuClaimParametersSpec, ways []way) string {
	memory, millicores := fmt.Sprintf("%d MiB", spec.Memory), fmt.Sprintf("%d millicores", max(1, spec.Millicores))
	var phrases []string
	for _, w := range ways {
		switch {
		case w.mode == v1alpha2.ModeWhole && spec.Memory > 0:
			phrases = append(phrases, "a whole GPU of at least "+memory)
		case w.mode == v1alpha2.ModeWhole:
			phrases = append(phrases, "a whole GPU")
		case w.mode == v1alpha2.ModeShared && spec.Memory == 0:
			phrases = append(phrases, "a share of "+millicores+", which books no memory")
		case w.mode == v1alpha2.ModeShared:
			phrases = append(phrases, "a share of "+memory+" and "+millicores)
		case spec.Memory > 0 && spec.Millicores > 0:
			phrases = append(phrases, "a VF of at least "+memory+" and "+millicores)
		case spec.Memory > 0:
			phrases = append(phrases, "a VF of at least "+memory+", with time to match")
		case spec.Millicores > 0:
			phrases = append(phrases, "a VF of "+millicores+", with the GPU's default memory for a VF")
		default:
			phrases = append(phrases, "a VF of the GPU's default size")
		}
	}
	text := strings.Join(phrases, ", or else ")
	if len(spec.Same) > 0 {
		text = fmt.Sprintf("%d devices with the same %s, each %s", spec.Count, Same(spec.Same), text)
	} else if spec.Count > 1 {
		text = fmt.Sprintf("%d devices, each %s", spec.Count, text)
	}
	return text
}
