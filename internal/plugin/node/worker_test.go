package node_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

func TestIdleVFs(t *testing.T) {
	released := func(t *testing.T) *nodetest.Rig {
		r := nodetest.Start(t, sim.GPU{Preset: "arc-pro-b60"})
		r.Run("a", r.OneOf(7, first, 0, 0))
		r.Release("a")
		return r
	}
	simtest.Run(t, "linger scrubbed, and then go", func(t *testing.T) {
		r := released(t)
		nodetest.Wait(nodetest.Linger - time.Second)
		if vf := r.VF(first, 0); !vf.Enabled || vf.Dirty || vf.MemoryMiB > 0 {
			t.Errorf("the lingering VF is %+v", vf)
		}
		assert.Equal(t, 1, len(r.Node.Report().WithVFs))
		r.Settle()
		r.WantClean()
		assert.Equal(t, 0, len(r.Node.Report().WithVFs))
	})
	simtest.Run(t, "linger anew after the next claim", func(t *testing.T) {
		r := released(t)
		nodetest.Wait(nodetest.Linger / 2)
		r.Run("b", r.OneOf(7, first, 0, 0))
		r.Release("b")
		if nodetest.Wait(nodetest.Linger - time.Second); r.GPU(first).NumVFs == 0 {
			t.Error("the VFs went early")
		}
	})
	simtest.Run(t, "go at once when another mode is reserved", func(t *testing.T) {
		r := released(t)
		r.Reserve("b", r.Share(first, 0, 0))
		r.Settle()
		r.WantClean()
	})
	simtest.Run(t, "make way for another count", func(t *testing.T) {
		r := released(t)
		if _, got := r.Run("b", r.OneOf(3, first, 12288, 0)); got[0].GPU.NumVFs != 3 {
			t.Errorf("got %+v", got)
		}
	})
	simtest.Run(t, "go even if the first attempts fail", func(t *testing.T) {
		r := released(t)
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultWriteFails, Path: "sriov_numvfs", Times: 3}))
		r.WantNothingLeft()
	})
}

func TestHungGPUHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		hang := sim.Fault{Kind: sim.FaultWriteHangs, Address: first, Path: "sriov_numvfs"}
		assert.NoError(t, r.Inject(hang))
		done := inBackground(t, r, r.Reserve("stuck", r.OneOf(0, first, 0, 0)))
		if vfs := r.Saved().VFs[first+"-0x56c0"]; vfs.BootID != r.Status().BootID || vfs.Slots[0].Claim != "stuck" || vfs.Slots[0].Ready {
			t.Errorf("the intent is recorded as %+v", vfs)
		}
		r.Run("free", r.OneOf(0, second, 0, 0))
		assert.NoError(t, r.Node.Rescan(nil))
		r.Release("free")
		assert.ErrorContains(t, <-done, "not ready yet")
		if nodetest.Wait(2 * time.Minute); !strings.Contains(r.Node.Report().FailedClaims["stuck"], "does not answer") {
			t.Errorf("the failed claims are %v", r.Node.Report().FailedClaims)
		}
		assert.NoError(t, r.Clear(hang))
	})
}

