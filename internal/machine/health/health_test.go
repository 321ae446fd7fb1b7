package health_test

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/health"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/uevent"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

const (
	interval   = 15 * time.Second
	clearAfter = time.Minute
)

var b60, flex = sim.GPU{Preset: "arc-pro-b60", Count: 2}, sim.GPU{Preset: "flex-170", Count: 2}

// ward is a monitor that watches two GPUs.
type ward struct {
	*simtest.Machine
	t                  *testing.T
	patient, bystander string
	config             health.Config
	monitor            *health.Monitor
	targets            []health.Target
	changes            int
}

func newWard(t *testing.T, gpus sim.GPU) *ward {
	w := &ward{Machine: simtest.Boot(t, gpus), t: t}
	id, err := sysfs.ReadString(w.Sysfs(), sysfs.Device(simtest.First, "device"))
	assert.NoError(t, err)
	w.patient, w.bystander = simtest.First+"-"+id, simtest.Second+"-"+id
	w.targets = []health.Target{{UID: w.patient}, {UID: w.bystander}}
	w.config = health.Config{Machine: w.DRM(), Clock: clock.RealClock{}, ClearAfter: clearAfter, Changed: func(_, _ health.Reasons) { w.changes++ }}
	w.restart(nil)
	return w
}

func (w *ward) restart(earlier map[string][]string, wedged ...string) {
	w.monitor = health.New(w.config, earlier, wedged)
	w.after(interval)
}

// after checks at the usual interval for a time, and returns the patient's reasons.
func (w *ward) after(duration time.Duration) string {
	for range duration / interval {
		time.Sleep(interval)
		w.monitor.Check(w.targets)
		synctest.Wait()
	}
	return strings.Join(slices.Sorted(maps.Keys(w.monitor.Reasons()[w.patient])), " ")
}

func (w *ward) want(duration time.Duration, want string) {
	w.t.Helper()
	if got := w.after(duration); got != want || w.monitor.Reasons()[w.bystander] != nil {
		w.t.Fatalf("got %v, want %q", w.monitor.Reasons(), want)
	}
}

func (w *ward) suffer(fault sim.Fault) (cure func()) {
	fault.Address = simtest.First
	assert.NoError(w.t, w.Inject(fault))
	return func() { assert.NoError(w.t, w.Clear(fault)) }
}

func TestReasonComesAndClearsWithoutFlapping(t *testing.T) {
	for name, test := range map[string]struct {
		gpus   sim.GPU
		fault  sim.FaultKind
		reason string
	}{
		"wedged xe":     {b60, sim.FaultWedged, names.ReasonWedged},
		"wedged i915":   {flex, sim.FaultWedged, names.ReasonWedged},
		"survivability": {b60, sim.FaultSurvivability, names.ReasonSurvivability},
		"gpu_health":    {b60, sim.FaultGPUHealth, names.ReasonCritical},
		"hot xe":        {b60, sim.FaultHeat, names.ReasonOverheated},
		"hot i915":      {flex, sim.FaultHeat, names.ReasonOverheated},
		"vanished":      {flex, sim.FaultVanish, names.ReasonVanished},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			w := newWard(t, test.gpus)
			for range 4 {
				cure := w.suffer(sim.Fault{Kind: test.fault})
				w.want(interval, test.reason)
				cure()
				w.want(clearAfter-interval, test.reason)
			}
			if w.monitor.Reasons()[w.patient][test.reason] == "" {
				t.Error("the reason has no message")
			}
			if w.want(interval, ""); w.changes != 2 || w.Writes() > 0 {
				t.Errorf("there were %d changes and %d writes", w.changes, w.Writes())
			}
		})
	}
}

