package migrate

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

// keywords has the values of the types that take only a few.
var keywords = map[reflect.Type][]string{
	reflect.TypeFor[resourceapi.DeviceAllocationMode]():     {"ExactCount", "All"},
	reflect.TypeFor[resourceapi.DeviceTolerationOperator](): {"Equal", "Exists"},
	reflect.TypeFor[resourceapi.DeviceTaintEffect]():        {"NoSchedule", "NoExecute", "None"},
	reflect.TypeFor[corev1.TolerationOperator]():            {"Equal", "Exists", "Lt", "Gt"},
	reflect.TypeFor[corev1.TaintEffect]():                   {"NoSchedule", "PreferNoSchedule", "NoExecute"},
}

// shapes checks nodes against the Go types of the API, as kubectl would after the conversion, but with
// the line of the input. It remembers the fields of each struct.
type shapes map[reflect.Type]map[string]reflect.Type

func (s shapes) fields(of reflect.Type) map[string]reflect.Type {
	if s[of] == nil {
		s[of] = map[string]reflect.Type{}
		for field := range of.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" {
				maps.Copy(s[of], s.fields(field.Type))
			} else {
				s[of][name] = field.Type
			}
		}
	}
	return s[of]
}

// check takes a node without aliases. name is the key that it has, or "" for the whole object.
func (s shapes) check(o *object, node *yaml.Node, name string, want reflect.Type) error {
	switch {
	case node == nil || node.ShortTag() == "!!null":
		return nil
	case want.Kind() == reflect.Pointer:
		return s.check(o, node, name, want.Elem())
	case reflect.PointerTo(want).Implements(reflect.TypeFor[json.Unmarshaler]()):
		// A quantity, a time, or whatever a driver takes as its configuration.
		return checkLookalike(o, node)
	case want.Kind() == reflect.Slice && node.Kind != yaml.SequenceNode:
		return o.errorf(node, "%s of %s must be a list, with a dash before each item%s", name, o, hint(node))
	case want.Kind() == reflect.Slice:
		for _, item := range node.Content {
			if item.ShortTag() == "!!null" {
				return o.errorf(item, "%s of %s has an empty item", name, o)
			} else if err := s.check(o, item, name, want.Elem()); err != nil {
				return err
			}
		}
		return nil
	case want.Kind() == reflect.Struct || want.Kind() == reflect.Map:
		return s.checkMapping(o, node, name, want)
	case node.Kind != yaml.ScalarNode:
		return o.errorf(node, "%s of %s must be a single value; check the indentation", name, o)
	}
	return checkScalar(o, node, name, want)
}

func (s shapes) checkMapping(o *object, node *yaml.Node, name string, want reflect.Type) error {
	if node.Kind != yaml.MappingNode {
		return o.errorf(node, "%s of %s must have keys and values%s", name, o, hint(node))
	}
	for key, child := range pairs(node) {
		var err error
		switch {
		case name == "annotations": // They are prose.
		case want.Kind() == reflect.Map:
			err = s.check(o, child, key.Value, want.Elem())
		case s.fields(want)[key.Value] == nil:
			err = unknownField(o, key, name, slices.Sorted(maps.Keys(s.fields(want))))
		default:
			err = s.check(o, child, key.Value, s.fields(want)[key.Value])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func unknownField(o *object, key *yaml.Node, parent string, fields []string) error {
	if field := meant(key.Value, fields...); field != "" {
		return o.errorf(key, "the key %q must be written %s", key.Value, field)
	}
	if parent != "" {
		parent = " under " + parent
	}
	if cause := hint(key); cause != "" {
		return o.errorf(key, "%s has no field %s%s%s", o, key.Value, parent, cause)
	}
	return o.errorf(key, "%s has no field %s%s; check the indentation, or choose from %s", o, key.Value, parent, strings.Join(fields, ", "))
}

func checkLookalike(o *object, node *yaml.Node) error {
	if cause := yamldoc.Lookalike(node.Value); cause != "" {
		return o.errorf(node, "%s", cause)
	}
	return nil
}

func checkScalar(o *object, node *yaml.Node, name string, want reflect.Type) error {
	if err := checkLookalike(o, node); err != nil {
		return err
	}
	tag := node.ShortTag()
	if node.Style == 0 && oldBoolean.MatchString(node.Value) {
		tag = "!!bool"
	}
	unquote := ""
	if node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		unquote = ", without quotes"
	}
	switch words := keywords[want]; {
	case want.Kind() == reflect.Bool:
		if tag != "!!bool" {
			return o.errorf(node, "%s is %q; it must be true or false%s%s", name, node.Value, unquote, hint(node))
		}
	case want.Kind() != reflect.String:
		if tag == "!!int" && node.Decode(new(int64)) == nil {
			return nil
		} else if name == "memory" {
			unquote = " of MiB" + unquote + ", as in 2048 for 2Gi"
		}
		return o.errorf(node, "%s is %q; it must be a whole number%s%s", name, node.Value, unquote, hint(node))
	case tag == "!!bool" || tag == "!!int" || tag == "!!float":
		return o.errorf(node, "%s is %s, which YAML does not read as text; put it in quotes", name, node.Value)
	case words != nil && node.Value != "" && !slices.Contains(words, node.Value):
		return o.errorf(node, "%s is %q; it must be one of %s", name, node.Value, strings.Join(words, ", "))
	}
	return nil
}
