package migrate

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

// piece is text that is parsed at once: a document, or an item of a long List.
type piece struct {
	place
	text string
	// list is nil unless it is an item of a long List.
	list *longList
	// rewritten replaces the text if the piece has changed.
	rewritten                   string
	isJSON, hasContent, changed bool
}

// document is one of a file's. It is printed as it was read, unless it has been changed.
type document struct {
	piece
	// long is nil unless it is a long List, whose items are the pieces.
	long *longList
}

// split cuts files into pieces, and refuses what is too large before any is converted.
func split(files []File) (documents []*document, pieces []*piece, err error) {
	for order, file := range files {
		start := place{&source{file.Name, order}, 1}
		text, err := yamldoc.Text(file.Data)
		if err != nil {
			return nil, nil, start.locate(err)
		}
		for found := range yamldoc.Split(text) {
			d := &document{piece: piece{place: start.below(found.Line), text: found.Text, isJSON: found.IsJSON}}
			own, err := d.pieces()
			if err != nil {
				return nil, nil, err
			}
			documents, pieces = append(documents, d), append(pieces, own...)
			if len(pieces) > maxPieces {
				return nil, nil, d.errorf("with this, the input has more than %d documents and items of Lists, which is the limit", maxPieces)
			}
		}
	}
	return documents, pieces, nil
}

func (d *document) pieces() ([]*piece, error) {
	// Each would be written out in full wherever it is used.
	if strings.HasPrefix(d.text, "%") && strings.Contains("\n"+d.text, "\n%TAG") {
		return nil, d.errorf("Kubernetes has no use for %%TAG; remove that line")
	}
	entries := yamldoc.Entries(d.text)
	if entries > maxEntries || entries > longListEntries && !hasAliases(d.text) {
		d.long = cutList(&d.piece)
	}
	if d.long == nil {
		return []*piece{&d.piece}, d.checkEntries(entries)
	}
	d.hasContent = true
	for _, item := range d.long.items {
		if err := item.checkEntries(yamldoc.Entries(item.text)); err != nil {
			return nil, err
		}
	}
	return d.long.items, nil
}

// tree is a parsed piece. It takes some twenty times the memory of its text, so none is kept.
type tree struct {
	*piece
	// root is nil if there is no content, or none any more.
	root    *yaml.Node
	measure yamldoc.Measure
	// nodes counts what it would have with its aliases written out, and what has been copied into it.
	nodes int
	// head and foot are comments that stand around the content.
	head, foot []string
}

func (p *piece) parse() (*tree, error) {
	t := &tree{piece: p}
	top, err := yamldoc.Parse(p.text)
	if top != nil {
		t.root, t.head, t.foot = top.Content[0], nonEmpty(top.HeadComment), nonEmpty(top.FootComment)
		t.measure, err = yamldoc.Check(t.root)
		t.nodes, p.hasContent = t.measure.Whole.Nodes, true
	}
	if fault := (*yamldoc.Error)(nil); p.list != nil && errors.As(err, &fault) && fault.Cause == yamldoc.NoAnchor {
		return nil, p.below(fault.Line).errorf("this alias (*) has no anchor (&) in its own item; the limit for a List whose items share anchors is %d entries", maxEntries)
	}
	if err != nil {
		return nil, p.locate(err)
	}
	return t, nil
}

func (p *piece) at(node *yaml.Node) place { return p.below(node.Line) }
