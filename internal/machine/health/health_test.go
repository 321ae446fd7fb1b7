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

// rig is a monitor that watches two GPUs.
type rig struct {
	*simtest.Machine
	t             *testing.T
	first, second string
	config        health.Config
	monitor       *health.Monitor
	targets       []health.Target
	changes       int
}

func newRig(t *testing.T, gpus sim.GPU) *rig {
	r := &rig{Machine: simtest.Boot(t, gpus), t: t}
	id, err := sysfs.ReadString(r.Sysfs(), sysfs.Device(simtest.First, "device"))
	assert.NoError(t, err)
	r.first, r.second = simtest.First+"-"+id, simtest.Second+"-"+id
	r.targets = []health.Target{{UID: r.first}, {UID: r.second}}
	r.config = health.Config{Machine: r.DRM(), Clock: clock.RealClock{}, ClearAfter: clearAfter, Changed: func(_, _ health.Reasons) { r.changes++ }}
	r.restart(nil)
	return r
}

func (r *rig) restart(earlier map[string][]string, wedged ...string) {
	r.monitor = health.New(r.config, earlier, wedged)
	r.after(interval)
}

// after checks at the usual interval for a time, and returns the first GPU's reasons.
func (r *rig) after(duration time.Duration) string {
	for range duration / interval {
		time.Sleep(interval)
		r.monitor.Check(r.targets)
		synctest.Wait()
	}
	return strings.Join(slices.Sorted(maps.Keys(r.monitor.Reasons()[r.first])), " ")
}

func (r *rig) want(duration time.Duration, want string) {
	r.t.Helper()
	if got := r.after(duration); got != want || r.monitor.Reasons()[r.second] != nil {
		r.t.Fatalf("got %v, want %q", r.monitor.Reasons(), want)
	}
}

func (r *rig) inject(fault sim.Fault) (fix func()) {
	fault.Address = simtest.First
	assert.NoError(r.t, r.Inject(fault))
	return func() { assert.NoError(r.t, r.Clear(fault)) }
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
			r := newRig(t, test.gpus)
			for range 4 {
				fix := r.inject(sim.Fault{Kind: test.fault})
				r.want(interval, test.reason)
				fix()
				r.want(clearAfter-interval, test.reason)
			}
			if r.monitor.Reasons()[r.first][test.reason] == "" {
				t.Error("the reason has no message")
			}
			if r.want(interval, ""); r.changes != 2 || r.Writes() > 0 {
				t.Errorf("there were %d changes and %d writes", r.changes, r.Writes())
			}
		})
	}
}

