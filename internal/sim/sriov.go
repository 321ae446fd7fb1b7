package sim

import (
	"fmt"
	"strconv"
	"syscall"
)

// gpu is a PF with its possible VFs.
type gpu struct {
	spec
	host *host
	pf   *device
	// vfs has an entry for every possible VF, enabled or not.
	vfs       []*vf
	numVFs    int
	autoprobe bool
	vfBARSize uint64
	provisioning
	health
	atBoot map[string]string
}

func (h *host) addGPU(s spec) *gpu {
	g := h.newGPU(s)
	h.plug(g.pf)
	if s.sharedGroup {
		g.addGroupMate()
	}
	return g
}

func (h *host) newGPU(s spec) *gpu {
	g := &gpu{spec: s, host: h, autoprobe: true}
	g.pf = &device{
		address: s.address, vendor: vendorIntel, id: s.DeviceID, class: classDisplay,
		native: s.driverName(), numa: s.numaNode, bootVGA: s.bootVGA, gpu: g,
	}
	if s.display || s.bootVGA {
		g.pf.class = classVGA
	}
	for i := range s.totalVFs {
		g.vfs = append(g.vfs, &vf{gpu: g, index: i, halts: map[int]string{}, name: s.vfAddress(i).String()})
	}
	if s.adminOnly {
		h.sys.dir("kernel/config/xe/"+s.address.String()+"/sriov").put("admin_only_pf", text("1"))
	}
	g.resetProvisioning()
	return g
}

// enableExistingVFs plays a careful administrator, who sets time slices and scrubs new VFs.
func (g *gpu) enableExistingVFs() error {
	if g.existingVFs == 0 {
		return nil
	}
	g.autoprobe = g.vfBootDriver == ""
	if err := g.enableVFs(g.existingVFs); err != nil {
		return err
	}
	for _, v := range g.enabledVFs() {
		v.existing, v.fresh = true, false
		setSlice(v.gts, 16, 32_000)
		v.device.override = g.vfBootDriver
		if !g.autoprobe {
			v.device.probe()
		}
	}
	return nil
}

func (g *gpu) enabledVFs() []*vf {
	var enabled []*vf
	for _, v := range g.vfs {
		if v.device != nil {
			enabled = append(enabled, v)
		}
	}
	return enabled
}

func (g *gpu) addSRIOVAttributes(dir *node) {
	if g.MaxVFs == 0 {
		return
	}
	dir.put("sriov_totalvfs", text(strconv.Itoa(g.totalVFs)))
	dir.put("sriov_offset", text(strconv.Itoa(int(g.vfAddress(0)-g.address))))
	dir.put("sriov_stride", text(strconv.Itoa(int(g.vfAddress(1)-g.vfAddress(0)))))
	dir.put("sriov_vf_device", text(strconv.FormatUint(uint64(g.vfDeviceID()), 16)))
	dir.put("sriov_numvfs", attribute(g.readNumVFs, g.writeNumVFs))
	dir.put("sriov_drivers_autoprobe", toggle(
		func() bool { return g.autoprobe },
		func(on bool) error { g.autoprobe = on; return nil }))
}

func (g *gpu) readNumVFs() (string, error) {
	err := g.host.waitWhile(func() bool { return g.pf.locked })
	return strconv.Itoa(g.numVFs), err
}

func (g *gpu) writeNumVFs(value string) error {
	parsed, err := parseUint(value, 16)
	if err != nil {
		return err
	}
	count := int(parsed)
	if count > g.totalVFs {
		return syscall.ERANGE
	}
	return g.pf.withLock(func() error {
		switch {
		case count == g.numVFs:
			return nil
		case g.pf.driver() != g.driverName() || !g.managesVFs():
			return syscall.ENOENT
		case count == 0:
			return g.disableVFs()
		case g.numVFs > 0:
			return syscall.EBUSY
		case g.survivability:
			return syscall.ENODEV
		case g.refusesAsWedged():
			return syscall.ECANCELED
		}
		return g.host.holding(&g.host.rescanLocked, func() error { return g.enableVFs(count) })
	})
}

func (g *gpu) enableVFs(count int) error {
	h, vfs := g.host, g.vfs[:count]
	err := g.provision(vfs)
	if err == nil && (g.noVFSpace || h.trip(FaultNoVFSpace, g.pf.name) != nil) {
		err = syscall.ENOMEM
	}
	if err != nil {
		g.unprovision(vfs)
		return err
	}
	g.pf.checkIdle(EnabledWhilePFOpen)
	g.vfBARSize = floorPowerOfTwo(g.vfWindow() / uint64(count))
	if g.fixedVFBAR {
		g.vfBARSize = g.vfBAR
	}
	h.sleep(h.delays.Enable)
	for _, v := range vfs {
		v.add()
	}
	g.pf.announce("change")
	g.numVFs = count
	return nil
}

func (v *vf) add() {
	g := v.gpu
	d := &device{
		host: g.host, address: g.vfAddress(v.index), vendor: vendorIntel, id: g.vfDeviceID(),
		class: g.pf.class, native: g.pf.native, numa: g.numaNode, gpu: g, vf: v, parentDir: g.pf.parentDir,
	}
	if g.sharedGroup {
		d.peer = g.vfs[0].device
	}
	v.device = d
	d.add()
	d.files.put(g.pf.dir, fmt.Sprint("virtfn", v.index), link(d.dir.path()))
	// Nobody has seen the device yet, so its lock is free.
	_ = d.withLock(func() error { d.probe(); return nil })
}

func (g *gpu) disableVFs() error {
	if g.numVFs == 0 {
		return nil
	}
	h, vfs := g.host, g.vfs[:g.numVFs]
	return h.holding(&h.rescanLocked, func() error {
		for _, v := range vfs {
			if err := v.remove(); err != nil {
				return err
			}
		}
		h.sleep(h.delays.Disable)
		for _, v := range vfs {
			v.reset()
		}
		for _, v := range vfs {
			v.outlastScrub()
		}
		g.unprovision(vfs)
		g.numVFs = 0
		return nil
	})
}

func (v *vf) remove() error {
	d := v.device
	return d.withLock(func() error {
		if err := d.unbind(DisabledWhileOpen); err != nil {
			return err
		}
		d.remove()
		v.device, v.existing = nil, false
		return nil
	})
}

// deviceLink leads from the driver's own tree to the VF, once enabling is complete.
func (v *vf) deviceLink() *node {
	return link(v.gpu.pf.parentDir.path() + "/" + v.name).
		onlyWhile(func() bool { return v.device != nil && v.gpu.numVFs > 0 })
}
