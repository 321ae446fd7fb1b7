package sim

import (
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// cyclesPerMicrosecond makes the GPU's clock one of 19 MHz.
	cyclesPerMicrosecond = 19
	// computeEngines is the size of the class that does a process's work.
	computeEngines = 4
	// unusedMinor keeps a descriptor in proc from leading to a real GPU.
	unusedMinor = 255
)

// Process is one that has a node open. However many descriptors it has of it, they are one client.
type Process struct {
	PID string
	// Cgroups and Mounts are the content of its cgroup and mountinfo files.
	Cgroups, Mounts string
	Descriptors     []string
	// MemoryMiB is what it has allocated, and BusyPercent its part of the compute engines' time.
	MemoryMiB, BusyPercent uint64
}

// OpenIn is Open for a process that then shows in proc, with fdinfo for a DRM node.
func (k *Kernel) OpenIn(process Process, node, tenant string) (io.Closer, error) {
	return k.open(node, openNode{tenant: tenant, process: &process})
}

// ShowIdle puts a process in proc that could open a node, but has no DRM node open.
func (k *Kernel) ShowIdle(process Process) io.Closer {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.host.show(process)
	return idleProcess{k.host, process.PID}
}

type idleProcess struct {
	host *host
	pid  string
}

// Close implements io.Closer.
func (p idleProcess) Close() error {
	p.host.kernel.mu.Lock()
	defer p.host.kernel.mu.Unlock()
	p.host.hideIfIdle(p.pid)
	return nil
}

func (h *host) show(p Process) *node {
	dir := h.proc.dir(p.PID)
	dir.put("cgroup", text(strings.TrimSuffix(p.Cgroups, "\n")))
	dir.put("mountinfo", text(strings.TrimSuffix(p.Mounts, "\n")))
	dir.dir("root/dev/dri")
	dir.dir("fd")
	return dir
}

func (h *host) hideIfIdle(pid string) {
	if dir := h.proc.children[pid]; dir != nil && len(dir.dir("fd").children) == 0 {
		delete(h.proc.children, pid)
	}
}

func (o *openNode) show() {
	h, p := o.binding.device.host, o.process
	if p == nil || isVFIO(o.binding.driver) {
		return
	}
	h.clients++
	id, dir := h.clients, h.show(*p)
	if o.binding.device.gpu.kernel == KernelI915Backport {
		o.addClient(id)
	}
	for _, fd := range p.Descriptors {
		node := charDevice(0, 0)
		node.rdev = unix.Mkdev(drmMajor, unusedMinor)
		o.files.put(dir.dir("fd"), fd, node)
		o.files.put(dir.dir("fdinfo"), fd, computed(func() string { return o.fdinfo(id, h.now().Sub(o.opened)) }))
	}
}

func (o *openNode) hide() {
	if len(o.files) == 0 {
		return
	}
	o.files.withdraw()
	o.binding.device.host.hideIfIdle(o.process.PID)
}

// busy is the time that the process has had so far, on all compute engines together.
func (o *openNode) busy() time.Duration {
	if o.process == nil {
		return 0
	}
	return o.binding.device.host.now().Sub(o.opened) / 100 * time.Duration(computeEngines*min(100, o.process.BusyPercent))
}

func (o *openNode) fdinfo(id uint64, age time.Duration) string {
	b := o.binding
	lines := []string{"pos:\t0", "flags:\t02100002"}
	add := func(key, format string, value uint64) {
		lines = append(lines, fmt.Sprintf("drm-%s:\t"+format, key, value))
	}
	if b.device.binding != b || b.device.gpu.kernel == KernelI915Backport {
		return strings.Join(lines, "\n")
	}
	lines = append(lines, "drm-driver:\t"+b.driver, fmt.Sprint("drm-client-id:\t", id), "drm-pdev:\t"+b.device.name)

	regions, local := []string{"system", "gtt"}, "vram"
	if b.driver == driverI915 {
		regions, local = []string{"system0"}, "local"
	}
	used := regions[len(regions)-1]
	for tile := 0; b.totalVRAM() > 0 && tile < len(b.vram); tile++ {
		regions, used = append(regions, fmt.Sprint(local, tile)), local+"0"
	}
	for _, region := range regions {
		format, size := "%d", uint64(0)
		if region == used && o.process.MemoryMiB > 0 {
			format, size = "%d MiB", o.process.MemoryMiB
		}
		add("total-"+region, format, size)
		add("shared-"+region, "%d", 0)
		add("resident-"+region, format, size)
	}

	busy := o.busy()
	switch {
	case b.driver == driverI915:
		add("engine-render", "%d ns", 0)
		add("engine-compute", "%d ns", uint64(busy))
		add("engine-capacity-compute", "%d", computeEngines)
	case b.device.vf == nil:
		clock := uint64(age.Microseconds()) * cyclesPerMicrosecond
		add("cycles-rcs", "%d", 0)
		add("total-cycles-rcs", "%d", clock)
		add("cycles-ccs", "%d", uint64(busy.Microseconds())*cyclesPerMicrosecond)
		add("total-cycles-ccs", "%d", clock)
		add("engine-capacity-ccs", "%d", computeEngines)
	}
	return strings.Join(lines, "\n")
}

// OfferDMem says whether cgroup.controllers lists dmem, which at first it does not: a real runtime
// refuses a limit on a simulated GPU.
func (k *Kernel) OfferDMem(on bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.dmem = on
}

func (k *Kernel) cgroupControllers() string {
	if k.dmem {
		return "cpu memory pids dmem"
	}
	return "cpu memory pids"
}
