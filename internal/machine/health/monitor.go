package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/uevent"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// Reasons holds messages by GPU UID, then by taint reason. A healthy GPU has no entry.
type Reasons map[string]map[string]string

// Advice holds the ways to recover that the kernel has named, by GPU UID. They are empty if it has not.
type Advice map[string]string

// Daemon is a further source, such as xpumd. While it knows nothing, it adds nothing.
type Daemon interface {
	Problems(pciAddress string) (problems []xpumd.Problem, known bool)
}

// Config is what a Monitor is made of.
type Config struct {
	Machine drm.Machine
	Clock   clock.PassiveClock
	// Daemon may be nil.
	Daemon Daemon
	// ClearAfter is how long a fault must stay away before its reason is cleared.
	ClearAfter time.Duration
	// Changed is called, one call at a time, when a reason comes or goes. It must not call the Monitor.
	Changed func(before, after Reasons)
	// Wedges, if set, is called in the same way after each reading, with the GPUs that are wedged now. One whose
	// uevent may still be on its way is left out.
	Wedges func(Advice)
	// Advice is what an earlier monitor had.
	Advice Advice
}

// Target is a GPU to watch, with what its node knows of it.
type Target struct {
	UID string
	// Unbound is true if its driver has gone, by no doing of ours.
	Unbound bool
	// Removable is true if leaving the bus after the scan that found it may be no fault.
	Removable bool
	// Resetting is true while it is being reset, which is no sign of health.
	Resetting bool
	// VFFailure says why VFs cannot be made on it, if they cannot.
	VFFailure string
}

// Monitor tracks the health of a node's GPUs. It is safe for concurrent use.
type Monitor struct {
	config Config

	mu       sync.Mutex
	gpus     map[string]*gpuState
	reported Reasons
}

type gpuState struct {
	history
	Target
	// readingSince is zero unless a read is under way.
	readingSince time.Time
	vitals       Vitals
}

// New returns a monitor that takes over reasons which an earlier one raised. Those that it cannot
// confirm clear in the usual time, but GPUs that were wedged count as such until they answer or are rebound.
func New(config Config, earlier map[string][]string, wedged []string) *Monitor {
	m := &Monitor{config: config, gpus: map[string]*gpuState{}}
	for uid, reasons := range earlier {
		for _, reason := range reasons {
			m.gpu(uid).note(reason, "", config.Clock.Now())
		}
	}
	for _, uid := range wedged {
		m.gpu(uid).announcedWedged = true
	}
	for uid, advice := range config.Advice {
		m.gpu(uid).advice = advice
	}
	m.reported = m.reasons()
	return m
}

// Reasons returns the reasons that stand.
func (m *Monitor) Reasons() Reasons {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reported
}

// Wedged returns the UIDs of the GPUs that only a uevent shows to be wedged, in order.
func (m *Monitor) Wedged() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.gpus)), func(uid string) bool { return !m.gpus[uid].announcedWedged })
}

// Advice returns what the kernel has advised since each GPU was last bound.
func (m *Monitor) Advice() Advice {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.advice(func(gpu *gpuState) bool { return gpu.advice != "" })
}

func (m *Monitor) advice(wanted func(*gpuState) bool) Advice {
	all := Advice{}
	for uid, gpu := range m.gpus {
		if wanted(gpu) {
			all[uid] = gpu.advice
		}
	}
	return all
}

func (m *Monitor) gpu(uid string) *gpuState {
	if m.gpus[uid] == nil {
		m.gpus[uid] = &gpuState{history: history{active: map[string]fault{}}, Target: Target{UID: uid}}
	}
	return m.gpus[uid]
}

// Check reads the targets, each in the background, because a faulty GPU can hang a read. Its result
// waits for that. A GPU that is no target any more is forgotten.
func (m *Monitor) Check(targets []Target) (await func()) {
	var reads sync.WaitGroup
	m.mu.Lock()
	defer m.mu.Unlock()
	current := map[string]bool{}
	for _, target := range targets {
		m.gpu(target.UID).Target, current[target.UID] = target, true
	}
	for uid, gpu := range m.gpus {
		if !current[uid] {
			delete(m.gpus, uid)
			continue
		}
		if gpu.VFFailure != "" {
			gpu.note(names.ReasonVFsFailing, gpu.VFFailure, m.config.Clock.Now())
		}
		now := m.config.Clock.Now()
		if gpu.readingSince.IsZero() {
			gpu.readingSince = now
			wake := gpu.needsWaking()
			reads.Go(func() { m.check(uid, gpu, wake) })
		} else if now.Sub(gpu.readingSince) >= hang.Limit {
			// What others say of a GPU that hangs still counts. Nothing clears until it answers.
			gpu.update(reading{}, now)
			m.noteProblems(gpu, now)
		}
	}
	m.report()
	return reads.Wait
}

func (m *Monitor) check(uid string, gpu *gpuState, wake bool) {
	r := read(m.config.Machine, uid, wake)

	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.config.Clock.Now()
	gpu.readingSince, gpu.vitals = time.Time{}, gpu.vitals.next(r, now)
	if r.gone && gpu.Removable {
		return
	}
	gpu.update(r, now)
	if gpu.Unbound && !r.gone && !r.survivability {
		gpu.note(names.ReasonUnbound, "it has lost its kernel driver or its render node", now)
	}
	if _, wedged := gpu.active[names.ReasonWedged]; wedged && gpu.Resetting {
		gpu.note(names.ReasonWedged, "", now)
	}
	m.noteProblems(gpu, now)
	gpu.expire(now, m.config.ClearAfter)
	m.report()
}

func (m *Monitor) noteProblems(gpu *gpuState, now time.Time) {
	if m.config.Daemon == nil {
		return
	}
	var messages []string
	problems, _ := m.config.Daemon.Problems(names.Address(gpu.UID))
	for _, problem := range problems {
		messages = append(messages, strings.TrimSpace(fmt.Sprintf("%s: %s %s", problem.Domain, problem.Reason, problem.Message)))
	}
	if len(messages) > 0 {
		gpu.note(names.ReasonXpumd, "xpumd reports "+strings.Join(messages, "; "), now)
	}
}

// Announce takes a uevent into account, from the next Check on. It matters where a GPU cannot be
// asked whether it is wedged.
func (m *Monitor) Announce(event uevent.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for uid, gpu := range m.gpus {
		// A display's connector comes and goes too, but only as a DRM device.
		if names.Address(uid) == event.Address() && (event.Wedged || event.Subsystem == "pci" && event.Action != "change") {
			gpu.announcedWedged, gpu.advice = event.Wedged, event.Recovery
			gpu.wedged = gpu.wedged && event.Wedged
		}
	}
}

func (m *Monitor) reasons() Reasons {
	all := Reasons{}
	for uid, gpu := range m.gpus {
		for reason, s := range gpu.active {
			if all[uid] == nil {
				all[uid] = map[string]string{}
			}
			all[uid][reason] = s.message
		}
	}
	return all
}

func (m *Monitor) report() {
	before, after := m.reported, m.reasons()
	if !maps.EqualFunc(before, after, maps.Equal) {
		m.reported = after
		m.config.Changed(before, after)
	}
	if m.config.Wedges != nil {
		m.config.Wedges(m.advice(func(gpu *gpuState) bool { return gpu.needsRecovery(m.config.Clock.Now()) }))
	}
}
