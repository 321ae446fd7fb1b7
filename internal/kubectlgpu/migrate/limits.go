package migrate

import (
	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

// Within these limits, time is linear in the input, and memory is that of the text and of one piece's tree.
const (
	// MaxBytes limits all files together.
	MaxBytes = 16 << 20
	// maxPieces limits the documents, and the items of long Lists, of all files together.
	maxPieces = 500_000
	// maxEntries limits what is parsed at once. It is above any real object that an API server stores.
	maxEntries = 300_000
	// maxNodes limits what is rewritten at once, with all that is copied into it.
	maxNodes = 250_000
	// maxCopied limits the bytes that aliases and shared parameters add to all files together.
	maxCopied = 32 << 20
	// maxOutput limits what is rewritten, which indentation can inflate.
	maxOutput = 64 << 20
	// maxPluginBytes limits the specs of all GpuDevicePlugins, which are kept until the end.
	maxPluginBytes = 64 << 10
)

func (p *piece) checkEntries(entries int) error {
	if entries > maxEntries {
		return p.errorf("this document has more than %d entries (colons, commas, dashes, brackets and comments), which is the limit for all but a List", maxEntries)
	}
	return nil
}

// checkNodes comes before a tree is rewritten, or grows.
func (t *tree) checkNodes() error {
	if t.nodes > maxNodes {
		return t.at(t.root).errorf("this document has more than %d keys and values, with its aliases and parameters written out; that is the limit for one that changes", maxNodes)
	}
	return nil
}

// countCopy is called before the copy is made.
func (m *migration) countCopy(at place, size yamldoc.Size) error {
	m.copied = m.copied.Plus(size)
	if m.copied.Bytes > maxCopied {
		return at.errorf("with this, aliases (*) and parameters that several objects name stand for more than %d MiB, which is the limit", maxCopied>>20)
	}
	return nil
}

func (d *devicePlugins) count(o *object, spec *yaml.Node) error {
	d.bytes += len(pack(nil, spec))
	if d.bytes > maxPluginBytes {
		return o.errorf(nil, "with %s, the specs of GpuDevicePlugins take more than %d KiB, which is the limit for Helm values", o, maxPluginBytes>>10)
	}
	return nil
}
