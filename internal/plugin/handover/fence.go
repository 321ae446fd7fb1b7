package handover

import (
	"io/fs"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
)

// Fence makes a node's writes end with the lock. A goroutine that was held up in the kernel can
// come back long after that, and to the successor it must look like a crash.
func (l *Lock) Fence(config node.Config) node.Config {
	config.Machine.Sysfs = fencedSysfs{config.Machine.Sysfs, l}
	config.Store, config.Specs = fencedStore{config.Store, l}, fencedSpecs{config.Specs, l}
	return config
}

type fencedSysfs struct {
	sysfs.FS
	lock *Lock
}

// Stat keeps fs.Stat from opening the file, which a write-only one refuses.
func (f fencedSysfs) Stat(name string) (fs.FileInfo, error) { return fs.Stat(f.FS, name) }

// WriteFile does not keep the lock held, since the write may never return.
func (f fencedSysfs) WriteFile(name string, data []byte) error {
	if err := f.lock.Do(func() error { return nil }); err != nil {
		return err
	}
	return f.FS.WriteFile(name, data)
}

type fencedStore struct {
	node.Store
	lock *Lock
}

func (f fencedStore) Save(state checkpoint.State) error {
	return f.lock.Do(func() error { return f.Store.Save(state) })
}

type fencedSpecs struct {
	node.Specs
	lock *Lock
}

func (f fencedSpecs) Write(claimUID string, devices []cdi.Device) error {
	return f.lock.Do(func() error { return f.Specs.Write(claimUID, devices) })
}

func (f fencedSpecs) WriteInherited(byID map[string]cdi.Device) error {
	return f.lock.Do(func() error { return f.Specs.WriteInherited(byID) })
}

func (f fencedSpecs) SetRenumbered(claimUID string, renumbered bool) error {
	return f.lock.Do(func() error { return f.Specs.SetRenumbered(claimUID, renumbered) })
}

func (f fencedSpecs) Remove(claimUID string) error {
	return f.lock.Do(func() error { return f.Specs.Remove(claimUID) })
}
