// Package migrate rewrites manifests of Intel's classic DRA driver for today's API. It does no I/O.
//
// Each ResourceClass, ResourceClaim and ResourceClaimTemplate becomes a parameters object of its own
// name, from which the controller makes today's object of that name. So what refers to it is unchanged.
package migrate

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// MaxBytes limits all files together.
const MaxBytes = 16 << 20

const classicVersion = "resource.k8s.io/v1alpha2"

// File is a stream of manifests.
type File struct {
	Name string
	Data []byte
}

// Result is what all files become.
type Result struct {
	Manifests string
	// Warnings say, with file and line, what does not carry over.
	Warnings []string
}

// object is a document's content, or an item of a List.
type object struct {
	*document
	node *yaml.Node
	// list is nil unless it is an item.
	list                           *yaml.Node
	version, kind, namespace, name string
	// absorbed marks parameters that have been copied to the objects that named them.
	absorbed, gone bool
	// copied marks those of them whose comments went along.
	copied bool
}

func (o *object) String() string { return o.kind + " " + o.name }

type migration struct {
	objects []*object
	// byName has the objects of a kind and a name, as they were read.
	byName map[[2]string][]*object
	// byNamespace and chosen keep the search for parameters short when many have one name.
	byNamespace map[[3]string][]*object
	chosen      map[[4]string]*object
	warnings    []string
}

// Migrate converts files together, since a claim's parameters and class may be in another. An error
// names a file and a line.
func Migrate(files []File) (Result, error) {
	m := migration{byName: map[[2]string][]*object{}, byNamespace: map[[3]string][]*object{}, chosen: map[[4]string]*object{}}
	var documents []*document
	for _, file := range files {
		found, err := read(file)
		if err != nil {
			return Result{}, err
		}
		documents = append(documents, found...)
	}
	for _, d := range documents {
		// Others keep their anchors, since a pod's claims change in place.
		if d.root != nil && (strings.Contains(d.text, classicVersion) || strings.Contains(d.text, v1alpha2.SchemeGroupVersion.String())) {
			if err := d.expand(); err != nil {
				return Result{}, err
			}
		}
		if err := m.collect(d, d.root, nil); err != nil {
			return Result{}, err
		}
	}
	// Claims go first, because they look at classes as those were.
	for _, step := range []func(*object) error{m.convertClaim, m.convertClass, m.convertPods} {
		for _, o := range m.objects {
			if err := step(o); err != nil {
				return Result{}, err
			}
		}
	}
	if err := m.dropSpares(); err != nil {
		return Result{}, err
	}
	manifests, err := join(documents)
	return Result{manifests, m.warnings}, err
}

func (m *migration) collect(d *document, node, list *yaml.Node) error {
	switch {
	case node == nil:
		return nil
	case resolve(node).Kind != yaml.MappingNode:
		return d.errorf(node, "this is not a Kubernetes object")
	}
	o := &object{
		document: d, node: resolve(node), list: list, version: value(node, "apiVersion"), kind: value(node, "kind"),
		namespace: value(node, "metadata", "namespace"), name: value(node, "metadata", "name"),
	}
	items := get(node, "items")
	if list != nil || items == nil || items.Kind != yaml.SequenceNode || !strings.HasSuffix(o.kind, "List") {
		key := [2]string{o.kind, o.name}
		m.objects, m.byName[key] = append(m.objects, o), append(m.byName[key], o)
		if key := [3]string{o.kind, o.name, o.namespace}; o.isParameters() {
			m.byNamespace[key] = append(m.byNamespace[key], o)
		}
		return nil
	}
	for _, item := range items.Content {
		if err := m.collect(d, item, items); err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) warn(o *object, at *yaml.Node, format string, args ...any) {
	m.warnings = append(m.warnings, fmt.Sprintf("%s: %s: %s", o.at(cmp.Or(at, o.node)), o, fmt.Sprintf(format, args...)))
}

func (o *object) isParameters() bool {
	return o.version == v1alpha2.SchemeGroupVersion.String() && strings.HasSuffix(o.kind, "Parameters")
}

// become turns an object into parameters with the given spec, in its place and with its comments.
func (o *object) become(kind string, spec *yaml.Node, from *object) {
	comments := remove(o.node, "driverName", "parametersRef", "suitableNodes", "structuredParameters", "status")
	if i := keyIndex(o.node, "spec"); i >= 0 {
		comments = append(commentsIn(o.node.Content[i+1]), comments...)
	}
	// These belong to the object that a cluster once held.
	metadata := get(o.node, "metadata")
	comments = slices.Concat(comments,
		remove(metadata, "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers"),
		remove(get(metadata, "annotations"), "kubectl.kubernetes.io/last-applied-configuration"))
	if from != nil {
		from.absorbed, from.copied = true, true
		inherit(metadata, from)
	}
	set(o.node, "apiVersion", scalar(v1alpha2.SchemeGroupVersion.String()))
	set(o.node, "kind", scalar(kind))
	set(o.node, "spec", spec)
	comment(o.node, "spec", comments)
	o.changed = true
}

// inherit adds the labels and annotations of parameters that the metadata lacks.
func inherit(metadata *yaml.Node, from *object) {
	for _, field := range []string{"labels", "annotations"} {
		theirs := cmp.Or(get(from.node, "metadata", field), mapping())
		for i := 0; theirs.Kind == yaml.MappingNode && i < len(theirs.Content); i += 2 {
			if key := theirs.Content[i].Value; get(metadata, field, key) == nil && !strings.HasPrefix(key, "kubectl.kubernetes.io/") && key != mergeKey {
				if ours := get(metadata, field); ours == nil || ours.Kind != yaml.MappingNode {
					set(metadata, field, mapping())
				}
				set(get(metadata, field), key, scalar(value(theirs, key)))
			}
		}
	}
}

// drop removes an object, and keeps those of its comments that live on nowhere else.
func (o *object) drop() {
	o.gone, o.changed = true, true
	if i := keyIndex(o.node, "spec"); i >= 0 && o.copied {
		o.node.Content[i+1] = mapping()
	}
	if o.head = append(o.head, commentsIn(o.node)...); o.list == nil {
		o.root = nil
	} else if i := slices.Index(o.list.Content, o.node); i >= 0 {
		o.list.Content = slices.Delete(o.list.Content, i, i+1)
	}
}

// dropSpares removes the parameters that have been copied, and refuses two different ones of one name.
func (m *migration) dropSpares() error {
	kept := map[[3]string]*object{}
	for _, o := range m.objects {
		kind := value(o.node, "kind")
		key := [3]string{kind, o.namespace, o.name}
		switch earlier := kept[key]; {
		case o.absorbed:
			o.drop()
		case o.gone || value(o.node, "apiVersion") != v1alpha2.SchemeGroupVersion.String():
		case earlier == nil:
			kept[key] = o
		// Those that were alike in kind have always replaced each other.
		case earlier.kind != o.kind && !sameSpec(earlier, o):
			return o.errorf(o.node, "%s and %s at %s would both be %s %s, with different specs; rename one", o, earlier, earlier.at(earlier.node), kind, o.name)
		}
	}
	return nil
}

func sameSpec(a, b *object) bool {
	return !slices.ContainsFunc(slices.Concat(claimFields, classFields), func(field string) bool {
		return !sameValue(get(a.node, "spec", field), get(b.node, "spec", field))
	})
}

func sameValue(a, b *yaml.Node) bool {
	if a == nil || b == nil {
		return a == b
	}
	var x, y any
	return a.Decode(&x) == nil && b.Decode(&y) == nil && reflect.DeepEqual(x, y)
}
