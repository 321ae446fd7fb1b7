package migrate

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// inherited is the metadata that goes from parameters to the objects that name them.
var inherited = []string{"labels", "annotations"}

type claimParametersSpec struct {
	Count      uint64 `json:"count"`
	Memory     uint64 `json:"memory"`
	Millicores uint64 `json:"millicores"`
	Type       string `json:"type"`
	Shareable  bool   `json:"shareable"`
	ClassName  string `json:"className"`
}

type classParametersSpec struct {
	Shared         bool `json:"shared"`
	Monitor        bool `json:"monitor"`
	DeviceSelector []struct {
		Type string `json:"type"`
		Name string `json:"name"`
	} `json:"deviceSelector"`
	Namespaces []string `json:"namespaces"`
}

// settings is what the conversion goes by, of either kind of parameters.
type settings struct {
	count, memory, millicores  int64
	deviceType                 string
	shareable, shared, monitor bool
}

// parameters is what is kept of a GpuClaimParameters or a GpuClassParameters.
type parameters struct {
	identity
	settings
	place  place
	typeAt place
	// fault matters only if something names them. Others may be for a newer release.
	fault error
	// packed has the spec, and then what is inherited.
	packed []byte
	size   yamldoc.Size
	digest digest
	// groups are nil if nothing refers to its name.
	groups [3]*group
	// copied is whether some object takes its spec from these.
	copied bool
}

// isAbsorbed tells whether these, or others just like them, have been copied to what named them.
func (p *parameters) isAbsorbed() bool {
	return slices.ContainsFunc(p.groups[:], func(g *group) bool { return g != nil && g.named })
}

func (m *migration) noteParameters(o *object) error {
	if err := checkSpelling(o.tree, get(o.node, "metadata"), "name", "namespace"); err != nil {
		return err
	}
	if err := o.checkName(); err != nil && get(o.node, "metadata", "generateName") == nil {
		return err
	}
	spec := cmp.Or(get(o.node, "spec"), mapping())
	p := &parameters{identity: o.identity, place: o.at(o.node), typeAt: o.at(cmp.Or(get(spec, "type"), o.node)), digest: digestOf(spec)}
	p.fault = m.shapes.check(o, o.node, "", classicShapes[o.kind])
	if p.fault == nil {
		p.settings, p.fault = readSettings(o, spec)
	}
	if p.fault == nil {
		p.pack(o, spec)
	}
	m.classic.addParameters(o, p)
	return nil
}

func (p *parameters) pack(o *object, spec *yaml.Node) {
	parts := []*yaml.Node{spec}
	for _, field := range inherited {
		kept := mapping()
		for key, text := range pairs(get(o.node, "metadata", field)) {
			if !strings.HasPrefix(key.Value, "kubectl.kubernetes.io/") {
				kept.Content = append(kept.Content, scalar(key.Value), scalar(text.Value))
			}
		}
		parts = append(parts, kept)
	}
	for _, part := range parts {
		p.packed = pack(p.packed, part)
		walk(part, func(*yaml.Node) { p.size.Nodes++ })
	}
	p.size.Bytes = len(p.packed)
}

func readSettings(o *object, spec *yaml.Node) (settings, error) {
	s := settings{
		deviceType: strings.ToLower(value(spec, "type")),
		shareable:  isOn(get(spec, "shareable")), shared: isOn(get(spec, "shared")), monitor: isOn(get(spec, "monitor")),
	}
	// The bounds are those of the CRD.
	for _, amount := range []struct {
		field       string
		into        *int64
		least, most int64
	}{{"count", &s.count, 1, 640}, {"memory", &s.memory, 8, 1 << 20}, {"millicores", &s.millicores, 1, 1000}} {
		if node := get(spec, amount.field); node != nil && (node.Decode(amount.into) != nil || *amount.into < amount.least || *amount.into > amount.most) {
			return s, o.errorf(node, "spec.%s is %s; it must be a whole number from %d to %d", amount.field, node.Value, amount.least, amount.most)
		}
	}
	if !slices.Contains([]string{"", api.GpuDeviceType, api.VfDeviceType, api.AnyDeviceType}, s.deviceType) {
		return s, o.errorf(get(spec, "type"), "spec.type is %q; it must be gpu, vf or any", value(spec, "type"))
	}
	return s, nil
}

// digest is the same for nodes that differ only in style and in the order of keys.
type digest [sha256.Size]byte

func digestOf(node *yaml.Node) digest {
	text := node.Value
	if node.ShortTag() == "!!bool" || node.Style == 0 && oldBoolean.MatchString(text) {
		text = strconv.FormatBool(isOn(node))
	}
	var parts []string
	for key, child := range pairs(node) {
		if own := digestOf(child); child.ShortTag() != "!!null" {
			parts = append(parts, key.Value+string(own[:]))
		}
	}
	slices.Sort(parts)
	for _, item := range elements(node) {
		own := digestOf(item)
		parts = append(parts, string(own[:]))
	}
	return sha256.Sum256([]byte(text + strings.Join(parts, "")))
}
