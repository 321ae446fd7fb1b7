package node_test

import (
	"slices"
	"syscall"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

func TestOnlyItsOwnFailureIsHeldAgainstAGPU(t *testing.T) {
	inject := func(injected sim.Fault) func(*testing.T, *nodetest.Rig) {
		return func(t *testing.T, r *nodetest.Rig) { assert.NoError(t, r.Inject(injected)) }
	}
	refuse := func(errno syscall.Errno) func(*testing.T, *nodetest.Rig) {
		return inject(sim.Fault{Kind: sim.FaultWriteFails, Path: "sriov_numvfs", Errno: errno})
	}
	for name, c := range map[string]struct {
		fault func(*testing.T, *nodetest.Rig)
		// moves is true if the claim's pod is to go elsewhere.
		blamed, moves bool
		finding       string
	}{
		"the kernel has no room": {fault: refuse(syscall.ENOSPC), blamed: true, moves: true},
		"the disk has no room": {fault: func(_ *testing.T, r *nodetest.Rig) {
			full := r.FullDisk("fill checkpoint")
			r.Restart()
			full.Store(true)
		}},
		"a VM keeps the VF past its claim": {fault: func(t *testing.T, r *nodetest.Rig) {
			r.Run("vm", forVM(r.OneOf(16, first, 0, 0)))
			assert.NoError(t, r.Node.Unprepare("vm"))
			r.Deallocate("vm")
		}},
		"sysfs is read-only":        {fault: refuse(syscall.EROFS), moves: true, finding: "SysfsNotWritable"},
		"the plugin may not write":  {fault: refuse(syscall.EACCES), moves: true, finding: "SysfsNotWritable"},
		"someone else has made VFs": {fault: func(_ *testing.T, r *nodetest.Rig) { r.Write(sysfs.Device(first, "sriov_numvfs"), "2") }, moves: true},
		"the driver is gone":        {fault: inject(sim.Fault{Kind: sim.FaultUnbind, Address: first}), moves: true},
		"the GPU is gone":           {fault: inject(sim.Fault{Kind: sim.FaultVanish, Address: first}), moves: true},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.Start(t, flex)
			vf := r.OneOf(16, first, 0, 0)
			c.fault(t, r)
			r.Reserve("a", vf)
			r.Settle()
			// Until the offer is retired, the pod's replacement would come here too.
			before := r.Node.Report()
			assert.Equal(t, []bool{c.blamed, c.blamed}, []bool{len(before.FailingGPUs) > 0, len(before.FailedClaims) > 0})
			after := r.Rescan()
			assert.Equal(t, []bool{c.blamed, c.moves}, []bool{len(after.FailingGPUs) > 0, len(after.FailedClaims) > 0})
			if c.finding != "" && !slices.Contains(reasons(after), c.finding) {
				t.Errorf("the findings are %v", after.Findings)
			}
		})
	}
}
