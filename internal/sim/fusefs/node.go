package fusefs

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"sync"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

const (
	ownerWrite = 0o200
	// lasting is how long Linux may remember what does not change.
	lasting = time.Hour
)

// thoroughfare matches the directories that most paths lead through. They stay, or are reached only
// by a link or a card's directory that goes with them, so Linux need not ask for them each time.
var thoroughfare = regexp.MustCompile(`^(bus(/pci(/devices)?)?|devices(/pci[0-9a-f:]+(/[0-9a-f:]+\.[0-7])*)?|.*/prelim_iov/(pf|vf\d+)(/gt\d*)?)$`)

// root holds the three trees.
type root struct {
	gofuse.Inode
	kernel *sim.Kernel
	hooks  Hooks
}

// node is a name in one of the trees. It asks the model afresh for everything but its attributes,
// which never change.
type node struct {
	gofuse.Inode
	root *root
	// top is sys, dev or proc.
	top  string
	tree sim.FS
	name string
	attr fuse.Attr
}

// handle is an open attribute. As in sysfs, a read from the start takes a new value.
type handle struct {
	node    *node
	mu      sync.Mutex
	content []byte
}

var (
	_ gofuse.NodeOnAdder    = (*root)(nil)
	_ gofuse.NodeLookuper   = (*root)(nil)
	_ gofuse.NodeLookuper   = (*node)(nil)
	_ gofuse.NodeGetattrer  = (*node)(nil)
	_ gofuse.NodeSetattrer  = (*node)(nil)
	_ gofuse.NodeReaddirer  = (*node)(nil)
	_ gofuse.NodeReadlinker = (*node)(nil)
	_ gofuse.NodeOpener     = (*node)(nil)
	_ gofuse.NodeCreater    = (*node)(nil)
	_ gofuse.NodeUnlinker   = (*node)(nil)
	_ gofuse.NodeRmdirer    = (*node)(nil)
	_ gofuse.FileReader     = (*handle)(nil)
	_ gofuse.FileWriter     = (*handle)(nil)
)

func (r *root) OnAdd(ctx context.Context) {
	for name, tree := range map[string]sim.FS{"sys": r.kernel.Sysfs().FS, "dev": r.kernel.Devfs(), "proc": r.kernel.Procfs()} {
		top := &node{root: r, top: name, tree: tree, name: ".", attr: fuse.Attr{Mode: syscall.S_IFDIR | 0o755, Nlink: 1}}
		r.AddChild(name, r.NewPersistentInode(ctx, top, gofuse.StableAttr{Mode: syscall.S_IFDIR}), false)
	}
}

func (r *root) Lookup(_ context.Context, base string, out *fuse.EntryOut) (*gofuse.Inode, syscall.Errno) {
	top := r.GetChild(base)
	if top == nil {
		return nil, syscall.ENOENT
	}
	out.Attr = top.Operations().(*node).attr
	out.SetEntryTimeout(lasting)
	return top, 0
}

func (n *node) Lookup(ctx context.Context, base string, out *fuse.EntryOut) (*gofuse.Inode, syscall.Errno) {
	name := path.Join(n.name, base)
	if err := n.announce(ctx, name); err != nil {
		return nil, errno(err)
	}
	info, err := n.tree.Lstat(name)
	if err != nil {
		return nil, errno(err)
	}
	out.Attr = attrOf(info)
	if n.top == "sys" && thoroughfare.MatchString(name) {
		out.SetEntryTimeout(lasting)
	}
	// Linux locks an inode for the length of a write. With an inode for each lookup of a writable
	// file, a hung unbind of one device does not hold up the unbind of another.
	writable := info.Mode().IsRegular() && info.Mode()&ownerWrite != 0
	if known := n.GetChild(base); known != nil && !writable {
		return known, 0
	}
	child := &node{root: n.root, top: n.top, tree: n.tree, name: name, attr: out.Attr}
	return n.NewInode(ctx, child, gofuse.StableAttr{Mode: out.Mode & syscall.S_IFMT}), 0
}

