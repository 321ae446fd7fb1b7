package migrate

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

const (
	claimKind    = "ResourceClaim"
	templateKind = "ResourceClaimTemplate"
)

func (m *migration) convertClaim(o *object) error {
	if o.version != classicVersion || o.kind != claimKind && o.kind != templateKind {
		return nil
	}
	spec := get(o.node, "spec")
	if o.kind == templateKind {
		spec = get(spec, "spec")
	}
	className, ref := value(spec, "resourceClassName"), get(spec, "parametersRef")
	class := m.class(className)
	meaning, isShipped := shipped(className)
	switch {
	case className == "":
		return o.errorf(o.node, "%s has no resourceClassName", o)
	case class != nil && !class.isOurClass(), class == nil && !isShipped && !isOurs(ref):
		return nil
	case isGenerated(o):
		m.warn(o, nil, "left out: Kubernetes made it for a pod, and makes another from the template")
		o.drop()
		return nil
	case class != nil:
		p, err := m.classParameters(class)
		if err != nil {
			return err
		}
		meaning = p.settings
	case !isShipped:
		m.warn(o, get(spec, "resourceClassName"), "its class %s is not in the input; migrate and apply that too", className)
	}
	p, err := m.claimParameters(o, ref)
	if err != nil {
		return err
	}
	if meaning.Monitor && p.Type != "" && p.Type != api.GpuDeviceType {
		return p.from.errorf(get(p.from.node, "spec", "type"), "spec.type is %s, and the monitor class of %s takes only gpu", p.Type, o)
	}

	if class == nil && isShipped {
		className = m.chartClass(o, className, meaning, p.settings)
	}
	if className != "" {
		set(p.spec, "className", scalar(className))
	}
	// Only a shareable one gives a ResourceClaim; a template's claims have one pod each.
	if o.kind == claimKind {
		set(p.spec, "shareable", flag(true))
	} else if p.Shareable {
		set(p.spec, "shareable", flag(false))
	}
	m.warnOfClaim(o, spec, meaning, class != nil || isShipped, p.settings)
	o.become(api.GpuClaimParametersKind, p.spec, p.from)
	return nil
}

func isGenerated(o *object) bool {
	owners := get(o.node, "metadata", "ownerReferences")
	return owners != nil && slices.ContainsFunc(owners.Content, func(ref *yaml.Node) bool { return value(ref, "kind") == "Pod" })
}

func (m *migration) claimParameters(o *object, ref *yaml.Node) (p parameters, err error) {
	if err := o.checkName(); err != nil {
		return p, err
	}
	if p.spec = mapping(); ref != nil {
		if p, err = m.find(o, ref, api.GpuClaimParametersKind, claimFields); err != nil {
			return p, err
		} else if p.from == nil {
			return p, missing(o, ref)
		}
	}
	if get(p.spec, "count") == nil {
		set(p.spec, "count", &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: "1"})
	}
	switch lower := strings.ToLower(p.Type); {
	case !slices.Contains([]string{"", api.GpuDeviceType, api.VfDeviceType, api.AnyDeviceType}, lower):
		return p, p.from.errorf(get(p.from.node, "spec", "type"), "spec.type is %q; it must be gpu, vf or any", p.Type)
	case lower != p.Type:
		p.Type = lower
		set(p.spec, "type", scalar(lower))
	}
	return p, nil
}

// chartClass returns what stands in for a class of the classic driver, so that no admin need add it.
// With "", the type chooses among the chart's classes.
func (m *migration) chartClass(o *object, name string, class, claim settings) string {
	switch {
	case class.Monitor:
		return names.ClassMonitor
	case class.Shared && claim.Type == api.AnyDeviceType:
		m.warn(o, nil, "no class of the chart gives a VF or else a share; an admin must apply a GpuClassParameters %s with shared: true", name)
		return name
	case class.Shared && claim.Type != api.VfDeviceType:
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
	isGPU := claim.Type == "" || claim.Type == api.GpuDeviceType
	switch {
	case class.Monitor:
		m.warn(o, nil, "a monitor's namespace now needs the label %s=true", resourceapi.DRAAdminNamespaceLabelKey)
		return
	case claim.Count > resourceapi.AllocationResultsMaxSize:
		m.warn(o, nil, "count is %d, and a claim can now have %d devices; split it", claim.Count, resourceapi.AllocationResultsMaxSize)
	case classKnown && !class.Shared && isGPU && claim.Millicores > 0:
		m.warn(o, nil, "the classic driver refused millicores in a class that is not shared; remove them for a whole GPU, or use a shared class")
	case !isGPU && claim.Memory == 0 && claim.Millicores == 0:
		m.warn(o, nil, "VFs of no given size used to divide the whole GPU among them, and now have its default size; set memory for larger ones")
	}
	if o.kind == claimKind && !claim.Shareable {
		m.warn(o, nil, "pods that name it used to take turns, and can now run at once")
	}
}
