package migrate

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// shipped describes the classes that came with the classic driver, by their name and by that of their
// parameters. Users' manifests name them without containing them.
func shipped(name string) (class settings, known bool) {
	switch name {
	case "intel-gpu", "intel-gpu-params":
		return settings{}, true
	case "intel-gpu-shared", "intel-gpu-params-shared":
		return settings{shared: true}, true
	case "intel-gpu-monitor", "intel-gpu-monitor-params":
		return settings{monitor: true}, true
	}
	return settings{}, false
}

func (m *migration) convertClass(o *object, u *user) error {
	spec, err := o.copyOf(u.from)
	if err != nil {
		return err
	}
	if u.from == nil && u.monitor {
		set(spec, "monitor", flag(true))
	}
	if get(spec, "shared") == nil {
		set(spec, "shared", flag(u.shared))
	}
	if nodes := get(o.node, "suitableNodes"); nodes != nil {
		m.warn(o, nodes, "suitableNodes cannot carry over; give its pods that node affinity, or choose GPUs with spec.deviceSelector")
	}
	if selectors := get(spec, "deviceSelector"); selectors != nil && !slices.ContainsFunc(selectors.Content, selectsAll) {
		m.warn(o, nil, "the classic driver ignored its deviceSelector, which now applies")
	}
	return m.become(o, api.GpuClassParametersKind, spec)
}

func selectsAll(selector *yaml.Node) bool {
	return value(selector, "type") == api.GpuDeviceType && value(selector, "name") == "*"
}
