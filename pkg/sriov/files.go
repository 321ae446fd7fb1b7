package sriov

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// functionMark stands for "pf" or "vf<n>" in a file's name.
const functionMark = "{function}"

// attribute names the files of one setting: one for each GT that has it, or none.
type attribute []string

func (a attribute) of(function string) []string {
	names := make([]string, len(a))
	for i, name := range a {
		names[i] = strings.Replace(name, functionMark, function, 1)
	}
	return names
}

// files describes a kernel interface as it is found on one GPU.
type files struct {
	Support
	driver string

	quantum, timeout                  attribute
	memory, ggtt, contexts, doorbells attribute
	// awaitedReset returns only when the scrub has ended.
	awaitedReset attribute
	// control pauses and resumes a VF, and stop halts it until its next reset.
	control, stop attribute

	ggttFree         []string
	autoProvisioning string
}

func (h *Host) detect(address string) (files, error) {
	tree := h.machine.Sysfs
	// sriov_totalvfs is there even under drivers that cannot make VFs, so it only rules out.
	r := reader{tree: tree}
	total, driver := r.count(sysfs.Device(address, "sriov_totalvfs")), r.link(sysfs.Device(address, "driver"))
	if total == 0 && (r.err == nil || errors.Is(r.err, fs.ErrNotExist)) {
		return files{}, nil
	}
	var found files
	switch driver {
	case drm.Xe:
		found = xeFiles(h.machine.Function(address))
	case drm.I915:
		found = i915Files(h.machine.Function(address), h.machine.Nodes(address).Card)
	}
	if found.Interface != "" {
		found.TotalVFs, found.driver = total, driver
		window, _ := h.machine.Function(address).VFWindow(pci.MemoryBAR)
		found.BARWindowMiB = window / mib
	}
	return found, r.err
}

func (h *Host) usable(address string) (files, error) {
	found, err := h.detect(address)
	if err == nil && found.Interface == "" {
		err = ErrUnsupported
	}
	return found, err
}

// present returns the attribute made of file in each of dirs that has it for the first VF.
func present(tree fs.FS, dirs []string, file string) attribute {
	var found attribute
	for _, dir := range dirs {
		name := attribute{path.Join(dir, file)}
		// A media GT shows its tile's GGTT quota again, read-only.
		info, err := fs.Stat(tree, name.of(function(0))[0])
		if err == nil && info.Mode()&0o200 != 0 {
			found = append(found, name...)
		}
	}
	return found
}

// reader keeps the first error of a series of reads.
type reader struct {
	tree fs.FS
	err  error
}

func keep[T string | uint64](r *reader, value T, err error) T {
	r.err = cmp.Or(r.err, err)
	return value
}

func (r *reader) link(name string) string {
	value, err := sysfs.LinkName(r.tree, name)
	return keep(r, value, err)
}

func (r *reader) number(name string) uint64 {
	value, err := sysfs.ReadUint(r.tree, name)
	return keep(r, value, err)
}

// count reads a number of VFs, which PCI keeps in 16 bits.
func (r *reader) count(name string) int {
	return int(r.number(name) & 0xffff)
}

func (r *reader) largest(names []string) (value uint64) {
	for _, name := range names {
		value = max(value, r.number(name))
	}
	return value
}

func (r *reader) slice(f files, function string) TimeSlice {
	return TimeSlice{QuantumMs: r.largest(f.quantum.of(function)), TimeoutUs: r.largest(f.timeout.of(function))}
}

func (r *reader) quota(f files, function string) Quota {
	quota := Quota{
		GGTTBytes: r.largest(f.ggtt.of(function)),
		Contexts:  r.largest(f.contexts.of(function)),
		Doorbells: r.largest(f.doorbells.of(function)),
	}
	for _, name := range f.memory.of(function) {
		quota.MemoryBytes += r.number(name)
	}
	return quota
}
