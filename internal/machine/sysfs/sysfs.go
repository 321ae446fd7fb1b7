// Package sysfs reads and writes the kernel's attribute files below a given root.
package sysfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// FS is a sysfs tree. Names are relative to its root.
type FS interface {
	fs.ReadLinkFS
	// WriteFile writes to an existing attribute and returns the kernel's verdict.
	WriteFile(name string, data []byte) error
}

// PCIDevices is the directory that lists all PCI functions.
const PCIDevices = "bus/pci/devices"

// Device returns the name of a PCI function's directory, or of something in it.
func Device(address string, elem ...string) string {
	return path.Join(PCIDevices, address, path.Join(elem...))
}

// Open returns the sysfs at root, or an error if root is something else.
func Open(root string) (FS, error) {
	tree := dir{ReadLinkFS: os.DirFS(root).(fs.ReadLinkFS), root: root}
	if _, err := os.Stat(root); err != nil {
		return nil, fmt.Errorf("open sysfs root: %w", err)
	}
	// A machine with no PCI bus has a sysfs too, and no GPUs.
	if !Exists(tree, PCIDevices) && !Exists(tree, "bus/cpu/devices") {
		return nil, fmt.Errorf("%s is not a sysfs root: it has no %s", root, PCIDevices)
	}
	return tree, nil
}

type dir struct {
	fs.ReadLinkFS
	root string
}

// Stat is there because the fallback of fs.Stat opens the file, which a write-only one refuses.
func (d dir) Stat(name string) (fs.FileInfo, error) {
	return fs.Stat(d.ReadLinkFS, name)
}

func (d dir) WriteFile(name string, data []byte) error {
	file, err := os.OpenFile(filepath.Join(d.root, name), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// Exists reports whether name can be seen.
func Exists(tree fs.FS, name string) bool {
	_, err := fs.Stat(tree, name)
	return err == nil
}

// ReadString returns an attribute without its newline.
func ReadString(tree fs.FS, name string) (string, error) {
	data, err := fs.ReadFile(tree, name)
	return strings.TrimSpace(string(data)), err
}

// ReadUint returns a decimal attribute, or a hexadecimal one that starts with 0x.
func ReadUint(tree fs.FS, name string) (uint64, error) {
	text, err := ReadString(tree, name)
	if err != nil {
		return 0, err
	}
	value, err := strconv.ParseUint(text, 0, 64)
	if err != nil {
		return 0, fmt.Errorf("read %s: %q is not a number", name, text)
	}
	return value, nil
}

// LinkName returns the last element of a link's target, or "" if there is no such link.
func LinkName(tree fs.FS, name string) (string, error) {
	target, err := fs.ReadLink(tree, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return path.Base(target), nil
}

// Numbered returns, in lexical order, the entries of a directory that are named prefix and a
// number. A directory that cannot be read has none.
func Numbered(tree fs.FS, dir, prefix string) []string {
	entries, _ := fs.ReadDir(tree, dir)
	var names []string
	for _, entry := range entries {
		number, found := strings.CutPrefix(entry.Name(), prefix)
		_, err := strconv.ParseUint(number, 10, 32)
		if found && err == nil {
			names = append(names, entry.Name())
		}
	}
	return names
}

// LockedDown reports whether debugfs shows its files and refuses to open them, as under Secure Boot.
func LockedDown(tree fs.FS) bool {
	lockdown, err := ReadString(tree, "kernel/security/lockdown")
	return err == nil && !strings.Contains(lockdown, "[none]")
}

// Flag returns the text of a boolean attribute.
func Flag(on bool) string {
	if on {
		return "1"
	}
	return "0"
}
