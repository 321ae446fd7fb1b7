package sim

import (
	"fmt"
	"strconv"
)

// These are engine classes, as both drivers number them.
const renderClass, computeClass = 0, 4

// addClientDirs adds what the backport has in place of fdinfo, and the engines that it counts over.
func addClientDirs(card *node) {
	card.dir("clients")
	card.dir("engine/rcs0").put("class", text(strconv.Itoa(renderClass)))
	for i := range computeEngines {
		card.dir(fmt.Sprint("engine/ccs", i)).put("class", text(strconv.Itoa(computeClass)))
	}
}

func (o *openNode) addClient(id uint64) {
	b := o.binding
	dir := o.files.put(b.device.dir.dir("drm/"+b.drmNode(cardNode)+"/clients"), strconv.FormatUint(id, 10), newDir())
	dir.put("pid", text(o.process.PID))
	dir.put("name", text(o.tenant))
	dir.dir("busy").put(strconv.Itoa(renderClass), text("0"))
	dir.dir("busy").put(strconv.Itoa(computeClass), number(64, func() uint64 { return uint64(o.busy()) }, nil))
	// Only buffers that can lie in VRAM count.
	var created uint64
	if b.device.gpu.discrete() {
		created = o.process.MemoryMiB * mib
	}
	for name, size := range map[string]uint64{"created_bytes": created, "imported_bytes": 0} {
		for _, prefix := range []string{"", "prelim_resident_"} {
			dir.dir("total_device_memory_buffer_objects").put(prefix+name, text(strconv.FormatUint(size, 10)))
		}
	}
}
