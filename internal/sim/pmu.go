package sim

import (
	"encoding/binary"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// firstPMUType is far above any real one, so that a perf event for a simulated GPU reaches no real device.
	firstPMUType = 1 << 30

	activeTicks, totalTicks = 2, 3
)

func (g *gpu) pmuType() uint32 { return firstPMUType + uint32(slices.Index(g.host.gpus, g)) }

// addPMU describes the perf events of an xe PF.
func (b *binding) addPMU() {
	d := b.device
	dir := b.files.put(d.host.sys.dir("bus/event_source/devices"), "xe_"+strings.ReplaceAll(d.name, ":", "_"), newDir())
	dir.put("type", computed(func() string { return strconv.Itoa(int(d.gpu.pmuType())) }))
	dir.put("cpumask", text("0"))
	dir.dir("events").put("engine-active-ticks", text("event=0x02"))
	dir.dir("events").put("engine-total-ticks", text("event=0x03"))
	for name, bits := range map[string]string{"event": "0-11", "engine_instance": "12-19", "engine_class": "20-27", "function": "44-59", "gt": "60-63"} {
		dir.dir("format").put(name, text("config:"+bits))
	}
}

// perfEvent is an open counter of one engine and function.
type perfEvent struct {
	gpu                    *gpu
	event, class, function uint64
	// count is as of the last read, at which the function had been busy for this long.
	count  time.Duration
	busy   time.Duration
	readAt time.Time
	closed bool
}

// OpenEvent stands for perf_event_open. Each read of the result gives the count, in 8 bytes. Until it
// is closed, the event keeps its GPU awake and counts in Status.PerfEvents.
func (k *Kernel) OpenEvent(pmuType uint32, cpu int, config uint64) (io.ReadCloser, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	i := slices.IndexFunc(k.host.gpus, func(g *gpu) bool { return g.pmuType() == pmuType && g.pf.driver() == driverXe })
	if i < 0 {
		return nil, syscall.ENOENT
	}
	e := &perfEvent{gpu: k.host.gpus[i], event: config & 0xfff, class: config >> 20 & 0xff, function: config >> 44 & 0xffff, readAt: k.host.now()}
	engines := map[uint64]uint64{renderClass: 1, computeClass: computeEngines}[e.class]
	switch gt, instance := config>>60, config>>12&0xff; {
	case cpu < 0:
		return nil, syscall.EINVAL
	case e.event != activeTicks && e.event != totalTicks, gt > 0, instance >= engines, e.function > uint64(e.gpu.totalVFs):
		return nil, syscall.ENOENT
	}
	e.gpu.wake()
	e.busy = e.busySoFar()
	k.perfEvents++
	return e, nil
}

// Read implements io.Reader. The total is not the clock's: it is the part of it that the function's
// time slice entitles it to.
func (e *perfEvent) Read(buffer []byte) (int, error) {
	h := e.gpu.host
	h.kernel.mu.Lock()
	defer h.kernel.mu.Unlock()
	if e.closed || len(buffer) < 8 {
		return 0, syscall.EINVAL
	}
	now, busy := h.now(), e.busySoFar()
	if e.event == activeTicks {
		e.count += max(0, busy-e.busy)
	} else {
		e.count += time.Duration(float64(now.Sub(e.readAt)) * e.entitlement())
	}
	e.readAt, e.busy = now, busy
	binary.NativeEndian.PutUint64(buffer, uint64(e.count.Microseconds())*cyclesPerMicrosecond)
	return 8, nil
}

// Close implements io.Closer.
func (e *perfEvent) Close() error {
	k := e.gpu.host.kernel
	k.mu.Lock()
	defer k.mu.Unlock()
	if !e.closed {
		k.perfEvents--
	}
	e.closed = true
	return nil
}

// busySoFar is the function's time on this one engine.
func (e *perfEvent) busySoFar() time.Duration {
	if e.function == 0 || e.class != computeClass {
		return 0
	}
	v := e.gpu.vfs[e.function-1]
	busy := v.pastBusy
	if v.device != nil && v.device.binding != nil {
		for _, open := range v.device.binding.opens {
			busy += open.busy()
		}
	}
	return busy / computeEngines
}

func (e *perfEvent) entitlement() float64 {
	quanta := []int{largest(e.gpu.pfGTs, quantum)}
	round := quanta[0]
	for _, v := range e.gpu.enabledVFs() {
		quanta, round = append(quanta, largest(v.gts, quantum)), round+largest(v.gts, quantum)
	}
	switch {
	case e.function >= uint64(len(quanta)):
		return 0
	case round == 0:
		return 1 / float64(len(quanta))
	}
	return float64(quanta[e.function]) / float64(round)
}