func TestWhatIsNotUnhealthy(t *testing.T) {
	for name, fault := range map[string]sim.Fault{
		"a warning":              {Kind: sim.FaultGPUHealth, Severity: sim.SeverityWarning},
		"heat below the limit":   {Kind: sim.FaultHeat, Value: 99},
		"corrected PCIe errors":  {Kind: sim.FaultAER, Severity: sim.SeverityCorrectable},
		"non-fatal PCIe errors":  {Kind: sim.FaultAER, Severity: sim.SeverityNonFatal},
		"sleep, which is intact": {Kind: sim.FaultSuspended},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := newRig(t, b60)
			r.inject(fault)
			if r.want(clearAfter, ""); r.Status().Wakeups > 0 {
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
		r := newRig(t, b60)
		r.inject(sim.Fault{Kind: sim.FaultHeat, Value: 100})
		r.want(interval, names.ReasonOverheated)
		r.inject(sim.Fault{Kind: sim.FaultHeat, Value: 96})
		r.want(10*clearAfter, names.ReasonOverheated)
		r.inject(sim.Fault{Kind: sim.FaultHeat, Value: 95})
		if r.want(clearAfter, ""); r.changes != 2 {
			t.Errorf("there were %d changes", r.changes)
		}
	})
	simtest.Run(t, "counts only new fatal PCIe errors, and remembers them longer", func(t *testing.T) {
		r := newRig(t, flex)
		r.inject(sim.Fault{Kind: sim.FaultAER})
		r.want(9*clearAfter, names.ReasonPCIeErrors)
		r.want(2*clearAfter, "")
		r.restart(nil)
		r.want(interval, "")
	})
	simtest.Run(t, "tells a lost driver from a lost GPU", func(t *testing.T) {
		r := newRig(t, flex)
		r.inject(sim.Fault{Kind: sim.FaultUnbind})
		r.want(interval, "")
		r.targets[0].Unbound = true
		r.want(interval, names.ReasonUnbound)
		r.inject(sim.Fault{Kind: sim.FaultVanish})
		r.want(interval, names.ReasonVanished)
	})
	simtest.Run(t, "takes a GPU for gone if another card has its address", func(t *testing.T) {
		r := newRig(t, flex)
		r.first = simtest.First + "-0xe211"
		r.targets[0] = health.Target{UID: r.first, Unbound: true}
		r.want(interval, names.ReasonVanished)
		r.targets = nil
		r.want(interval, "")
	})
	simtest.Run(t, "takes no GPU for wedged that answers after a restart", func(t *testing.T) {
		r := newRig(t, flex)
		r.inject(sim.Fault{Kind: sim.FaultSuspended})
		r.restart(nil, r.first)
		r.want(0, "")
	})
	simtest.Run(t, "lets failing VFs be tried again later", func(t *testing.T) {
		r := newRig(t, flex)
		r.targets[0].VFFailure = "no room"
		r.want(interval, names.ReasonVFsFailing)
		r.targets[0].VFFailure = ""
		r.want(3*clearAfter, names.ReasonVFsFailing)
		r.want(clearAfter, "")
	})
	simtest.Run(t, "takes reasons over, and clears those that it cannot confirm", func(t *testing.T) {
		r := newRig(t, b60)
		r.inject(sim.Fault{Kind: sim.FaultWedged})
		r.restart(map[string][]string{r.first: {names.ReasonWedged, names.ReasonOverheated}})
		r.want(interval, names.ReasonOverheated+" "+names.ReasonWedged)
		r.want(clearAfter, names.ReasonWedged)
	})
	simtest.Run(t, "goes by uevents where it cannot ask", func(t *testing.T) {
		r := newRig(t, b60)
		r.config.Machine.Pinger = pinger(func(string) error { return syscall.EACCES })
		r.restart(nil)
		const device = "/devices/pci0000:00/" + simtest.First
		r.monitor.Announce(uevent.Event{Action: "change", Subsystem: "drm", DevPath: device + "/drm/card1", Wedged: true})
		r.monitor.Announce(uevent.Event{Action: "change", Subsystem: "drm", DevPath: device + "/drm/card1"})
		r.monitor.Announce(uevent.Event{Action: "add", Subsystem: "drm", DevPath: device + "/drm/card1/card1-DP-5"})
		r.want(10*clearAfter, names.ReasonWedged)
		r.restart(nil, r.monitor.Wedged()...)
		r.want(10*clearAfter, names.ReasonWedged)
		r.monitor.Announce(uevent.Event{Action: "bind", Subsystem: "pci", DevPath: device})
		r.want(clearAfter, "")
	})
	simtest.Run(t, "is not held up by a GPU that hangs", func(t *testing.T) {
		r := newRig(t, b60)
		hanging, calls := r.GPU(simtest.Second).Nodes[0], 0
		r.config.Machine.Pinger = pinger(func(node string) error {
			if node == hanging {
				calls++
				<-t.Context().Done()
			}
			return nil
		})
		r.restart(nil)
		r.inject(sim.Fault{Kind: sim.FaultHeat})
		if r.want(clearAfter, names.ReasonOverheated); calls != 1 {
			t.Errorf("%d calls hang", calls)
		}
	})
	simtest.Run(t, "goes by uevents and xpumd while a GPU hangs", func(t *testing.T) {
		r, d := newRig(t, b60), &daemon{}
		hanging := r.GPU(simtest.First).Nodes[0]
		r.config.Daemon, r.config.Machine.Pinger = d, pinger(func(node string) error {
			if node == hanging {
				<-t.Context().Done()
			}
			return nil
		})
		r.restart(nil)
		r.want(clearAfter, "")
		d.problems = []xpumd.Problem{{Domain: "memory", Reason: "ecc"}}
		r.monitor.Announce(uevent.Event{Action: "change", Subsystem: "drm", DevPath: "/devices/pci0000:00/" + simtest.First + "/drm/card1", Wedged: true})
		r.want(interval, names.ReasonWedged+" "+names.ReasonXpumd)
	})
	simtest.Run(t, "adds what xpumd reports, and does without it", func(t *testing.T) {
		r, d := newRig(t, b60), &daemon{}
		r.config.Daemon = d
		r.restart(nil)
		r.want(clearAfter, "")
		d.problems = []xpumd.Problem{{Domain: "memory", Reason: "ecc"}}
		if r.want(interval, names.ReasonXpumd); !strings.Contains(r.monitor.Reasons()[r.first][names.ReasonXpumd], "memory: ecc") {
			t.Errorf("got %v", r.monitor.Reasons())
		}
		d.problems = nil
		r.want(clearAfter, "")
	})
}

