package sim

import (
	"cmp"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

// nullDevice is device 1:3. Every node has it, so that a real process can open them.
const nullDevice = 1<<8 | 3

// pageSize is the size that sysfs reports for an attribute, whatever it holds.
const pageSize = 4096

// FS is a read-only view of one of the kernel's trees. It stays valid across reboots. Every error
// is an *fs.PathError around a syscall.Errno.
type FS struct {
	kernel *Kernel
	root   func(*host) *node
}

// Sysfs is an FS that also takes writes.
type Sysfs struct{ FS }

// Sysfs returns /sys.
func (k *Kernel) Sysfs() Sysfs { return Sysfs{FS{k, func(h *host) *node { return h.sys }}} }

// Devfs returns /dev.
func (k *Kernel) Devfs() FS { return FS{k, func(h *host) *node { return h.dev }} }

// Procfs returns /proc.
func (k *Kernel) Procfs() FS { return FS{k, func(h *host) *node { return h.proc }} }

// visit calls use on the named node with the kernel locked.
func visit[T any](f FS, op, name string, follow bool, use func(*node) (T, error)) (T, error) {
	var none T
	if !fs.ValidPath(name) {
		return none, &fs.PathError{Op: op, Path: name, Err: syscall.EINVAL}
	}
	f.kernel.mu.Lock()
	defer f.kernel.mu.Unlock()
	n, err := f.root(f.kernel.host).resolve(name, follow)
	if err != nil {
		return none, &fs.PathError{Op: op, Path: name, Err: err}
	}
	if f.kernel.lockdown && op != "stat" && follow && n.write != nil && strings.HasPrefix(name, "kernel/debug/") {
		return none, &fs.PathError{Op: op, Path: name, Err: syscall.EPERM}
	}
	result, err := use(n)
	if err != nil {
		return none, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return result, nil
}

// Open implements fs.FS. The file holds the content as it was at the time of the call.
func (f FS) Open(name string) (fs.File, error) {
	return visit(f, "open", name, true, func(n *node) (fs.File, error) {
		if n.mode.IsDir() {
			return &openDir{info: n.info(path.Base(name)), entries: n.list()}, nil
		}
		content, err := n.content()
		return &openFile{Reader: strings.NewReader(content), info: n.info(path.Base(name))}, err
	})
}

// ReadFile implements fs.ReadFileFS.
func (f FS) ReadFile(name string) ([]byte, error) {
	return visit(f, "read", name, true, func(n *node) ([]byte, error) {
		content, err := n.content()
		return []byte(content), err
	})
}

// ReadDir implements fs.ReadDirFS.
func (f FS) ReadDir(name string) ([]fs.DirEntry, error) {
	return visit(f, "readdir", name, true, func(n *node) ([]fs.DirEntry, error) {
		if !n.mode.IsDir() {
			return nil, syscall.ENOTDIR
		}
		return n.list(), nil
	})
}

// Stat implements fs.StatFS.
func (f FS) Stat(name string) (fs.FileInfo, error) {
	return visit(f, "stat", name, true, func(n *node) (fs.FileInfo, error) { return n.info(path.Base(name)), nil })
}

// Lstat implements fs.ReadLinkFS.
func (f FS) Lstat(name string) (fs.FileInfo, error) {
	return visit(f, "lstat", name, false, func(n *node) (fs.FileInfo, error) { return n.info(path.Base(name)), nil })
}

// ReadLink implements fs.ReadLinkFS.
func (f FS) ReadLink(name string) (string, error) {
	return visit(f, "readlink", name, false, func(n *node) (string, error) {
		if n.target == "" {
			return "", syscall.EINVAL
		}
		return n.linkText(), nil
	})
}

// WriteFile writes data to an attribute in one call, and blocks for as long as the kernel would.
func (s Sysfs) WriteFile(name string, data []byte) error {
	s.kernel.mu.Lock()
	s.kernel.writes++
	s.kernel.mu.Unlock()
	_, err := visit(s.FS, "write", name, true, func(n *node) (struct{}, error) {
		return struct{}{}, s.kernel.host.write(n, name, string(data))
	})
	return err
}

func (h *host) write(n *node, name, data string) error {
	switch {
	case n.mode.IsDir():
		return syscall.EISDIR
	case n.write == nil:
		return syscall.EACCES
	case data == "":
		// sysfs does not pass an empty write on to the attribute.
		return nil
	}
	value := strings.TrimSuffix(data, "\n")
	if err := h.disturbWrite(n, name, value); err != nil {
		return err
	}
	err := n.write(value)
	if h.down {
		return syscall.ENODEV
	}
	return err
}

func (n *node) content() (string, error) {
	switch {
	case n.mode.IsDir():
		return "", syscall.EISDIR
	case n.read == nil:
		return "", syscall.EACCES
	}
	value, err := n.read()
	if err != nil || value == "" {
		return "", err
	}
	return value + "\n", nil
}

func (n *node) list() []fs.DirEntry {
	entries := make([]fs.DirEntry, 0, len(n.entries()))
	for name, child := range n.entries() {
		if child.visible() {
			entries = append(entries, fs.FileInfoToDirEntry(child.info(name)))
		}
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

func (n *node) info(name string) fileInfo {
	return fileInfo{name: name, mode: n.mode, gid: n.gid, rdev: n.rdev}
}

type fileInfo struct {
	name string
	mode fs.FileMode
	gid  uint32
	rdev uint64
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Mode() fs.FileMode  { return i.mode }
func (i fileInfo) ModTime() time.Time { return time.Time{} }
func (i fileInfo) IsDir() bool        { return i.mode.IsDir() }

func (i fileInfo) Size() int64 {
	if i.mode.IsRegular() {
		return pageSize
	}
	return 0
}

func (i fileInfo) Sys() any {
	stat := &syscall.Stat_t{Nlink: 1, Gid: i.gid, Size: i.Size(), Mode: uint32(i.mode.Perm())}
	switch i.mode.Type() {
	case fs.ModeDir:
		stat.Mode |= syscall.S_IFDIR
	case fs.ModeSymlink:
		stat.Mode |= syscall.S_IFLNK
	case fs.ModeDevice | fs.ModeCharDevice:
		stat.Mode |= syscall.S_IFCHR
		stat.Rdev = cmp.Or(i.rdev, nullDevice)
	default:
		stat.Mode |= syscall.S_IFREG
	}
	return stat
}

type openFile struct {
	*strings.Reader
	info fileInfo
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *openFile) Close() error               { return nil }

type openDir struct {
	info    fileInfo
	entries []fs.DirEntry
}

func (d *openDir) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *openDir) Close() error               { return nil }

func (d *openDir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.info.name, Err: syscall.EISDIR}
}

func (d *openDir) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(d.entries) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(d.entries) {
		count = len(d.entries)
	}
	batch := d.entries[:count:count]
	d.entries = d.entries[count:]
	return batch, nil
}
