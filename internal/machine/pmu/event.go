package pmu

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

const activeTicks, totalTicks = "engine-active-ticks", "engine-total-ticks"

// event is a counter of one engine for one function, of which the PF is 0.
type event struct {
	name                          string
	gt, class, instance, function int
}

// description is what sysfs says of a PMU.
type description struct {
	pmuType uint32
	cpu     int
	// ids is by the name of an event, and shifts by that of a field of its config.
	ids, shifts map[string]int
}

func describe(tree fs.FS, dir string) (description, error) {
	var failure error
	// Each file starts with the number that is needed: a range's first bit, or a list's first CPU.
	first := func(file, format string) (number int) {
		text, err := sysfs.ReadString(tree, path.Join(dir, file))
		if err == nil {
			_, err = fmt.Sscanf(text, format, &number)
		}
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("read %s: %w", file, err))
		}
		return number
	}
	d := description{pmuType: uint32(first("type", "%d")), cpu: first("cpumask", "%d"), ids: map[string]int{}, shifts: map[string]int{}}
	for _, name := range []string{activeTicks, totalTicks} {
		d.ids[name] = first("events/"+name, "event=%v")
	}
	for _, field := range []string{"event", "gt", "engine_class", "engine_instance", "function"} {
		d.shifts[field] = first("format/"+field, "config:%d")
	}
	return d, failure
}

func (d description) open(opener Opener, e event) (io.ReadCloser, error) {
	var config uint64
	for field, value := range map[string]int{"event": d.ids[e.name], "gt": e.gt, "engine_class": e.class, "engine_instance": e.instance, "function": e.function} {
		config |= uint64(value) << d.shifts[field]
	}
	return opener.OpenEvent(d.pmuType, d.cpu, config)
}

// Perf is the kernel's Opener. It needs CAP_PERFMON.
type Perf struct{}

// OpenEvent implements Opener.
func (Perf) OpenEvent(pmuType uint32, cpu int, config uint64) (io.ReadCloser, error) {
	const everyProcess, noGroup = -1, -1
	attr := unix.PerfEventAttr{Type: pmuType, Config: config, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{}))}
	fd, err := unix.PerfEventOpen(&attr, everyProcess, cpu, noGroup, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("perf_event_open", err)
	}
	return os.NewFile(uintptr(fd), "perf event"), nil
}
