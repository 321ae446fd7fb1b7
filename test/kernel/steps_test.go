package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"syscall"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// step is one access to sysfs. It returns how the result differs from the expected one.
type step func(bus pci.Bus, expand func(string) string) error

func write(name, value string) step { return refused(name, value, nil) }

func refused(name, value string, want error) step {
	return func(bus pci.Bus, expand func(string) string) error {
		err := bus.Sysfs.WriteFile(path.Clean(expand(name)), []byte(expand(value)))
		return sameError(fmt.Sprintf("write %.40q to %s", value, name), err, want)
	}
}

func reads(name, want string) step {
	return func(bus pci.Bus, expand func(string) string) error {
		data, err := fs.ReadFile(bus.Sysfs, expand(name))
		return errors.Join(err, same(name, string(data), want+"\n"))
	}
}

func unreadable(name string) step {
	return func(bus pci.Bus, expand func(string) string) error {
		_, err := fs.ReadFile(bus.Sysfs, expand(name))
		return sameError("read "+name, err, syscall.EACCES)
	}
}

func links(name, want string) step {
	return func(bus pci.Bus, expand func(string) string) error {
		target, err := sysfs.LinkName(bus.Sysfs, expand(name))
		return errors.Join(err, same(name, target, expand(want)))
	}
}

func absent(name string) step {
	return func(bus pci.Bus, expand func(string) string) error {
		_, err := bus.Sysfs.Lstat(path.Clean(expand(name)))
		return sameError("stat "+name, err, syscall.ENOENT)
	}
}

// groupNode expects the first VF's group in /dev/vfio, for root alone, or not at all.
func groupNode(present bool) step {
	return func(bus pci.Bus, expand func(string) string) error {
		group, err := sysfs.LinkName(bus.Sysfs, expand(vf+"iommu_group"))
		if err != nil {
			return err
		}
		info, err := fs.Stat(bus.Devfs, "vfio/"+group)
		if !present {
			return sameError("stat the group's node", err, syscall.ENOENT)
		}
		if err != nil {
			return err
		}
		return same("the mode of the group's node", info.Mode().String(), "Dcrw-------")
	}
}

func same(what, got, want string) error {
	if got != want {
		return fmt.Errorf("%s: got %.80q, want %q", what, got, want)
	}
	return nil
}

func sameError(what string, got, want error) error {
	if errors.Is(got, want) {
		return nil
	}
	return same(what, fmt.Sprint(got), fmt.Sprint(want))
}