func TestAReasonStaysWhileItsFaultCannotBeSeen(t *testing.T) {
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
			r := newRig(t, c.gpus)
			fix := r.inject(sim.Fault{Kind: c.fault})
			r.want(interval, c.reason)
			show := r.inject(sim.Fault{Kind: c.hiding})
			r.want(3*clearAfter, c.reason)
			if fix(); c.hiding != sim.FaultSuspended {
				show()
			}
			r.want(clearAfter+interval, "")
		})
	}
}

func TestARemovableDeviceLeavesTheBusWithNoReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, flex)
		r.targets[0].Removable = true
		r.inject(sim.Fault{Kind: sim.FaultVanish})
		r.want(interval, "")
		r.targets[0].Removable = false
		r.want(interval, names.ReasonVanished)
	})
}

func TestAWedgeIsNotClearedByAResetThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, b60)
		r.inject(sim.Fault{Kind: sim.FaultWedged})
		r.want(interval, names.ReasonWedged)
		r.inject(sim.Fault{Kind: sim.FaultUnbind})
		r.targets[0].Resetting = true
		r.want(3*clearAfter, names.ReasonWedged)
	})
}

func TestRecoveryWaitsForTheKernelsAdvice(t *testing.T) {
	for name, test := range map[string]struct {
		advice string
		comes  bool
	}{"it comes after the reading": {"none", true}, "it was missed": {"", false}} {
		simtest.Run(t, name, func(t *testing.T) {
			r := newRig(t, b60)
			var wedges health.Advice
			r.config.Wedges = func(now health.Advice) { wedges = now }
			r.restart(nil)
			r.inject(sim.Fault{Kind: sim.FaultWedged})
			r.want(interval, names.ReasonWedged)
			r.monitor.Check(r.targets)()
			assert.Equal(t, health.Advice{}, wedges)

			if test.comes {
				r.monitor.Announce(uevent.Event{
					Action: "change", Subsystem: "drm", DevPath: "/devices/" + simtest.First + "/drm/card1", Wedged: true, Recovery: test.advice,
				})
				r.monitor.Check(r.targets)()
			} else {
				r.after(interval)
			}
			assert.Equal(t, health.Advice{r.first: test.advice}, wedges)
		})
	}
}

func TestRecoveryWaitsAgainForAWedgeThatFollowsAReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, b60)
		var wedges health.Advice
		r.config.Wedges = func(now health.Advice) { wedges = now }
		r.restart(nil)
		fix := r.inject(sim.Fault{Kind: sim.FaultWedged})
		r.want(2*interval, names.ReasonWedged)
		assert.Equal(t, health.Advice{r.first: ""}, wedges)

		fix()
		r.want(2*interval, names.ReasonWedged)
		r.inject(sim.Fault{Kind: sim.FaultWedged})
		r.want(interval, names.ReasonWedged)
		assert.Equal(t, health.Advice{}, wedges)
		r.after(interval)
		assert.Equal(t, health.Advice{r.first: ""}, wedges)
	})
}
