package migrate

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

var (
	currentShapes = map[string]reflect.Type{
		claimKind:       reflect.TypeFor[resourceapi.ResourceClaim](),
		templateKind:    reflect.TypeFor[resourceapi.ResourceClaimTemplate](),
		deviceClassKind: reflect.TypeFor[resourceapi.DeviceClass](),
	}
	chartClasses = []string{names.ClassWhole, names.ClassShared, names.ClassVF, names.ClassMonitor, names.ClassVFIO, names.ClassVFVFIO}
)

// isStructured includes an object of which only the apiVersion was changed to v1.
func (o *object) isStructured() bool {
	if o.version == currentVersion && o.isClaim() {
		return slices.ContainsFunc(o.requests(), func(request *yaml.Node) bool { return get(request, "deviceClassName") != nil })
	}
	return currentShapes[o.kind] != nil && slices.Contains(structuredVersions, o.version)
}

func (o *object) requests() []*yaml.Node { return elements(get(o.claimSpec(), "devices", "requests")) }

// convertStructured makes v1 of the versions since Kubernetes 1.31. They differ from it in two fields
// that are gone, and in that a request had no exactly.
func (m *migration) convertStructured(o *object) error {
	if o.isGenerated() {
		m.dropGenerated(o)
		return nil
	}
	comments := slices.Concat(o.forgetCluster(), o.forgetFinalizers(), m.dropControlPlane(o))
	if metadata := get(o.node, "spec", "metadata"); metadata != nil && metadata.Kind == yaml.MappingNode {
		comments = append(comments, remove(metadata, "creationTimestamp")...)
		if len(metadata.Content) == 0 {
			comments = append(comments, remove(get(o.node, "spec"), "metadata")...)
		}
	}
	for _, request := range o.requests() {
		if err := m.convertRequest(o, request); err != nil {
			return err
		}
	}
	if err := m.shapes.check(o, o.node, "", currentShapes[o.kind]); err != nil {
		return err
	}
	if err := o.checkRequired(); err != nil {
		return err
	}
	if o.kind == deviceClassKind && slices.Contains(chartClasses, o.name) {
		m.warn(o, nil, "the chart has a class of this name, which this one would replace; remove it")
	}
	set(o.node, "apiVersion", scalar(currentVersion))
	comment(o.node, "metadata", comments)
	o.changed = true
	return nil
}

// forgetFinalizers removes those that came with an allocation, since nothing would take them off again.
func (o *object) forgetFinalizers() (comments []string) {
	finalizers := get(o.node, "metadata", "finalizers")
	if len(elements(finalizers)) == 0 {
		return nil
	}
	finalizers.Content = slices.DeleteFunc(finalizers.Content, func(name *yaml.Node) bool {
		return strings.HasSuffix(name.Value, "/delete-protection") || strings.HasSuffix(name.Value, "/deletion-protection")
	})
	if len(finalizers.Content) > 0 {
		return nil
	}
	return remove(get(o.node, "metadata"), "finalizers")
}

// dropControlPlane removes what only a driver's own controller used, in Kubernetes 1.31.
func (m *migration) dropControlPlane(o *object) []string {
	spec := o.claimSpec()
	if o.kind == deviceClassKind {
		if nodes := get(spec, "suitableNodes"); nodes != nil {
			m.warn(o, nodes, "suitableNodes cannot carry over; give its pods that node affinity, or choose devices with spec.selectors")
		}
		return remove(spec, "suitableNodes")
	}
	if controller := value(spec, "controller"); controller != "" {
		m.warn(o, get(spec, "controller"), "controller cannot carry over; the scheduler now allocates in place of %s, from the devices that a driver publishes", controller)
	}
	return remove(spec, "controller")
}

// convertRequest moves what a request says of its devices under exactly.
func (m *migration) convertRequest(o *object, request *yaml.Node) error {
	if request.Kind != yaml.MappingNode {
		return nil
	}
	if err := checkSpelling(o.tree, request, "name", "exactly", "firstAvailable"); err != nil {
		return err
	}
	exactly := mapping()
	exactly.Line = request.Line
	var kept []*yaml.Node
	for key, field := range pairs(request) {
		switch {
		case key.Value == "firstAvailable" && isZero(field), key.Value == "exactly" && isZero(field):
		case key.Value == "name", key.Value == "firstAvailable", key.Value == "exactly":
			kept = append(kept, key, field)
		default:
			exactly.Content = append(exactly.Content, key, field)
		}
	}
	request.Content = kept
	for _, form := range []string{"exactly", "firstAvailable"} {
		for key, field := range pairs(exactly) {
			// An API server prints an empty deviceClassName beside firstAvailable.
			if get(request, form) != nil && !isZero(field) {
				return o.errorf(key, "request %s of %s has %s beside %s; move it under that, or remove it", value(request, "name"), o, key.Value, form)
			}
		}
	}
	if get(request, "exactly") == nil && get(request, "firstAvailable") == nil {
		set(request, "exactly", exactly)
	}
	if admin := get(request, "exactly", "adminAccess"); isOn(admin) {
		m.warn(o, admin, "for adminAccess, its namespace needs the label %s=true", resourceapi.DRAAdminNamespaceLabelKey)
	}
	return nil
}

func isZero(node *yaml.Node) bool {
	return len(node.Content) == 0 && (node.ShortTag() == "!!null" || slices.Contains([]string{"", "0", "false"}, node.Value))
}

// checkRequired names what is missing where a line was lost, or slipped.
func (o *object) checkRequired() error {
	if err := o.checkName(); err != nil && get(o.node, "metadata", "generateName") == nil {
		return err
	}
	for _, request := range o.requests() {
		exactly, choices := get(request, "exactly"), elements(get(request, "firstAvailable"))
		switch {
		case value(request, "name") == "" || slices.ContainsFunc(choices, func(choice *yaml.Node) bool { return value(choice, "name") == "" }):
			return o.errorf(request, "a request of %s has no name", o)
		case exactly != nil && choices != nil:
			return o.errorf(request, "request %s of %s has both exactly and firstAvailable; keep one", value(request, "name"), o)
		case exactly != nil:
			choices = []*yaml.Node{exactly}
		}
		for _, choice := range choices {
			if value(choice, "deviceClassName") == "" {
				return o.errorf(choice, "request %s of %s has no deviceClassName", value(request, "name"), o)
			}
		}
	}
	return nil
}