func TestFailingVF(t *testing.T) {
	simtest.Run(t, "is never handed over too small, says why, and recovers", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		fault := sim.Fault{Kind: sim.FaultShortQuota, Address: first}
		assert.NoError(t, r.Inject(fault))
		claim := r.Reserve("a", r.OneOf(0, first, 2048, 0))
		assert.ErrorContains(t, r.Prepare(claim), "the kernel gave only 1024 MiB")
		if got := r.Warnings(); !slices.Equal(got, []string{node.ReasonChangeFailed}) {
			t.Errorf("warned of %v", got)
		}
		assert.NoError(t, r.Clear(fault))
		r.Settle()
		assert.NoError(t, r.Prepare(claim))
	})
	simtest.Run(t, "is reported, leaves the other modes alone, and is tried again", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		fault := sim.Fault{Kind: sim.FaultNoVFSpace, Address: first}
		assert.NoError(t, r.Inject(fault))
		began := time.Now()
		assert.ErrorContains(t, r.Prepare(r.Reserve("a", r.OneOf(0, first, 0, 0))), "cannot allocate memory")
		if report := r.Node.Report(); !strings.Contains(report.FailedClaims["a"], "cannot allocate memory") || report.FailingGPUs[flexUID] == "" ||
			time.Since(began) >= nodetest.PrepareTimeout {
			t.Errorf("after %s, the node reports %+v", time.Since(began), report)
		}
		r.Release("a")
		r.Run("whole", r.Whole(first))
		// A whole GPU needs nothing of the worker, which may not have seen the release yet.
		r.Settle()
		r.WantClean()
		if report := r.Node.Report(); len(report.FailedClaims)+len(report.FailingGPUs) > 0 {
			t.Errorf("the node still reports %+v", report)
		}
		r.Release("whole")

		claim := r.Reserve("b", r.OneOf(0, first, 0, 0))
		r.Settle()
		assert.NoError(t, r.Clear(fault))
		if nodetest.Wait(nodetest.LastRetry); len(r.Node.Report().FailedClaims) > 0 {
			t.Error("the claim was not tried again")
		}
		assert.NoError(t, r.Prepare(claim))
	})
	simtest.Run(t, "takes no sibling down", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Run("running", r.OneOf(0, first, 0, 0))
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultProbeFails, Address: "0000:03:00.2"}))
		bad, good := nodetest.Claim("bad", r.OneOf(0, first, 0, 0)), nodetest.Claim("good", r.OneOf(0, first, 0, 0))
		r.Allocate(bad)
		r.Allocate(good)
		r.Sync()
		assert.NoError(t, r.Prepare(good))
		r.Enter(good)
		assert.ErrorContains(t, r.Prepare(bad), "bind VF 1")
		if failed := r.Node.Report().FailedClaims; len(failed) != 1 || failed["bad"] == "" {
			t.Errorf("the failed claims are %v", failed)
		}
		r.Release("running", "bad", "good")
		r.WantNothingLeft()
	})
	simtest.Run(t, "is made again if it has lost its driver", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		claim := r.Reserve("a", r.OneOf(0, first, 0, 0))
		r.Settle()
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: r.VF(first, 0).Address}))
		assert.NoError(t, r.Prepare(claim))
		r.Enter(claim)
	})
}

func TestForeignVFs(t *testing.T) {
	simtest.Run(t, "are handed out as they are, and never removed", func(t *testing.T) {
		r := nodetest.Start(t, sim.GPU{Preset: "flex-170", ExistingVFs: 2})
		r.Run("a", r.Whole("0000:03:00.1"))
		r.Run("b", r.Share("0000:03:00.2", 1024, 100))
		r.Release("a", "b")
		if r.WantNothingLeft(); r.Writes() > 0 {
			t.Error("the hardware changed")
		}
	})
	simtest.Run(t, "block claims on their parent before a scan has seen them", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Write(sysfs.Device(first, "sriov_numvfs"), "16")
		assert.ErrorContains(t, r.Prepare(r.Reserve("a", r.Whole(first))), "someone else")
		r.Release("a")
		assert.ErrorContains(t, r.Prepare(r.Reserve("b", r.OneOf(16, first, 0, 0))), "someone else")
		if r.Writes() != 1 {
			t.Error("the hardware changed")
		}
	})
}

type fullDisk struct {
	node.Store
	full *atomic.Bool
}

func (d fullDisk) Save(state checkpoint.State) error {
	if d.full.Load() {
		return errors.New("the disk is full")
	}
	return d.Store.Save(state)
}

func TestNothingHappensThatCannotBeRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var full atomic.Bool
		r := nodetest.New(t, twoFlex)
		r.Configure = func(config *node.Config) { config.Store = fullDisk{config.Store, &full} }
		r.Restart()
		full.Store(true)
		vf, whole := r.Reserve("vf", r.OneOf(0, first, 0, 0)), r.Reserve("whole", r.Whole(second))
		assert.ErrorContains(t, r.Prepare(whole), "disk is full")
		assert.ErrorContains(t, r.Prepare(vf), "disk is full")
		wantNoSpec(t, r, "whole")
		if r.Writes() > 0 {
			t.Error("the hardware changed")
		}
		full.Store(false)
		r.Settle()
		assert.NoError(t, r.Prepare(vf))
	})
}

func TestVFsUnderLockdown(t *testing.T) {
	for _, kernel := range []string{sim.KernelXe619, sim.KernelXe71} {
		simtest.Run(t, kernel, func(t *testing.T) {
			r := nodetest.NewOn(t, sim.Machine{Lockdown: true, GPUs: []sim.GPU{{Preset: "arc-pro-b60", Kernel: kernel}}})
			r.Restart()
			assert.ErrorContains(t, r.Sysfs().WriteFile("kernel/debug/dri/"+first+"/sriov/vf1/reset", []byte("1")), "not permitted")
			for _, uid := range []string{"a", "b"} {
				r.Run(uid, r.OneOf(0, first, 0, 0))
				r.Release(uid)
			}
			r.WantNothingLeft()
		})
	}
}
