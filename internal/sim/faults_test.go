package sim_test

import (
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// inject returns a function that clears the fault.
func (r rig) inject(f sim.Fault) func() {
	r.t.Helper()
	r.must(r.Inject(f))
	return func() { r.t.Helper(); r.must(r.Clear(f)) }
}

func TestFaults(t *testing.T) {
	onPF := func(kind sim.FaultKind) sim.Fault { return sim.Fault{Kind: kind, Address: pf0} }
	play(t, map[string]scenario{
		"a wedged xe cancels requests until it is rebound": {gpus: b60, run: func(r rig) {
			events, cancel := r.Uevents()
			defer cancel()
			r.inject(onPF(sim.FaultWedged))
			equal(r.t, "uevent", <-events, sim.Uevent{
				Action: "change", Subsystem: "drm", DevPath: "/devices/pci0000:00/0000:00:10.2/" + pf0 + "/drm/card1",
				Env: map[string]string{"MAJOR": "226", "MINOR": "1", "DEVNAME": "dri/card1", "DEVTYPE": "drm_minor", "WEDGED": "rebind,bus-reset"},
			})
			_, _, err := r.QueryMemory("renderD128", "xe")
			r.is(err, syscall.ECANCELED)
			r.refuses(numVFs, "1", syscall.ECANCELED)
			r.refuses(admin+"vf1/profile/vram_quota", "1", syscall.ECANCELED)
			r.unbind(pf0)
			r.bind(pf0, "xe")
			r.memory("renderD128", "xe")
		}},
		"a wedged xe can still disable": {gpus: b60, run: func(r rig) {
			r.set(numVFs, 1)
			undo := r.inject(onPF(sim.FaultWedged))
			r.set(numVFs, 0)
			undo()
			r.set(numVFs, 1)
		}},
		"a wedged i915 still answers": {gpus: flex, run: func(r rig) { r.inject(onPF(sim.FaultWedged)); r.memory("renderD128", "i915") }},
		"survivability binds without DRM": {gpus: b60v619, run: func(r rig) {
			undo := r.inject(onPF(sim.FaultSurvivability))
			r.boundTo(pf0, "xe")
			r.reads(pf+"survivability_mode", "Survivability mode type: Boot")
			r.lacks(pf+"drm", pf+"sriov_admin")
			undo()
			r.lacks(pf + "survivability_mode")
			r.has(pf + "drm/card1")
		}},
		"heat on xe": {gpus: b60, run: func(r rig) {
			undo := r.inject(onPF(sim.FaultHeat))
			r.holds(pf+"hwmon/hwmon0/temp2_input", 110000)
			r.reads(pf+"tile0/gt1/freq0/throttle/reasons", "thermal")
			undo()
			r.holds(pf+"hwmon/hwmon0/temp2_input", 45000)
			r.holds(pf+"tile0/gt0/freq0/throttle/status", 0)
		}},
		"heat on i915": {gpus: flex, run: func(r rig) {
			r.inject(sim.Fault{Kind: sim.FaultHeat, Address: pf0, Value: 101})
			r.holds(pf+"hwmon/hwmon0/temp1_input", 101000)
			r.holds(pf+"drm/card1/gt/gt0/throttle_reason_thermal", 1)
		}},
		"PCIe errors add up": {gpus: flex, run: func(r rig) {
			r.inject(onPF(sim.FaultAER))
			undo := r.inject(onPF(sim.FaultAER))
			r.reads(pf+"aer_dev_fatal", "DLP 2\nMalfTLP 0\nTOTAL_ERR_FATAL 2")
			r.reads(pf+"aer_dev_correctable", "RxErr 0\nBadTLP 0\nTOTAL_ERR_COR 0")
			undo()
			r.reads(pf+"aer_dev_fatal", "DLP 0\nMalfTLP 0\nTOTAL_ERR_FATAL 0")
		}},
		"gpu_health": {gpus: b60, run: func(r rig) {
			r.lacks(pf + "gpu_health")
			undo := r.inject(onPF(sim.FaultGPUHealth))
			r.reads(pf+"gpu_health", "critical")
			undo()
			r.reads(pf+"gpu_health", "ok")
		}},
		"a GPU vanishes from under its tenants": {gpus: b60, run: func(r rig) {
			r.enableXe(2)
			r.openVF(0, "a")
			r.giveToVM(1)
			undo := r.inject(onPF(sim.FaultVanish))
			r.lacks(devices+pf0, devices+vf2, "class/drm/card1", debugfs+"name")
			undo()
			r.holds(numVFs, 0)
			r.boundTo(pf0, "xe")
		}},
		"a driver is not bound": {gpus: flex, run: func(r rig) {
			undo := r.inject(onPF(sim.FaultUnbind))
			r.boundTo(pf0, "")
			undo()
			r.boundTo(pf0, "i915")
		}},
		"a probe fails while the write succeeds": {gpus: b60, run: func(r rig) {
			undo := r.inject(sim.Fault{Kind: sim.FaultProbeFails, Address: vf2})
			r.set(numVFs, 2)
			r.boundTo(vf1, "xe")
			r.refuses(drivers+"xe/bind", vf2, syscall.EIO)
			undo()
			r.write(drivers+"xe/bind", vf2)
		}},
		"no VF space, once": {gpus: flex, run: func(r rig) {
			r.inject(sim.Fault{Kind: sim.FaultNoVFSpace, Address: pf0, Times: 1})
			r.refuses(numVFs, "1", syscall.ENOMEM)
			equal(r.t, "leftovers", r.Leftovers(), nil)
			r.set(numVFs, 1)
		}},
		"a short quota": {gpus: b60, run: func(r rig) {
			r.inject(onPF(sim.FaultShortQuota))
			r.set(admin+"vf1/profile/vram_quota", 2*gib)
			r.set(numVFs, 1)
			equal(r.t, "memory", r.memory("renderD129", "xe"), [2]uint64{1024, 1024})
		}},
		"writes to one GPU fail twice": {gpus: flex + "," + flex, run: func(r rig) {
			r.inject(sim.Fault{Kind: sim.FaultWriteFails, Address: pf0, Path: "numvfs", Errno: syscall.EBUSY, Times: 2})
			r.set(devices+"0000:04:00.0/sriov_numvfs", 1)
			r.set(pf+"sriov_drivers_autoprobe", 1)
			r.refuses(numVFs, "1", syscall.EBUSY)
			r.refuses(numVFs, "1", syscall.EBUSY)
			r.set(numVFs, 1)
		}},
		"a write fault sees through links": {gpus: flex, run: func(r rig) {
			r.inject(sim.Fault{Kind: sim.FaultWriteFails, Address: pf0, Path: "i915/unbind"})
			r.refuses(pf+"driver/unbind", pf0, syscall.EIO)
		}},
		"a write hangs until cleared": {gpus: flex, run: func(r rig) {
			undo := r.inject(sim.Fault{Kind: sim.FaultWriteHangs, Path: "sriov_numvfs"})
			done := r.start(numVFs, "1")
			synctest.Wait()
			r.holds(numVFs, 0)
			undo()
			r.must(<-done)
			r.holds(numVFs, 1)
		}},
		"a hung write fails if its file has gone": {gpus: b60, run: func(r rig) {
			undo := r.inject(sim.Fault{Kind: sim.FaultWriteHangs, Path: "vram_quota"})
			done := r.start(admin+"vf1/profile/vram_quota", "1")
			synctest.Wait()
			r.unbind(pf0)
			undo()
			r.is(<-done, syscall.ENODEV)
		}},
	})
}

func TestBadFaults(t *testing.T) {
	for want, fault := range map[string]sim.Fault{
		"kind is not one of":   {Kind: "fire", Address: pf0},
		"no Intel GPU":         {Kind: sim.FaultHeat, Address: "0000:02:00.0"},
		"name its PF":          {Kind: sim.FaultHeat, Address: vf1},
		"not on the bus":       {Kind: sim.FaultWedged, Address: vf1},
		"only xe":              {Kind: sim.FaultSurvivability, Address: pf0},
		"path is required":     {Kind: sim.FaultWriteFails},
		"takes no times":       {Kind: sim.FaultHeat, Address: pf0, Times: 1},
		`severity: "critical"`: {Kind: sim.FaultAER, Address: pf0, Severity: "critical"},
	} {
		if err := newRig(t, flex, sim.Delays{}).Inject(fault); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Inject(%+v) = %v, want an error with %q", fault, err, want)
		}
	}
}

func TestUevents(t *testing.T) {
	r := newRig(t, b60, sim.Delays{})
	events, cancel := r.Uevents()
	r.set(numVFs, 1)
	r.set(numVFs, 0)
	cancel()
	cancel()
	var got []string
	for event := range events {
		got = append(got, event.Action+" "+event.Subsystem)
	}
	equal(t, "uevents", got, []string{
		"add pci", "add drm", "add drm", "bind pci", "change pci", "remove drm", "remove drm", "unbind pci", "remove pci",
	})
}
