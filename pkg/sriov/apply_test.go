package sriov_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func TestVFChangesTenantsBesideAHeldOne(t *testing.T) {
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := newRig(t, gpu)
		assert.NoError(t, r.ensure(r.fourth(2)))
		neighbour := r.use(2, "neighbour")
		before := r.VF(r.address, 2)
		for _, tenant := range []string{"first", "second"} {
			assert.NoError(t, r.ensure(r.fourth(0, 2)))
			assert.NoError(t, r.use(0, tenant).Close())
		}
		assert.NoError(t, r.ensure(sriov.Layout{Count: 4, Held: []int{2}}))
		if vf := r.VF(r.address, 0); vf.Dirty || vf.Scrubbing || vf.Driver != "" {
			t.Errorf("the released VF is %+v", vf)
		}
		if diff := cmp.Diff(before, r.VF(r.address, 2)); diff != "" {
			t.Errorf("the held VF changed: %s", diff)
		}
		assert.NoError(t, neighbour.Close())
		r.tearDown()
	})
}

func TestTimeSlicesFollowMillicores(t *testing.T) {
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := newRig(t, gpu)
		layout := r.fourth(0)
		for index, millicores := range []uint64{1, 250, 500} {
			layout.Provision[index] = sriov.Size{MemoryMiB: layout.Provision[0].MemoryMiB, Millicores: millicores}
		}
		assert.NoError(t, r.ensure(layout))
		pf, least, quarter, half := r.GPU(r.address), r.VF(r.address, 0), r.VF(r.address, 1), r.VF(r.address, 2)
		if pf.QuantumMs == 0 || pf.TimeoutUs == 0 || least.QuantumMs != 1 || least.TimeoutUs == 0 || quarter.QuantumMs <= 1 || half.QuantumMs != 2*quarter.QuantumMs {
			t.Errorf("the time slices are wrong: %+v", pf)
		}
	})
}

func TestCountChangesByWayOfZero(t *testing.T) {
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := newRig(t, gpu)
		assert.NoError(t, r.ensure(r.fourth(3)))
		assert.NoError(t, r.use(3, "earlier").Close())
		partition, err := r.gpu.Partition(3, sriov.Equal)
		assert.NoError(t, err)
		r.fill(partition)
	})
}

// failWrite makes the nth write from now fail, and with crash all that follow it too.
func (r *rig) failWrite(nth int, crash bool) (struck *bool) {
	struck = new(bool)
	r.intercept = func() error {
		if nth--; nth == 0 || nth < 0 && crash {
			*struck = true
			return syscall.EIO
		}
		return nil
	}
	return struck
}

// atEachWrite repeats a test with the first write failing, then the second, until none is left.
func atEachWrite(t *testing.T, test func(r *rig, nth int) (struck bool)) {
	for i, gpu := range simtest.WithVFs() {
		t.Run(fmt.Sprintf("%d %s on %s", i, gpu.Preset, gpu.Kernel), func(t *testing.T) {
			nth := 0
			for struck := true; struck && !t.Failed(); {
				nth++
				synctest.Test(t, func(t *testing.T) { struck = test(newRig(t, gpu), nth) })
			}
			if t.Failed() || nth < 3 {
				t.Errorf("stopped at write %d", nth)
			}
		})
	}
}

func TestFailedEnableLeavesNothing(t *testing.T) {
	atEachWrite(t, func(r *rig, nth int) bool {
		struck := r.failWrite(nth, false)
		if err := r.ensure(r.fourth(1)); errors.Is(err, syscall.EIO) != *struck {
			r.t.Errorf("got %v", err)
		}
		if *struck {
			r.WantClean()
		}
		return *struck
	})
}

func TestFailedHandoverSparesTheHeldVF(t *testing.T) {
	for name, crash := range map[string]bool{"is rolled back": false, "is finished later if the rollback fails too": true} {
		t.Run(name, func(t *testing.T) {
			atEachWrite(t, func(r *rig, nth int) bool {
				t := r.t
				assert.NoError(t, r.ensure(r.fourth(0)))
				assert.NoError(t, r.ensure(r.fourth(1, 0)))
				neighbour := r.use(0, "neighbour")
				assert.NoError(t, r.use(1, "earlier").Close())
				before := r.VF(r.address, 0)

				struck := r.failWrite(nth, crash)
				if err := r.ensure(r.fourth(1, 0)); errors.Is(err, syscall.EIO) != *struck {
					t.Errorf("got %v", err)
				}
				if vf := r.VF(r.address, 1); *struck && !crash && (vf.Driver != "" || vf.Dirty || r.gpu.Sizable && vf.MemoryMiB > 0) {
					t.Errorf("after the rollback the VF is %+v", vf)
				}
				r.intercept = nil
				assert.NoError(t, r.ensure(r.fourth(1, 0)))
				assert.NoError(t, r.use(1, "later").Close())
				if diff := cmp.Diff(before, r.VF(r.address, 0)); diff != "" {
					t.Errorf("the held VF changed: %s", diff)
				}
				assert.NoError(t, neighbour.Close())
				r.tearDown()
				return *struck
			})
		})
	}
}

