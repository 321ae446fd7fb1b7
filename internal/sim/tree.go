package sim

import (
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// node is a file, directory, link or device. Its functions run with the kernel locked.
type node struct {
	name   string
	parent *node
	mode   fs.FileMode
	gid    uint32
	// rdev is a device's number, if that is not the null device's.
	rdev uint64
	// hidden, if set, tells whether the node is absent for now.
	hidden func() bool

	children map[string]*node
	// fill populates a directory on first use, which keeps booting a GPU with 63 VFs cheap.
	fill func(*node)
	// target is where a link leads, relative to the root of its tree.
	target string
	read   func() (string, error)
	write  func(value string) error
}

func newDir() *node { return &node{mode: fs.ModeDir | 0o755, children: map[string]*node{}} }

func lazyDir(fill func(*node)) *node {
	n := newDir()
	n.fill = fill
	return n
}

func link(target string) *node { return &node{mode: fs.ModeSymlink | 0o777, target: target} }

func charDevice(perm fs.FileMode, gid uint32) *node {
	return &node{
		mode: fs.ModeDevice | fs.ModeCharDevice | perm, gid: gid,
		read: func() (string, error) { return "", nil },
	}
}

// attribute is a sysfs file. Values carry no final newline in either direction.
func attribute(read func() (string, error), write func(string) error) *node {
	n := &node{read: read, write: write}
	if read != nil {
		n.mode |= 0o444
	}
	if write != nil {
		n.mode |= 0o200
	}
	return n
}

func writeOnly(write func(string) error) *node { return attribute(nil, write) }

func computed(value func() string) *node {
	return attribute(func() (string, error) { return value(), nil }, nil)
}

func text(value string) *node { return computed(func() string { return value }) }

// number is a decimal attribute that takes an unsigned value of the given width. Either of get
// and set may be nil.
func number(bits int, get func() uint64, set func(uint64) error) *node {
	var read func() (string, error)
	var write func(string) error
	if get != nil {
		read = func() (string, error) { return strconv.FormatUint(get(), 10), nil }
	}
	if set != nil {
		write = func(value string) error {
			n, err := parseUint(value, bits)
			if err != nil {
				return err
			}
			return set(n)
		}
	}
	return attribute(read, write)
}

// toggle is a boolean attribute. Get may be nil.
func toggle(get func() bool, set func(bool) error) *node {
	var read func() (string, error)
	if get != nil {
		read = func() (string, error) { return bit(get()), nil }
	}
	return attribute(read, func(value string) error {
		on, err := parseBool(value)
		if err != nil {
			return err
		}
		return set(on)
	})
}

func bit(on bool) string {
	if on {
		return "1"
	}
	return "0"
}

// parseUint follows kstrtoull with base 0, which knows fewer spellings than Go does.
func parseUint(value string, bits int) (uint64, error) {
	digits, base := strings.ToLower(strings.TrimPrefix(value, "+")), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	} else if strings.HasPrefix(digits, "0") {
		base = 8
	}
	n, err := strconv.ParseUint(digits, base, bits)
	if err != nil {
		return 0, syscall.EINVAL
	}
	return n, nil
}

// parseBool follows kstrtobool, which looks only at how the value starts.
func parseBool(value string) (bool, error) {
	value = strings.ToLower(value)
	switch {
	case value == "":
	case strings.ContainsAny(value[:1], "1yt"), strings.HasPrefix(value, "on"):
		return true, nil
	case strings.ContainsAny(value[:1], "0nf"), strings.HasPrefix(value, "of"):
		return false, nil
	}
	return false, syscall.EINVAL
}

func (n *node) onlyWhile(present func() bool) *node {
	n.hidden = func() bool { return !present() }
	return n
}

func (n *node) put(name string, child *node) *node {
	child.name, child.parent = name, n
	n.children[name] = child
	return child
}

// dir returns the directory at name below n, making what is missing.
func (n *node) dir(name string) *node {
	for part := range strings.SplitSeq(name, "/") {
		child, ok := n.children[part]
		if !ok {
			child = n.put(part, newDir())
		}
		n = child
	}
	return n
}

func (n *node) entries() map[string]*node {
	if fill := n.fill; fill != nil {
		n.fill = nil
		fill(n)
	}
	return n.children
}

func (n *node) visible() bool { return n.hidden == nil || !n.hidden() }

func (n *node) path() string {
	if n.parent == nil {
		return ""
	}
	return path.Join(n.parent.path(), n.name)
}

// linkText is relative and, as in sysfs, always ends in the name of the target.
func (n *node) linkText() string {
	// Rel cannot fail on two absolute paths.
	up, _ := filepath.Rel("/"+n.parent.path(), path.Dir("/"+n.target))
	return path.Join(up, path.Base(n.target))
}

// resolve walks from the root n, following every link, and the last one only if follow is set.
func (n *node) resolve(name string, follow bool) (*node, error) {
	at := n
	for rest := name; rest != "" && rest != "."; {
		if !at.mode.IsDir() {
			return nil, syscall.ENOTDIR
		}
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		at = at.entries()[part]
		if at == nil || !at.visible() {
			return nil, syscall.ENOENT
		}
		if at.target != "" && (follow || rest != "") {
			var err error
			if at, err = n.resolve(at.target, true); err != nil {
				return nil, err
			}
		}
	}
	return at, nil
}

// published is a set of nodes that leave their trees together.
type published []*node

func (p *published) put(dir *node, name string, child *node) *node {
	*p = append(*p, dir.put(name, child))
	return child
}

func (p *published) withdraw() {
	for _, n := range *p {
		delete(n.parent.children, n.name)
	}
	*p = nil
}
