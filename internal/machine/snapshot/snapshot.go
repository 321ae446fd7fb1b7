// Package snapshot saves what the driver reads about a machine's Intel GPUs, and nothing that
// identifies the machine.
package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot/record"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/version"
)

// Take reads a machine. A file that cannot be read is recorded with its error.
func Take(machine drm.Machine) (*record.Snapshot, error) {
	entries, err := fs.ReadDir(machine.Sysfs, sysfs.PCIDevices)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list PCI devices: %w", err)
	}
	s := &record.Snapshot{
		Version: record.Version, SavedBy: version.Version, Dev: save(machine.Devfs, ".", devFiles(), false),
		Functions: map[string]record.Function{}, GroupMates: map[string]record.Files{}, Lockdown: sysfs.LockedDown(machine.Sysfs),
	}
	for _, driver := range []string{drm.I915, drm.Xe, pci.VFIO, pci.XeVFIO} {
		if sysfs.Exists(machine.Sysfs, path.Join("bus/pci/drivers", driver)) {
			s.Drivers = append(s.Drivers, driver)
		}
	}
	for _, entry := range entries {
		address := entry.Name()
		if isIntelGPU(save(machine.Sysfs, sysfs.Device(address), mateFiles(), false)) {
			s.Functions[address] = saveFunction(machine, address)
		}
	}
	// The queries wake a suspended GPU, so they follow the files of all its functions.
	for address, f := range s.Functions {
		s.Functions[address] = ask(machine, address, f)
		maps.Copy(s.Dev, save(machine.Devfs, ".", ownNodes(f.Sysfs), false))
		members, _ := fs.ReadDir(machine.Sysfs, sysfs.Device(address, "iommu_group/devices"))
		for _, member := range members {
			if _, saved := s.Functions[member.Name()]; !saved {
				s.GroupMates[member.Name()] = save(machine.Sysfs, sysfs.Device(member.Name()), mateFiles(), false)
			}
		}
	}
	return s, nil
}

func isIntelGPU(files record.Files) bool {
	const intel, display = 0x8086, 0x03
	_, known := catalog.Lookup(uint16(files.Number("device")))
	return hasDRMDriver(files) || files.Number("vendor") == intel && (known || files.Number("class")>>16 == display)
}

func hasDRMDriver(files record.Files) bool {
	return slices.Contains([]string{drm.Xe, drm.I915}, files.Value("driver"))
}

func saveFunction(machine drm.Machine, address string) record.Function {
	dir := sysfs.Device(address)
	f := record.Function{Sysfs: save(machine.Sysfs, dir, functionFiles(), false), DMem: dmem(machine.Sysfs, address)}
	// The rest of the path is left out: under Hyper-V it holds a UUID.
	target, _ := fs.ReadLink(machine.Sysfs, dir)
	root, _, _ := strings.Cut(strings.TrimPrefix(path.Join(sysfs.PCIDevices, target), "devices/"), "/")
	if record.IsPCIeRoot(root) {
		f.PCIeRoot = root
	}
	if f.Sysfs.Has("physfn") {
		return f
	}
	status, _ := sysfs.ReadString(machine.Sysfs, path.Join(dir, "power/runtime_status"))
	awake := !strings.HasPrefix(status, "suspend")
	maps.Copy(f.Sysfs, save(machine.Sysfs, dir, pfFiles(), awake))
	hasAdmin := sysfs.Exists(machine.Sysfs, path.Join(dir, "sriov_admin"))
	f.Debugfs = save(machine.Sysfs, path.Join("kernel/debug/dri", address), debugfsFiles(hasAdmin), awake)
	dropIdleVFs(f.Sysfs)
	dropIdleVFs(f.Debugfs)
	return f
}

// dropIdleVFs keeps the file short. The first VF stays, to show which settings exist.
func dropIdleVFs(files record.Files) {
	laterVF := regexp.MustCompile(`/vf([2-9]|\d\d+)/`)
	maps.DeleteFunc(files, func(name, _ string) bool {
		return laterVF.MatchString(name) && (files.Value(name) == "0" || !strings.Contains(files[name], " "))
	})
}

func dmem(tree fs.FS, address string) map[string]string {
	regions := map[string]string{}
	text, _ := sysfs.ReadString(tree, "fs/cgroup/dmem.capacity")
	for line := range strings.Lines(text) {
		if rest, ours := strings.CutPrefix(strings.TrimSpace(line), "drm/"+address+"/"); ours {
			region, size, _ := strings.Cut(rest, " ")
			regions[region] = size
		}
	}
	return regions
}

// ask adds the driver's answers through the DRM nodes.
func ask(machine drm.Machine, address string, f record.Function) record.Function {
	if !hasDRMDriver(f.Sysfs) {
		return f
	}
	driver, nodes := f.Sysfs.Value("driver"), machine.Nodes(address)
	f.Queries = map[string]record.Answer{}
	for _, node := range []string{nodes.Render, nodes.Card} {
		if node == "" {
			continue
		}
		total, visible, err := machine.Querier.QueryMemory(node, driver)
		if err == nil {
			f.Queries[node] = record.Answer{Total: total, CPUVisible: visible}
			break
		}
		f.Queries[node] = record.Answer{Error: reason(err)}
	}
	if nodes.Render != "" {
		f.Wedged, _ = machine.Wedged(driver, nodes)
	}
	return f
}

// ownNodes lists the firmware and VFIO nodes that a function should have in /dev.
func ownNodes(files record.Files) allowList {
	var nodes []string
	for _, name := range files.Glob("*/mei/mei*") {
		nodes = append(nodes, path.Base(name))
	}
	for _, name := range files.Glob("vfio-dev/*") {
		nodes = append(nodes, path.Join("vfio/devices", path.Base(name)))
	}
	if group := files.Value("iommu_group"); group != "" {
		nodes = append(nodes, path.Join("vfio", group))
	}
	return allowList{modeOnly: nodes}
}

// save records the files below dir that are on the list.
func save(tree fs.FS, dir string, list allowList, awake bool) record.Files {
	files := record.Files{}
	for how, patterns := range list {
		for _, pattern := range patterns {
			// Glob would drop a plain name that is a dangling link. It fails only on a bad pattern.
			names := []string{path.Join(dir, pattern)}
			if strings.ContainsAny(pattern, "*[") {
				names, _ = fs.Glob(tree, names[0])
			}
			for _, name := range names {
				saveFile(files, tree, name, strings.TrimPrefix(name, dir+"/"), how == content || how == contentIfAwake && awake)
			}
		}
	}
	return files
}

func saveFile(files record.Files, tree fs.FS, name, key string, read bool) {
	info, err := fs.Lstat(tree, name)
	if err != nil {
		return
	}
	var value string
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		value, err = fs.ReadLink(tree, name)
		value = path.Base(value)
	case info.Mode().IsRegular() && read:
		value, err = sysfs.ReadString(tree, name)
	}
	if err != nil {
		files.PutFailure(key, info.Mode(), reason(err))
	} else {
		files.Put(key, info.Mode(), value)
	}
}

// reason leaves out the paths in an error, which show where the roots are.
func reason(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if errors.Is(err, drm.ErrNoRegions) {
		return drm.ErrNoRegions.Error()
	}
	return "failed"
}
