package migrate

import (
	"cmp"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// These are the shapes of resource.k8s.io/v1alpha2, which k8s.io/api no longer has.
type (
	header struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	withSpec[Spec any] struct {
		header
		Spec   Spec                 `json:"spec"`
		Status runtime.RawExtension `json:"status"`
	}
	classicReference struct {
		APIGroup  string `json:"apiGroup"`
		Kind      string `json:"kind"`
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	}
	classicClaimSpec struct {
		ResourceClassName string           `json:"resourceClassName"`
		ParametersRef     classicReference `json:"parametersRef"`
		AllocationMode    string           `json:"allocationMode"`
	}
	classicTemplateSpec struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     classicClaimSpec  `json:"spec"`
	}
	classicClass struct {
		header
		DriverName           string               `json:"driverName"`
		ParametersRef        classicReference     `json:"parametersRef"`
		SuitableNodes        runtime.RawExtension `json:"suitableNodes"`
		StructuredParameters bool                 `json:"structuredParameters"`
	}
)

var classicShapes = map[string]reflect.Type{
	claimKind:                  reflect.TypeFor[withSpec[classicClaimSpec]](),
	templateKind:               reflect.TypeFor[withSpec[classicTemplateSpec]](),
	classKind:                  reflect.TypeFor[classicClass](),
	api.GpuClaimParametersKind: reflect.TypeFor[withSpec[claimParametersSpec]](),
	api.GpuClassParametersKind: reflect.TypeFor[withSpec[classParametersSpec]](),
}

// note enters the classic objects of a piece in the index.
func (m *migration) note(objects []*object) error {
	for _, o := range objects {
		var err error
		switch {
		case o.isParameters():
			err = m.noteParameters(o)
		case o.isClassic():
			err = m.noteUser(o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) convertClassic(o *object) (err error) {
	if o.isParameters() {
		p := m.classic.parameters[o.key()]
		if !p.isAbsorbed() {
			return m.classic.claimName(o, o.kind)
		}
		// The comments of its spec went along.
		if i := keyIndex(o.node, "spec"); i >= 0 && p.copied {
			o.node.Content[i+1] = mapping()
		}
		o.drop()
		return nil
	}
	switch u := m.classic.users[o.key()]; {
	case !u.isOurs:
		m.warn(o, nil, "left as it is: it is not for Intel's GPU driver, and Kubernetes no longer serves %s", classicVersion)
		return nil
	case u.isGenerated:
		m.dropGenerated(o)
		return nil
	case o.kind == classKind:
		return m.convertClass(o, u)
	default:
		return m.convertClaim(o, u)
	}
}

// copyOf returns the spec of parameters, and gives an object the labels and annotations that it lacks.
func (o *object) copyOf(from *parameters) (*yaml.Node, error) {
	if from == nil {
		return mapping(), nil
	}
	o.nodes += from.size.Nodes
	if err := o.checkNodes(); err != nil {
		return nil, err
	}
	spec, rest := unpack(from.packed)
	metadata := get(o.node, "metadata")
	for _, field := range inherited {
		var theirs *yaml.Node
		theirs, rest = unpack(rest)
		ours := cmp.Or(get(metadata, field), mapping())
		has := map[string]bool{}
		for key := range pairs(ours) {
			has[key.Value] = true
		}
		for key, text := range pairs(theirs) {
			if !has[key.Value] {
				ours.Content = append(ours.Content, key, text)
			}
		}
		if len(ours.Content) > 0 && get(metadata, field) == nil {
			set(metadata, field, ours)
		}
	}
	return spec, nil
}

// become turns an object into parameters with the given spec, in its place and with its comments.
func (m *migration) become(o *object, kind string, spec *yaml.Node) error {
	comments := remove(o.node, "driverName", "parametersRef", "suitableNodes", "structuredParameters")
	if i := keyIndex(o.node, "spec"); i >= 0 {
		comments = append(commentsIn(o.node.Content[i+1]), comments...)
	}
	comments = slices.Concat(comments, o.forgetCluster(), remove(get(o.node, "metadata"), "finalizers"))
	set(o.node, "apiVersion", scalar(parametersVersion))
	set(o.node, "kind", scalar(kind))
	set(o.node, "spec", spec)
	comment(o.node, "spec", comments)
	o.changed = true
	return m.classic.claimName(o, kind)
}
