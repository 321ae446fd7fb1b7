package sim_test

import (
	"fmt"
	"path"
	"strings"
	"syscall"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestPing(t *testing.T) {
	for _, c := range []struct {
		gpu, driver string
		want        syscall.Errno
	}{{b60, "xe", syscall.ECANCELED}, {flex, "i915", syscall.EIO}} {
		r, wedged := newRig(t, c.gpu, sim.Delays{}), sim.Fault{Kind: sim.FaultWedged, Address: pf0}
		r.must(r.Inject(wedged))
		r.is(r.Ping("renderD128", c.driver), c.want)
		r.must(r.Clear(wedged))
		r.must(r.Ping("renderD128", c.driver))
		r.is(r.Ping("renderD129", c.driver), syscall.ENOENT)
	}
}

func TestWakeups(t *testing.T) {
	r, suspended := newRig(t, b60, sim.Delays{}), sim.Fault{Kind: sim.FaultSuspended, Address: pf0}
	poll := func(status string, wakeups int) {
		r.reads(pf+"power/runtime_status", status)
		r.read(pf + "aer_dev_fatal")
		r.read(pf + "hwmon/hwmon0/temp2_input")
		r.memory("renderD128", "xe")
		r.must(r.Ping("renderD128", "xe"))
		equal(t, "wakeups", r.Status().Wakeups, wakeups)
	}
	poll("active", 0)
	r.must(r.Inject(suspended))
	poll("suspended", 3)
	r.must(r.Clear(suspended))
	poll("active", 3)
}

func TestVFBARs(t *testing.T) {
	for _, p := range sim.Presets() {
		for _, noSpace := range []bool{false, true} {
			r := newRig(t, fmt.Sprintf("{preset: %s, biosWithoutVFSpace: %t}", p.Name, noSpace), sim.Delays{})
			lines := strings.Split(r.read(devices+r.Status().GPUs[0].Address+"/resource"), "\n")
			for _, line := range []int{7, 9} {
				equal(t, p.Name+" has no VF BAR", strings.Trim(lines[line], "0x ") == "", noSpace || p.MaxVFs == 0)
			}
		}
	}
}

func TestAGPUReturnsUnderNewNumbers(t *testing.T) {
	for kind, want := range map[sim.FaultKind]string{
		sim.FaultUnbind: "remove card1, remove renderD128, unbind PF, add renderD130, add card3, bind PF",
		sim.FaultVanish: "remove card1, remove renderD128, unbind PF, remove PF, add PF, add renderD130, add card3, bind PF",
	} {
		r, fault := newRig(t, b60+","+b60, sim.Delays{}), sim.Fault{Kind: kind, Address: pf0}
		events, cancel := r.Uevents()
		r.must(r.Inject(fault))
		r.set(devices+"0000:04:00.0/sriov_numvfs", 1)
		r.must(r.Clear(fault))
		cancel()
		var got []string
		for e := range events {
			if strings.Contains(e.DevPath, pf0) {
				got = append(got, e.Action+" "+strings.Replace(path.Base(e.DevPath), pf0, "PF", 1))
			}
		}
		equal(t, "events", strings.Join(got, ", "), want)
	}
}