func TestWhatIsNoSickness(t *testing.T) {
	for name, fault := range map[string]sim.Fault{
		"a warning":              {Kind: sim.FaultGPUHealth, Severity: sim.SeverityWarning},
		"heat below the limit":   {Kind: sim.FaultHeat, Value: 99},
		"corrected PCIe errors":  {Kind: sim.FaultAER, Severity: sim.SeverityCorrectable},
		"non-fatal PCIe errors":  {Kind: sim.FaultAER, Severity: sim.SeverityNonFatal},
		"sleep, which is intact": {Kind: sim.FaultSuspended},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			w := newWard(t, b60)
			w.suffer(fault)
			if w.want(clearAfter, ""); w.Status().Wakeups > 0 {
				t.Error("the GPU was woken")
			}
		})
	}
}

type daemon struct{ problems []xpumd.Problem }

func (d *daemon) Problems(address string) ([]xpumd.Problem, bool) {
	if address != simtest.First {
		return nil, false
	}
	return d.problems, d.problems != nil
}

type pinger func(node string) error

func (p pinger) Ping(node, _ string) error { return p(node) }

func TestMonitor(t *testing.T) {
	simtest.Run(t, "wants a hot GPU well below its limit", func(t *testing.T) {
		w := newWard(t, b60)
		w.suffer(sim.Fault{Kind: sim.FaultHeat, Value: 100})
		w.want(interval, names.ReasonOverheated)
		w.suffer(sim.Fault{Kind: sim.FaultHeat, Value: 96})
		w.want(10*clearAfter, names.ReasonOverheated)
		w.suffer(sim.Fault{Kind: sim.FaultHeat, Value: 95})
		if w.want(clearAfter, ""); w.changes != 2 {
			t.Errorf("there were %d changes", w.changes)
		}
	})
	simtest.Run(t, "counts only new fatal PCIe errors, and remembers them longer", func(t *testing.T) {
		w := newWard(t, flex)
		w.suffer(sim.Fault{Kind: sim.FaultAER})
		w.want(9*clearAfter, names.ReasonPCIeErrors)
		w.want(2*clearAfter, "")
		w.restart(nil)
		w.want(interval, "")
	})
	simtest.Run(t, "tells a lost driver from a lost GPU", func(t *testing.T) {
		w := newWard(t, flex)
		w.suffer(sim.Fault{Kind: sim.FaultUnbind})
		w.want(interval, "")
		w.targets[0].Unbound = true
		w.want(interval, names.ReasonUnbound)
		w.suffer(sim.Fault{Kind: sim.FaultVanish})
		w.want(interval, names.ReasonVanished)
	})
	simtest.Run(t, "takes a GPU for gone if another card has its address", func(t *testing.T) {
		w := newWard(t, flex)
		w.patient = simtest.First + "-0xe211"
		w.targets[0] = health.Target{UID: w.patient, Unbound: true}
		w.want(interval, names.ReasonVanished)
		w.targets = nil
		w.want(interval, "")
	})
	simtest.Run(t, "takes no GPU for wedged that answers after a restart", func(t *testing.T) {
		w := newWard(t, flex)
		w.suffer(sim.Fault{Kind: sim.FaultSuspended})
		w.restart(nil, w.patient)
		w.want(0, "")
	})
	simtest.Run(t, "lets failing VFs be tried again later", func(t *testing.T) {
		w := newWard(t, flex)
		w.targets[0].VFFailure = "no room"
		w.want(interval, names.ReasonVFsFailing)
		w.targets[0].VFFailure = ""
		w.want(3*clearAfter, names.ReasonVFsFailing)
		w.want(clearAfter, "")
	})
	simtest.Run(t, "takes reasons over, and clears those that it cannot confirm", func(t *testing.T) {
		w := newWard(t, b60)
		w.suffer(sim.Fault{Kind: sim.FaultWedged})
		w.restart(map[string][]string{w.patient: {names.ReasonWedged, names.ReasonOverheated}})
		w.want(interval, names.ReasonOverheated+" "+names.ReasonWedged)
		w.want(clearAfter, names.ReasonWedged)
	})
	simtest.Run(t, "goes by uevents where it cannot ask", func(t *testing.T) {
		w := newWard(t, b60)
		w.config.Machine.Pinger = pinger(func(string) error { return syscall.EACCES })
		w.restart(nil)
		const device = "/devices/pci0000:00/" + simtest.First
		w.monitor.Announce(uevent.Event{Action: "change", Subsystem: "drm", DevPath: device + "/drm/card1", Wedged: true})
		w.monitor.Announce(uevent.Event{Action: "change", Subsystem: "drm", DevPath: device + "/drm/card1"})
		w.monitor.Announce(uevent.Event{Action: "add", Subsystem: "drm", DevPath: device + "/drm/card1/card1-DP-5"})
		w.want(10*clearAfter, names.ReasonWedged)
		w.restart(nil, w.monitor.Wedged()...)
		w.want(10*clearAfter, names.ReasonWedged)
		w.monitor.Announce(uevent.Event{Action: "bind", Subsystem: "pci", DevPath: device})
		w.want(clearAfter, "")
	})
	simtest.Run(t, "is not held up by a GPU that hangs", func(t *testing.T) {
		w := newWard(t, b60)
		hanging, calls := w.GPU(simtest.Second).Nodes[0], 0
		w.config.Machine.Pinger = pinger(func(node string) error {
			if node == hanging {
				calls++
				<-t.Context().Done()
			}
			return nil
		})
		w.restart(nil)
		w.suffer(sim.Fault{Kind: sim.FaultHeat})
		if w.want(clearAfter, names.ReasonOverheated); calls != 1 {
			t.Errorf("%d calls hang", calls)
		}
	})
	simtest.Run(t, "goes by uevents and xpumd while a GPU hangs", func(t *testing.T) {
		w, d := newWard(t, b60), &daemon{}
		hanging := w.GPU(simtest.First).Nodes[0]
		w.config.Daemon, w.config.Machine.Pinger = d, pinger(func(node string) error {
			if node == hanging {
				<-t.Context().Done()
			}
			return nil
		})
		w.restart(nil)
		w.want(clearAfter, "")
		d.problems = []xpumd.Problem{{Domain: "memory", Reason: "ecc"}}
		w.monitor.Announce(uevent.Event{Action: "change", Subsystem: "drm", DevPath: "/devices/pci0000:00/" + simtest.First + "/drm/card1", Wedged: true})
		w.want(interval, names.ReasonWedged+" "+names.ReasonXpumd)
	})
	simtest.Run(t, "adds what xpumd reports, and does without it", func(t *testing.T) {
		w, d := newWard(t, b60), &daemon{}
		w.config.Daemon = d
		w.restart(nil)
		w.want(clearAfter, "")
		d.problems = []xpumd.Problem{{Domain: "memory", Reason: "ecc"}}
		if w.want(interval, names.ReasonXpumd); !strings.Contains(w.monitor.Reasons()[w.patient][names.ReasonXpumd], "memory: ecc") {
			t.Errorf("got %v", w.monitor.Reasons())
		}
		d.problems = nil
		w.want(clearAfter, "")
	})
}

func TestAReasonStaysWhileItsSymptomCannotBeSeen(t *testing.T) {
	for name, c := range map[string]struct {
		gpus          sim.GPU
		fault, hiding sim.FaultKind
		reason        string
	}{
		"wedged and asleep":            {flex, sim.FaultWedged, sim.FaultSuspended, names.ReasonWedged},
		"critical and asleep":          {b60, sim.FaultGPUHealth, sim.FaultSuspended, names.ReasonCritical},
		"critical, without its driver": {b60, sim.FaultGPUHealth, sim.FaultUnbind, names.ReasonCritical},
		"hot, without its driver":      {b60, sim.FaultHeat, sim.FaultUnbind, names.ReasonOverheated},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			w := newWard(t, c.gpus)
			cure := w.suffer(sim.Fault{Kind: c.fault})
			w.want(interval, c.reason)
			show := w.suffer(sim.Fault{Kind: c.hiding})
			w.want(3*clearAfter, c.reason)
			if cure(); c.hiding != sim.FaultSuspended {
				show()
			}
			w.want(clearAfter+interval, "")
		})
	}
}
