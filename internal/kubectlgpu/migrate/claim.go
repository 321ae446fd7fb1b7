package migrate

import (
	"strings"

	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

func (m *migration) convertClaim(o *object, u *user) error {
	className, class := u.className, m.classic.classes[u.className]
	meaning, isShipped := shipped(className)
	if class != nil {
		meaning = class.settings
	} else if !isShipped {
		m.warn(o, get(o.claimSpec(), "resourceClassName"), "its class %s is not in the input; migrate and apply that too", className)
	}
	if meaning.monitor && u.deviceType != "" && u.deviceType != api.GpuDeviceType {
		return u.from.typeAt.errorf("spec.type is %s, and the monitor class of %s takes only gpu", u.deviceType, o)
	}
	spec, err := o.copyOf(u.from)
	if err != nil {
		return err
	}
	if get(spec, "count") == nil {
		set(spec, "count", &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: "1"})
	}
	if value(spec, "type") != u.deviceType {
		set(spec, "type", scalar(u.deviceType))
	}
	if class == nil && isShipped {
		className = m.chartClass(o, className, meaning, u.settings)
	}
	if className != "" {
		set(spec, "className", scalar(className))
	}
	// Only a shareable one gives a ResourceClaim; a template's claims have one pod each.
	if o.kind == claimKind {
		set(spec, "shareable", flag(true))
	} else if u.shareable {
		set(spec, "shareable", flag(false))
	}
	m.warnOfClaim(o, o.claimSpec(), meaning, class != nil || isShipped, u.settings)
	return m.become(o, api.GpuClaimParametersKind, spec)
}

// chartClass returns what stands in for a class of the classic driver, so that no admin need add it.
// With "", the type chooses among the chart's classes.
func (m *migration) chartClass(o *object, name string, class, claim settings) string {
	switch {
	case class.monitor:
		return names.ClassMonitor
	case class.shared && claim.deviceType == api.AnyDeviceType:
		m.warn(o, nil, "no class of the chart gives a VF or else a share; an admin must apply a GpuClassParameters %s with shared: true", name)
		return name
	case class.shared && claim.deviceType != api.VfDeviceType:
		return names.ClassShared
	}
	return ""
}

func (m *migration) warnOfClaim(o *object, spec *yaml.Node, class settings, classKnown bool, claim settings) {
	if mode := get(spec, "allocationMode"); mode != nil && strings.EqualFold(mode.Value, "Immediate") {
		m.warn(o, mode, "allocationMode Immediate cannot carry over; devices are allocated when the first pod is scheduled, and freed when the last has ended")
	}
	if metadata := get(o.node, "spec", "metadata"); get(metadata, "labels") != nil || get(metadata, "annotations") != nil {
		m.warn(o, metadata, "spec.metadata cannot carry over, so its claims lack those labels and annotations")
	}
	isGPU := claim.deviceType == "" || claim.deviceType == api.GpuDeviceType
	switch {
	case class.monitor:
		m.warn(o, nil, "a monitor's namespace now needs the label %s=true", resourceapi.DRAAdminNamespaceLabelKey)
		return
	case claim.count > resourceapi.AllocationResultsMaxSize:
		m.warn(o, nil, "count is %d, and a claim can now have %d devices; split it", claim.count, resourceapi.AllocationResultsMaxSize)
	case classKnown && !class.shared && isGPU && claim.millicores > 0:
		m.warn(o, nil, "the classic driver refused millicores in a class that is not shared; remove them for a whole GPU, or use a shared class")
	case !isGPU && claim.memory == 0 && claim.millicores == 0:
		m.warn(o, nil, "VFs of no given size used to divide the whole GPU among them, and now have its default size; set memory for larger ones")
	}
	if o.kind == claimKind && !claim.shareable {
		m.warn(o, nil, "pods that name it used to take turns, and can now run at once")
	}
}
