package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

var (
	claimFields = []string{"count", "memory", "millicores", "type", "shareable", "className"}
	classFields = []string{"shared", "monitor", "deviceSelector", "namespaces"}
)

// settings is what the conversion goes by, of either kind of parameters.
type settings struct {
	Count, Memory, Millicores  uint64
	Type                       string
	Shareable, Shared, Monitor bool
}

// parameters is a copy of a spec.
type parameters struct {
	settings
	spec *yaml.Node
	// from is nil if they are the defaults.
	from *object
}

func isOurs(ref *yaml.Node) bool {
	group, _, _ := strings.Cut(value(ref, "apiGroup"), "/")
	return strings.EqualFold(group, v1alpha2.GroupName)
}

// find returns the parameters that an object refers to. from is nil if they are not in the input.
func (m *migration) find(o *object, ref *yaml.Node, kind string, fields []string) (p parameters, err error) {
	if !isOurs(ref) || value(ref, "kind") != kind || value(ref, "name") == "" {
		return p, o.errorf(ref, "the parametersRef of %s must have apiGroup %s, kind %s and a name", o, v1alpha2.SchemeGroupVersion, kind)
	}
	if p.from, err = m.choose(o, ref, kind); p.from == nil {
		return p, err
	}
	spec := cmp.Or(get(p.from.node, "spec"), mapping())
	for i := 0; spec.Kind == yaml.MappingNode && i < len(spec.Content); i += 2 {
		if key := spec.Content[i]; key.Value != mergeKey && !slices.Contains(fields, key.Value) {
			return p, p.from.errorf(key, "%s has no field spec.%s; it has %s", kind, key.Value, strings.Join(fields, ", "))
		}
	}
	if err := spec.Decode(&p.settings); err != nil {
		return p, p.from.locate(err)
	}
	// The bounds are those of the CRD.
	for _, amount := range []struct {
		field           string
		is, least, most uint64
	}{{"count", p.Count, 1, 640}, {"memory", p.Memory, 8, 1 << 20}, {"millicores", p.Millicores, 1, 1000}} {
		if node := get(spec, amount.field); node != nil && (node.ShortTag() != "!!int" || amount.is < amount.least || amount.is > amount.most) {
			return p, p.from.errorf(node, "spec.%s is %s; it must be a whole number from %d to %d", amount.field, node.Value, amount.least, amount.most)
		}
	}
	p.spec = clone(spec)
	return p, nil
}

// choose returns the closest parameters of a name, or nil.
func (m *migration) choose(o *object, ref *yaml.Node, kind string) (*object, error) {
	name := value(ref, "name")
	key := [4]string{kind, name, o.namespace, o.file}
	if from := m.chosen[key]; from != nil {
		return from, nil
	}
	near := m.byNamespace[[3]string{kind, name, o.namespace}]
	candidates := slices.DeleteFunc(slices.Clone(near), func(c *object) bool { return c.file != o.file })
	// Manifests often leave the namespace to kubectl in one object and not in the next.
	switch {
	case len(candidates) > 0:
	case len(near) > 0:
		candidates = near
	case o.namespace != "":
		candidates = m.byNamespace[[3]string{kind, name, ""}]
	default:
		candidates = slices.DeleteFunc(slices.Clone(m.byName[[2]string{kind, name}]), func(c *object) bool { return !c.isParameters() })
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	from := candidates[0]
	for _, other := range candidates {
		if other != from && !sameSpec(other, from) {
			return nil, o.errorf(ref, "%s could mean %s at %s or at %s, which differ; migrate those files one at a time", o, other, from.at(from.node), other.at(other.node))
		}
		other.absorbed = true
	}
	m.chosen[key] = from
	return from, nil
}

func missing(o *object, ref *yaml.Node) error {
	where := ""
	if o.namespace != "" {
		where = fmt.Sprintf(" in namespace %s", o.namespace)
	}
	return o.errorf(ref, "%s needs %s %s%s, which is not in the input; add its file with another -f", o, value(ref, "kind"), value(ref, "name"), where)
}

func (o *object) checkName() error {
	if o.name == "" {
		return o.errorf(o.node, "%s has no metadata.name", o.kind)
	}
	return nil
}