func TestFailedTeardownCanBeRepeated(t *testing.T) {
	atEachWrite(t, func(r *rig, nth int) bool {
		assert.NoError(r.t, r.ensure(r.fourth(1)))
		assert.NoError(r.t, r.use(1, "tenant").Close())
		struck := r.failWrite(nth, true)
		if err := r.ensure(sriov.Layout{}); errors.Is(err, syscall.EIO) != *struck {
			r.t.Errorf("got %v", err)
		}
		r.intercept = nil
		r.tearDown()
		return *struck
	})
}

func TestFaultsAreReportedAndRolledBack(t *testing.T) {
	for name, test := range map[string]struct {
		fault sim.Fault
		want  string
	}{
		"a VF that is too small":  {sim.Fault{Kind: sim.FaultShortQuota}, "the kernel gave only"},
		"a BIOS without VF space": {sim.Fault{Kind: sim.FaultNoVFSpace}, syscall.ENOMEM.Error()},
		"a failed probe":          {sim.Fault{Kind: sim.FaultProbeFails}, syscall.EIO.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
				if gpu.Preset == "igpu" {
					// An integrated GPU has no memory to fall short of.
					gpu = sim.GPU{Preset: "flex-140"}
				}
				r := newRig(t, gpu)
				test.fault.Address = r.address
				assert.NoError(t, r.Inject(test.fault))
				assert.ErrorContains(t, r.ensure(r.fourth(1)), test.want)
				r.WantClean()
			})
		})
	}
}

// lateFS is empty until a certain time.
type lateFS struct {
	fs.FS
	from time.Time
}

func (l lateFS) Open(name string) (fs.File, error) {
	if time.Now().Before(l.from) {
		return nil, fs.ErrNotExist
	}
	return l.FS.Open(name)
}

func TestLateNodes(t *testing.T) {
	late := func(t *testing.T, delay time.Duration) (*rig, time.Time) {
		r, from := newRig(t, sim.GPU{Preset: "flex-170"}), time.Now().Add(delay)
		r.host = sriov.NewHost(r.Sysfs(), lateFS{r.Devfs(), from}, r.Kernel, clock.RealClock{})
		return r, from
	}
	simtest.Run(t, "are awaited", func(t *testing.T) {
		r, from := late(t, 5*time.Second)
		assert.NoError(t, r.ensure(r.fourth(0)))
		if time.Now().Before(from) {
			t.Error("Apply returned before the node was there")
		}
	})
	simtest.Run(t, "are not awaited for ever", func(t *testing.T) {
		r, _ := late(t, time.Hour)
		assert.ErrorContains(t, r.ensure(r.fourth(0)), "no render node")
		r.WantClean()
	})
	simtest.Run(t, "are not awaited beyond the context", func(t *testing.T) {
		r, _ := late(t, time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if err := r.host.Ensure(ctx, r.address, r.fourth(0)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		r.tearDown()
	})
}

func TestVFOnVFIOIsLeftAlone(t *testing.T) {
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := newRig(t, gpu)
		assert.NoError(t, r.ensure(r.fourth(0)))
		vf := r.VF(r.address, 0)
		r.Write(sysfs.Device(vf.Address, "driver/unbind"), vf.Address)
		r.Write(sysfs.Device(vf.Address, "reset"), "1")
		time.Sleep(time.Second)
		r.Write(sysfs.Device(vf.Address, "driver_override"), "vfio-pci")
		r.Write("bus/pci/drivers/vfio-pci/bind", vf.Address)
		r.use(0, "vm")

		writes := r.Writes()
		for _, layout := range []sriov.Layout{{}, {Count: 4}, r.fourth(0)} {
			if err := r.ensure(layout); !errors.Is(err, sriov.ErrInUse) || r.Writes() != writes {
				t.Errorf("%+v: got %v after %d writes", layout, err, r.Writes()-writes)
			}
		}
		assert.NoError(t, r.ensure(r.fourth(1, 0)))
		if err := r.ensure(sriov.Layout{Count: 4, Held: []int{1}, ReclaimVFIO: true}); !errors.Is(err, sriov.ErrInUse) {
			t.Errorf("reclaiming an open VF: got %v", err)
		}
	})
}

func TestUnsupportedGPUs(t *testing.T) {
	simtest.Each(t, []sim.GPU{
		{Preset: "arc-a770", Kernel: sim.KernelXe71},
		{Preset: "flex-170", Kernel: sim.KernelI915Upstream},
		{Preset: "arc-pro-b60", Kernel: sim.KernelXe618, Debugfs: new(false)},
		{Preset: "arc-pro-b60", Kernel: sim.KernelXe71, MaxVFs: new(0)},
	}, func(t *testing.T, gpu sim.GPU) {
		if err := newRig(t, gpu).ensure(sriov.Layout{}); !errors.Is(err, sriov.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	})
}
