package migrate

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

// object is a document's content, or an item of a List.
type object struct {
	*tree
	identity
	node *yaml.Node
	// among is the sequence that holds it, or nil.
	among *yaml.Node
	// position counts the objects of its piece.
	position int
	gone     bool
}

func (o *object) errorf(node *yaml.Node, format string, args ...any) error {
	return o.at(cmp.Or(node, o.node)).errorf(format, args...)
}

// objects returns those of a tree, with each List before its items.
func (t *tree) objects() ([]*object, error) {
	objects, err := t.collect()
	// Others keep their anchors, since a pod's claims change in place.
	if err != nil || !t.measure.Shares || !slices.ContainsFunc(objects, (*object).isConverted) {
		return objects, err
	}
	if err := t.checkNodes(); err != nil {
		return nil, err
	}
	// With the aliases written out, a change to one object cannot reach another.
	walk(t.root, expand)
	return t.collect()
}

func (o *object) isConverted() bool { return o.isClassic() || o.isStructured() || o.isDevicePlugin() }

func (t *tree) collect() (objects []*object, err error) {
	var add func(node, among *yaml.Node, list identity) error
	add = func(node, among *yaml.Node, list identity) error {
		if yamldoc.Resolve(node).Kind != yaml.MappingNode {
			return t.at(node).errorf("this is not a Kubernetes object, with apiVersion and kind%s", hint(node))
		}
		o := &object{tree: t, identity: identityOf(node), node: yamldoc.Resolve(node), among: among, position: len(objects)}
		o.takeType(list)
		if err := checkHeader(t, o.node, o.identity); err != nil {
			return err
		}
		objects = append(objects, o)
		if o.isList() {
			items := get(node, "items")
			for _, item := range elements(items) {
				if err := add(item, items, o.identity); err != nil {
					return err
				}
			}
		}
		return nil
	}
	switch {
	case t.root == nil:
	case t.list == nil || t.root.Kind != yaml.SequenceNode:
		err = add(t.root, nil, identity{})
	default:
		for _, item := range t.root.Content {
			if err := add(item, t.root, t.list.identity); err != nil {
				return nil, err
			}
		}
	}
	return objects, err
}

// takeType gives an item the version and the kind that the API server leaves out in a typed List.
func (o *object) takeType(list identity) {
	// Each item would repeat the work on a very long name.
	if !list.isList() || list.kind == "List" || len(list.version)+len(list.kind) > maxQuoted {
		return
	}
	o.version, o.kind = cmp.Or(o.version, list.version), cmp.Or(o.kind, strings.TrimSuffix(list.kind, "List"))
	if !list.isTyped() {
		return
	}
	for _, field := range [][2]string{{"kind", o.kind}, {"apiVersion", o.version}} {
		if owner(o.node, field[0]) == nil {
			o.node.Content = slices.Insert(o.node.Content, 0, scalar(field[0]), scalar(field[1]))
		}
	}
	o.changed = true
}

// untype makes a List that can hold any kind.
func untype(list *yaml.Node) {
	set(list, "apiVersion", scalar("v1"))
	set(list, "kind", scalar("List"))
}

// drop has sweep remove an object, and keeps its comments.
func (o *object) drop() {
	o.gone, o.changed = true, true
	o.head = append(o.head, commentsIn(o.node)...)
}

// sweep removes the objects that were dropped.
func (t *tree) sweep(objects []*object) {
	gone, lists := map[*yaml.Node]bool{}, map[*yaml.Node]bool{}
	for _, o := range objects {
		if o.gone {
			gone[o.node], lists[o.among] = true, true
		}
	}
	for list := range lists {
		if list != nil {
			list.Content = slices.DeleteFunc(list.Content, func(item *yaml.Node) bool { return gone[item] })
		}
	}
	if gone[t.root] || lists[t.root] && t.root != nil && len(t.root.Content) == 0 {
		t.root, t.hasContent = nil, false
	}
}

// forgetCluster removes what belongs to the object that a cluster once held, and returns its comments.
func (o *object) forgetCluster() []string {
	metadata := get(o.node, "metadata")
	comments := slices.Concat(remove(o.node, "status"), remove(metadata,
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink", "managedFields"))
	if annotations := get(metadata, "annotations"); annotations != nil {
		comments = append(comments, remove(annotations, "kubectl.kubernetes.io/last-applied-configuration")...)
		if len(annotations.Content) == 0 {
			comments = append(comments, remove(metadata, "annotations")...)
		}
	}
	return comments
}

func (o *object) isGenerated() bool {
	return o.kind == claimKind &&
		slices.ContainsFunc(elements(get(o.node, "metadata", "ownerReferences")), func(ref *yaml.Node) bool { return value(ref, "kind") == "Pod" })
}

func (m *migration) dropGenerated(o *object) {
	m.warn(o, nil, "left out: Kubernetes made it for a pod, and makes another from the template")
	o.drop()
}

// claimSpec returns that of a claim, or that in a template.
func (o *object) claimSpec() *yaml.Node {
	if o.kind == templateKind {
		return get(o.node, "spec", "spec")
	}
	return get(o.node, "spec")
}

func (o *object) checkName() error {
	if o.name == "" {
		return o.errorf(get(o.node, "metadata"), "%s has no metadata.name", o.kind)
	}
	return nil
}
