package sim

import (
	"fmt"
	"slices"
	"strconv"
	"syscall"
)

// iommuGroup is a set of functions that the IOMMU cannot tell apart.
type iommuGroup struct {
	number  int
	dir     *node
	files   published
	members []*device
}

// joinGroup puts a new device in the group of its peer, or else in one of its own.
func (d *device) joinGroup() {
	h := d.host
	if !h.kernel.iommu {
		return
	}
	if d.peer != nil && d.peer.group != nil {
		d.group = d.peer.group
	} else {
		d.group = h.addGroup()
	}
	d.group.members = append(d.group.members, d)
	d.files.put(d.group.dir.dir("devices"), d.name, link(d.dir.path()))
	d.dir.put("iommu_group", link(d.group.dir.path()))
}

func (d *device) leaveGroup() {
	g := d.group
	if g == nil {
		return
	}
	d.group = nil
	g.members = slices.DeleteFunc(g.members, func(m *device) bool { return m == d })
	if len(g.members) == 0 {
		g.files.withdraw()
		d.host.groups.free(g.number)
	}
}

func (h *host) addGroup() *iommuGroup {
	g := &iommuGroup{number: h.groups.take()}
	name := strconv.Itoa(g.number)
	g.dir = g.files.put(h.sys.dir("kernel/iommu_groups"), name, newDir())
	if h.kernel.vfio {
		file := charDevice(0o600, 0).onlyWhile(func() bool { return slices.ContainsFunc(g.members, (*device).onVFIO) })
		g.files.put(h.dev.dir("vfio"), name, file).read = g.open
	}
	return g
}

// open refuses a second user, whether the first came through the group or through a device's node.
func (g *iommuGroup) open() (string, error) {
	if slices.ContainsFunc(g.members, func(d *device) bool { return d.onVFIO() && len(d.tenants()) > 0 }) {
		return "", syscall.EBUSY
	}
	return "", nil
}

func (d *device) onVFIO() bool { return isVFIO(d.driver()) }

// addGroupMate adds a network card beside the PF, as behind a bridge that lacks access control.
func (g *gpu) addGroupMate() {
	// This slot is past the last VF, and before the bridges of the root bus.
	const slot = 0x0f << 3
	mate := &device{
		host: g.host, address: g.address&^0xff + slot, vendor: vendorIntel, id: networkID, class: classNetwork,
		native: driverNetwork, numa: g.numaNode, parentDir: g.pf.parentDir, peer: g.pf,
	}
	g.pf.peer = mate
	mate.add()
	mate.probe()
}

// addVFIOModules adds what loading vfio-pci and iommufd brings.
func (h *host) addVFIOModules() {
	h.addDriver(driverVFIO)
	if h.hasDriver(driverXeVFIO, slices.ContainsFunc(h.kernel.specs, spec.hasSRIOVAdmin)) {
		h.addDriver(driverXeVFIO)
	}
	h.dev.put("iommu", charDevice(0o660, 0))
	h.dev.dir("vfio").put("vfio", charDevice(0o666, 0))
	h.dev.dir("vfio/devices")
}

func (b *binding) addVFIO() {
	d, h := b.device, b.device.host
	if d.bootVGA {
		h.violate(ConsoleOnVFIO, d.name, "the boot VGA device was bound to "+b.driver)
	}
	b.makeOpenable(fmt.Sprint("vfio/", d.group.number))

	minor := b.borrow(&h.vfios)
	name := fmt.Sprintf("vfio%d", minor)
	b.files.put(h.dev.dir("vfio/devices"), name, charDevice(0o600, 0))
	b.makeOpenable("vfio/devices/" + name)
	b.files.put(d.dir, "vfio-dev", newDir()).dir(name).put("dev", text(fmt.Sprintf("511:%d", minor)))
}
