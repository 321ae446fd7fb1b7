package sriov_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func machineOf(preset, kernel string, lockdown bool) sim.Machine {
	return sim.Machine{Lockdown: lockdown, GPUs: []sim.GPU{{Preset: preset, Kernel: kernel}}}
}

// eachScrub runs a test for each way to know that memory is clean, on each kernel that has it.
func eachScrub(t *testing.T, test func(*testing.T, *rig)) {
	for want, machines := range map[sriov.Scrub][]sim.Machine{
		sriov.ScrubDebugfs:    {machineOf("arc-pro-b60", sim.KernelXe619, false), machineOf("arc-pro-b60", sim.KernelXe71, false), machineOf("arc-pro-b60", sim.KernelXe72, false)},
		sriov.ScrubVFIO:       {machineOf("arc-pro-b60", sim.KernelXe619, true), machineOf("arc-pro-b60", sim.KernelXe72, true), machineOf("flex-170", sim.KernelXe71, true)},
		sriov.ScrubPause:      {machineOf("arc-pro-b60", sim.KernelXe618, false)},
		sriov.ScrubAllocation: {machineOf("flex-170", sim.KernelI915Backport, true), machineOf("max-1550", sim.KernelI915Backport, false)},
	} {
		for _, machine := range machines {
			simtest.Run(t, fmt.Sprintf("%s for %s on %s", want, machine.GPUs[0].Preset, machine.GPUs[0].Kernel), func(t *testing.T) {
				r := newRigOn(t, machine)
				assert.Equal(t, want, r.gpu.Scrub)
				test(t, r)
			})
		}
	}
}

func forVM(layout sriov.Layout) sriov.Layout {
	for index, size := range layout.Provision {
		size.VFIO = true
		layout.Provision[index] = size
	}
	return layout
}

func TestNoTenantGetsAVFBeforeItsScrubHasEnded(t *testing.T) {
	eachScrub(t, func(t *testing.T, r *rig) {
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultScrubSlow, Address: r.address, Value: 4}))
		assert.NoError(t, r.ensure(r.fourth(2)))
		for _, tenant := range []string{"first vm", "container", "next container", "vm", "next vm"} {
			layout := r.fourth(0, 2)
			if layout.ReclaimVFIO = true; strings.HasSuffix(tenant, "vm") {
				layout = forVM(layout)
			}
			assert.NoError(t, r.ensure(layout))
			if vf := r.VF(r.address, 0); vf.Dirty || vf.Scrubbing {
				t.Fatalf("%s would get %+v", tenant, vf)
			}
			assert.NoError(t, r.use(0, tenant).Close())
		}
		assert.NoError(t, r.ensure(sriov.Layout{ReclaimVFIO: true}))
		r.WantClean()
	})
}

func TestAVFWhoseScrubGoesWrongIsNotHandedOut(t *testing.T) {
	for _, fault := range []sim.Fault{{Kind: sim.FaultScrubFails}, {Kind: sim.FaultScrubSlow, Value: 600}} {
		t.Run(string(fault.Kind), func(t *testing.T) {
			eachScrub(t, func(t *testing.T, r *rig) {
				assert.NoError(t, r.ensure(r.fourth(2)))
				assert.NoError(t, r.ensure(r.fourth(0, 2)))
				assert.NoError(t, r.use(0, "earlier").Close())
				fault.Address = r.address
				if r.gpu.Scrub == sriov.ScrubAllocation {
					// Its next tenant gets other memory, so no scrub concerns that.
					assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultScrubSlow, Address: r.address, Value: 600}))
				} else {
					assert.NoError(t, r.Inject(fault))
					assert.ErrorContains(t, r.ensure(forVM(r.fourth(0, 2))), "await the scrub of VF 0")
					assert.Equal(t, "", r.VF(r.address, 0).Driver)
					assert.NoError(t, r.Clear(fault))
					time.Sleep(time.Hour)
				}
				assert.NoError(t, r.ensure(forVM(r.fourth(0, 2))))
				r.use(0, "vm")
			})
		})
	}
}

func TestWithNoWayToAwaitAScrubAVFServesOneTenant(t *testing.T) {
	for _, kernel := range []string{sim.KernelXe619, sim.KernelXe72} {
		simtest.Run(t, kernel, func(t *testing.T) {
			machine := machineOf("arc-pro-b60", kernel, true)
			machine.IOMMU = new(false)
			r := newRigOn(t, machine)
			assert.Equal(t, sriov.ScrubUnknown, r.gpu.Scrub)
			assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultScrubSlow, Address: r.address}))
			assert.NoError(t, r.ensure(r.fourth(0)))
			assert.NoError(t, r.ensure(r.fourth(1, 0)))
			assert.NoError(t, r.use(1, "earlier").Close())
			assert.NoError(t, r.ensure(sriov.Layout{Count: 4, Held: []int{0}}))
			assert.Equal(t, "", r.VF(r.address, 1).Driver)
			if err := r.ensure(r.fourth(1, 0)); !errors.Is(err, sriov.ErrScrubUnknown) {
				t.Errorf("beside a held VF, got %v", err)
			}
			assert.NoError(t, r.ensure(r.fourth(1)))
			assert.NoError(t, r.use(1, "later").Close())
			if r.GPU(r.address).QuantumMs == 0 {
				t.Error("the PF has lost its time slice")
			}
			r.tearDown()
		})
	}
}

func TestAVFLargerThanItsRealBARIsNotBound(t *testing.T) {
	simtest.Each(t, []sim.GPU{
		{Preset: "flex-170", Kernel: sim.KernelI915Backport, FixedVFBAR: true},
		{Preset: "max-1550", Kernel: sim.KernelI915Backport, FixedVFBAR: true},
		{Preset: "arc-pro-b60", Kernel: sim.KernelXe71, FixedVFBAR: true},
	}, func(t *testing.T, gpu sim.GPU) {
		r := newRig(t, gpu)
		for _, vfio := range []bool{false, true} {
			layout := sriov.Layout{Count: 2, Provision: map[int]sriov.Size{0: {MemoryMiB: 12288, Millicores: 500, VFIO: vfio}}}
			assert.ErrorContains(t, r.ensure(layout), "its BAR holds only 8192 of its 12288 MiB")
			r.WantClean()
		}
	})
}

func TestTheBackportsLargestVFFollowsItsBAR(t *testing.T) {
	for preset, want := range map[string]map[int]uint64{"flex-170": {16: 8192, 15: 13542}, "max-1550": {15: 32768, 7: 65536, 3: 122880}} {
		simtest.Run(t, preset, func(t *testing.T) {
			r, got := newRig(t, sim.GPU{Preset: preset}), map[int]uint64{}
			for _, count := range r.gpu.DefaultCounts(sriov.Exact) {
				partition, err := r.gpu.Partition(count, sriov.Exact)
				assert.NoError(t, err)
				got[count] = partition.MemoryMiB.Max
			}
			assert.Equal(t, want, got)
		})
	}
}
