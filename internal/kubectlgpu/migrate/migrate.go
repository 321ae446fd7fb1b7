// Package migrate rewrites manifests for today's API. It does no I/O.
//
// Each ResourceClass, ResourceClaim and ResourceClaimTemplate of Intel's classic DRA driver becomes a
// parameters object of its own name, from which the controller makes today's object of that name. So
// what refers to it is unchanged. Objects of later versions become v1, and a GpuDevicePlugin becomes
// Helm values.
//
// The input is cut into pieces, of which one at a time is parsed. Classic objects refer to each other,
// so their pieces are parsed twice: to note what they say, and to convert them.
package migrate

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

// File is a stream of manifests.
type File struct {
	Name string
	Data []byte
}

// Result is what all files become.
type Result struct {
	// Manifests ends with the Values, as a comment.
	Manifests string
	// Values is a values file for the chart, or "" if the input has no GpuDevicePlugin.
	Values string
	// Warnings say, with file and line, what does not carry over.
	Warnings []string
}

type migration struct {
	classic  *index
	plugins  devicePlugins
	shapes   shapes
	warnings warnings
	copied   yamldoc.Size
	// room is what is left of maxOutput.
	room int
}

// Migrate converts files together, since a claim's parameters and class may be in another. An error
// names a file and a line.
func Migrate(files []File) (Result, error) {
	documents, pieces, err := split(files)
	if err != nil {
		return Result{}, err
	}
	m := migration{classic: newIndex(), shapes: shapes{}, warnings: warnings{alike: map[string][]*warning{}}, room: maxOutput}
	waiting, err := m.firstPass(pieces)
	if err == nil {
		err = m.link()
	}
	if err == nil {
		err = m.secondPass(waiting)
	}
	if err != nil {
		return Result{}, err
	}
	m.warnOfEmptyFiles(files, documents)
	for _, d := range documents {
		if d.long != nil {
			if err := d.assemble(&m.room); err != nil {
				return Result{}, err
			}
		}
	}
	values, err := m.helmValues()
	if err != nil {
		return Result{}, err
	}
	return Result{join(append(documents, valuesComment(values))), values, m.warnings.lines()}, nil
}

// firstPass converts the pieces that have no classic objects, and returns the others.
func (m *migration) firstPass(pieces []*piece) (waiting []*piece, err error) {
	for _, p := range pieces {
		t, err := p.parse()
		if err == nil {
			err = m.countCopy(p.place, t.measure.Aliased)
		}
		if err != nil {
			return nil, err
		}
		objects, err := t.objects()
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(objects, (*object).isClassic) {
			waiting, err = append(waiting, p), m.note(objects)
		} else {
			err = m.convert(t, objects)
		}
		if err != nil {
			return nil, err
		}
	}
	return waiting, nil
}

func (m *migration) secondPass(pieces []*piece) error {
	for _, p := range pieces {
		t, err := p.parse()
		if err != nil {
			return err
		}
		objects, err := t.objects()
		if err == nil {
			err = m.convert(t, objects)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// convert leaves the result in the tree's piece.
func (m *migration) convert(t *tree, objects []*object) (err error) {
	for _, o := range objects {
		if err := m.convertObject(o); err != nil {
			return err
		}
	}
	t.sweep(objects)
	// If one item of a long List changes, all of its JSON becomes YAML.
	if t.changed || t.list != nil && t.isJSON {
		t.rewritten, err = t.render(&m.room)
	}
	return err
}

func (m *migration) convertObject(o *object) (err error) {
	switch {
	case o.isList():
		if o.isTyped() {
			untype(o.node)
			o.changed = true
		}
		return nil
	case o.isClassic():
		err = m.convertClassic(o)
	case o.isStructured():
		err = m.convertStructured(o)
	case o.isDevicePlugin():
		err = m.convertDevicePlugin(o)
	default:
		m.warnIfUnserved(o)
		err = o.convertPods(o.node)
	}
	if err == nil && !o.gone {
		walk(o.node, func(node *yaml.Node) {
			if cause := yamldoc.Doubt(node); cause != "" {
				m.warn(o, node, "%s; as it stands, it is a part of the value", cause)
			}
		})
	}
	return err
}

func (m *migration) warn(o *object, at *yaml.Node, format string, args ...any) {
	m.warnings.add(o.at(cmp.Or(at, o.node)), o, format, args...)
}

// warnOfEmptyFiles points at what a failed export leaves.
func (m *migration) warnOfEmptyFiles(files []File, documents []*document) {
	filled := make([]bool, len(files))
	for _, d := range documents {
		filled[d.file.order] = filled[d.file.order] || d.hasContent || d.changed
	}
	for order, file := range files {
		if !filled[order] {
			m.warnings.add(place{&source{file.Name, order}, 1}, nil, "this file has no objects")
		}
	}
}
