package migrate

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// shipped describes the classes that came with the classic driver, by their name and by that of their
// parameters. Users' manifests name them without containing them.
func shipped(name string) (class settings, known bool) {
	switch name {
	case "intel-gpu", "intel-gpu-params":
		return settings{}, true
	case "intel-gpu-shared", "intel-gpu-params-shared":
		return settings{Shared: true}, true
	case "intel-gpu-monitor", "intel-gpu-monitor-params":
		return settings{Monitor: true}, true
	}
	return settings{}, false
}

func (o *object) isOurClass() bool {
	return o.version == classicVersion && o.kind == "ResourceClass" && value(o.node, "driverName") == v1alpha2.GroupName
}

// class returns the ResourceClass of a name in the input, or nil.
func (m *migration) class(name string) *object {
	classes := m.byName[[2]string{"ResourceClass", name}]
	if i := slices.IndexFunc(classes, func(o *object) bool { return o.version == classicVersion }); i >= 0 {
		return classes[i]
	}
	return nil
}

func (m *migration) classParameters(o *object) (p parameters, err error) {
	if ref := get(o.node, "parametersRef"); ref != nil {
		if p, err = m.find(o, ref, api.GpuClassParametersKind, classFields); err != nil {
			return p, err
		}
		var known bool
		if p.from == nil {
			if p.settings, known = shipped(value(ref, "name")); !known {
				return p, missing(o, ref)
			}
		}
	}
	if p.spec == nil {
		if p.spec = mapping(); p.Monitor {
			set(p.spec, "monitor", flag(true))
		}
	}
	if get(p.spec, "shared") == nil {
		set(p.spec, "shared", flag(p.Shared))
	}
	return p, nil
}

func (m *migration) convertClass(o *object) error {
	if !o.isOurClass() {
		if o.version == classicVersion && !o.gone && value(o.node, "apiVersion") == classicVersion {
			m.warn(o, nil, "left as it is: it is not for Intel's GPU driver, or has no equivalent, and Kubernetes no longer serves %s", classicVersion)
		} else if o.version == "resource.k8s.io/v1alpha1" {
			m.warn(o, nil, "left as it is: Kubernetes no longer serves %s; change it to %s and migrate again", o.version, classicVersion)
		}
		return nil
	}
	p, err := m.classParameters(o)
	if err == nil {
		err = o.checkName()
	}
	if err != nil {
		return err
	}
	if nodes := get(o.node, "suitableNodes"); nodes != nil {
		m.warn(o, nodes, "suitableNodes cannot carry over; give its pods that node affinity, or choose GPUs with spec.deviceSelector")
	}
	if selectors := get(p.spec, "deviceSelector"); selectors != nil && !slices.ContainsFunc(selectors.Content, selectsAll) {
		m.warn(o, nil, "the classic driver ignored its deviceSelector, which now applies")
	}
	o.become(api.GpuClassParametersKind, p.spec, p.from)
	return nil
}

func selectsAll(selector *yaml.Node) bool {
	return value(selector, "type") == api.GpuDeviceType && value(selector, "name") == "*"
}