// announce tells the hooks who is looking a name up.
func (n *node) announce(ctx context.Context, name string) error {
	switch caller, known := fuse.FromContext(ctx); {
	case known && n.top == "sys" && n.root.hooks.SysLookup != nil:
		n.root.hooks.SysLookup(caller.Pid)
	case known && n.top == "dev" && n.root.hooks.DevLookup != nil:
		return n.root.hooks.DevLookup(caller.Pid, name)
	}
	return nil
}

func (n *node) Getattr(_ context.Context, _ gofuse.FileHandle, out *fuse.AttrOut) syscall.Errno {
	out.Attr = n.attr
	return 0
}

// Setattr accepts the truncation that O_TRUNC asks for, and ignores it as sysfs does.
func (n *node) Setattr(ctx context.Context, f gofuse.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if in.Valid&(fuse.FATTR_MODE|fuse.FATTR_UID|fuse.FATTR_GID) != 0 {
		return syscall.EPERM
	}
	return n.Getattr(ctx, f, out)
}

func (n *node) Readdir(context.Context) (gofuse.DirStream, syscall.Errno) {
	entries, err := n.tree.ReadDir(n.name)
	if err != nil {
		return nil, errno(err)
	}
	listing := make([]fuse.DirEntry, len(entries))
	for i, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, errno(err)
		}
		listing[i] = fuse.DirEntry{Name: entry.Name(), Mode: attrOf(info).Mode}
	}
	return gofuse.NewListDirStream(listing), 0
}

func (n *node) Readlink(context.Context) ([]byte, syscall.Errno) {
	target, err := n.tree.ReadLink(n.name)
	return []byte(target), errno(err)
}

// Open refuses, even for root, a direction that the attribute does not have.
func (n *node) Open(_ context.Context, flags uint32) (gofuse.FileHandle, uint32, syscall.Errno) {
	const ownerRead = 0o400
	access := flags & syscall.O_ACCMODE
	if (access != syscall.O_RDONLY && n.attr.Mode&ownerWrite == 0) || (access != syscall.O_WRONLY && n.attr.Mode&ownerRead == 0) {
		return nil, 0, syscall.EACCES
	}
	return &handle{node: n}, fuse.FOPEN_DIRECT_IO | fuse.FOPEN_NOFLUSH, 0
}

func (*node) Create(context.Context, string, uint32, uint32, *fuse.EntryOut) (*gofuse.Inode, gofuse.FileHandle, uint32, syscall.Errno) {
	return nil, nil, 0, syscall.EACCES
}

// Unlink and Rmdir exist because go-fuse would otherwise report success.
func (*node) Unlink(context.Context, string) syscall.Errno { return syscall.EPERM }
func (*node) Rmdir(context.Context, string) syscall.Errno  { return syscall.EPERM }

func (h *handle) Read(_ context.Context, dest []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if offset == 0 || h.content == nil {
		content, err := h.node.tree.ReadFile(h.node.name)
		if err != nil {
			return nil, errno(err)
		}
		h.content = content
	}
	copied := copy(dest, h.content[min(offset, int64(len(h.content))):])
	return fuse.ReadResultData(dest[:copied]), 0
}

// Write ignores interrupts, because the kernel's own writes cannot be interrupted either.
func (h *handle) Write(_ context.Context, data []byte, _ int64) (uint32, syscall.Errno) {
	n := h.node
	if before := n.root.hooks.BeforeWrite; before != nil {
		before(n.name)
	}
	if err := n.root.kernel.Sysfs().WriteFile(n.name, data); err != nil {
		return 0, errno(err)
	}
	return uint32(len(data)), 0
}

func attrOf(info fs.FileInfo) fuse.Attr {
	var attr fuse.Attr
	attr.FromStat(info.Sys().(*syscall.Stat_t))
	return attr
}

func errno(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		return number
	}
	return syscall.EIO
}
