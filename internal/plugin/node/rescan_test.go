package node_test

import (
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

func TestAllocatedOfferStaysPublished(t *testing.T) {
	for name, change := range map[string]func(*nodetest.Rig) error{
		"when its GPU vanishes": func(r *nodetest.Rig) error { return r.Inject(sim.Fault{Kind: sim.FaultVanish, Address: first}) },
		"when the admin lists other counts": func(r *nodetest.Rig) error {
			r.Configure = func(config *node.Config) { config.Offers = offer.Config{Sizing: "exact", VFCounts: []int{2}} }
			return nil
		},
		"when the admin changes the sizing": func(r *nodetest.Rig) error {
			r.Configure = func(config *node.Config) { config.Offers = offer.Config{Sizing: "equal", VFCounts: []int{16}} }
			return nil
		},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.Start(t, flex)
			claim, _ := r.Run("a", r.OneOf(16, first, 4096, 0))
			published := func() []offer.Offer {
				return slices.DeleteFunc(slices.Clone(r.Node.Report().Offers[first+"-0x56c0"].Offers), func(o offer.Offer) bool { return o.Name != claim.Held[0].Device })
			}
			want := published()
			want[0].Retired = true

			assert.NoError(t, change(r))
			r.Restart()
			assert.NoError(t, r.Node.Rescan(r.Node.Report().Offers.Retired()))
			if diff := cmp.Diff(want, published()); diff != "" {
				t.Error(diff)
			}
			r.Release("a")
			assert.NoError(t, r.Node.Rescan(r.Node.Report().Unclaimed))
			if retired := r.Node.Report().Offers.Retired(); len(retired) > 0 {
				t.Errorf("%v outlived the claim", retired)
			}
		})
	}
}

// A container that restarts is given its spec again, and the kubelet does not ask the plugin.
func TestSpecFollowsRenumberedNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		claim, before := r.Run("a", r.OneOf(0, first, 0, 0))
		r.Exit("a")
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: before[0].VF.Address}))
		takeNumbers(t, r, before[0])
		assert.NoError(t, r.Node.Rescan(nil))
		r.Settle()
		assert.NoError(t, r.Node.Rescan(nil))
		r.Enter(claim)
		if lost := r.Node.Report().Lost; len(lost) != 1 || lost["a"].StartedBefore == nil {
			t.Errorf("the containers with the old numbers are not reported: %v", lost)
		}
	})
}

// The numbers in an outdated spec may be another claim's.
func TestSpecGoesWithItsDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		claim, before := r.Run("a", r.Whole(first))
		r.Exit("a")
		fault := sim.Fault{Kind: sim.FaultVanish, Address: first}
		assert.NoError(t, r.Inject(fault))
		takeNumbers(t, r, before[0])
		r.Rescan()
		wantNoSpec(t, r, "a")
		assert.NoError(t, r.Clear(fault))
		r.Rescan()
		r.Enter(claim)
	})
}

func TestWhatIsLost(t *testing.T) {
	simtest.Run(t, "not a claim whose GPU comes back with its numbers", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		r.Run("a", r.Whole(first))
		r.Exit("a")
		fault := sim.Fault{Kind: sim.FaultUnbind, Address: first}
		assert.NoError(t, r.Inject(fault))
		away := r.Rescan().Lost
		assert.NoError(t, r.Clear(fault))
		if back := r.Rescan().Lost; len(away)+len(back) > 0 {
			t.Errorf("got %v, and then %v", away, back)
		}
	})
	simtest.Run(t, "a wedged VF alone, until it is released", func(t *testing.T) {
		r := nodetest.Start(t, b60)
		_, got := r.Run("a", r.OneOf(0, first, 0, 0))
		r.Run("sibling", r.OneOf(0, first, 0, 0))
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultWedged, Address: got[0].VF.Address}))
		if report := r.Rescan(); len(report.Wedged) != 1 || !strings.Contains(report.Wedged["a"].Cause, "wedged") || len(report.Lost) > 0 {
			t.Errorf("lost: %v, wedged: %v", report.Lost, report.Wedged)
		}
		r.Release("a")
		if r.Run("next", r.OneOf(0, first, 0, 0)); len(r.Rescan().Wedged) > 0 {
			t.Errorf("got %v", r.Node.Report().Wedged)
		}
	})
	simtest.Run(t, "a VF that wedges after its old numbers have passed on, for both reasons", func(t *testing.T) {
		r := nodetest.Start(t, sim.GPU{Preset: b60.Preset, Count: 2})
		_, got := r.Run("a", r.OneOf(0, first, 0, 0))
		r.Exit("a")
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: got[0].VF.Address}))
		takeNumbers(t, r, got[0])
		r.Rescan()
		r.Settle()
		assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultWedged, Address: got[0].VF.Address}))
		if report := r.Rescan(); report.Lost["a"].StartedBefore == nil || report.Wedged["a"].Cause == "" {
			t.Errorf("lost: %v, wedged: %v", report.Lost, report.Wedged)
		}
	})
}

func TestGPUWithoutItsDeviceNodeIsNotOffered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.New(t, flex)
		r.Configure = func(config *node.Config) { config.Machine.Devfs = fstest.MapFS{"null": {}} }
		r.Restart()
		if report := r.Node.Report(); len(report.Offers[flexUID].Offers) > 0 || !slices.Contains(reasons(report), discovery.NoDeviceNode) {
			t.Errorf("got %+v", report)
		}
	})
}

// hangingReads blocks the reads of the first GPU's files while it is closed.
type hangingReads struct {
	sysfs.FS
	closed *atomic.Bool
	opened chan struct{}
}

func (h hangingReads) Stat(name string) (fs.FileInfo, error) { return fs.Stat(h.FS, name) }

func (h hangingReads) Open(name string) (fs.File, error) {
	if h.closed.Load() && strings.Contains(name, first) {
		<-h.opened
	}
	return h.FS.Open(name)
}

func TestReadThatHangsHoldsUpNoOtherGPU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, reads := nodetest.New(t, twoFlex), hangingReads{closed: new(atomic.Bool), opened: make(chan struct{})}
		defer close(reads.opened)
		r.Configure = func(config *node.Config) { reads.FS = config.Machine.Sysfs; config.Machine.Sysfs = reads }
		r.Restart()
		offers := r.Node.Report().Offers
		reads.closed.Store(true)
		if report := r.Rescan(); cmp.Diff(offers, report.Offers) != "" || !slices.Contains(reasons(report), discovery.NoAnswer) {
			t.Errorf("got %+v", report)
		}
		r.Run("a", r.OneOf(0, second, 0, 0))
	})
}

func TestInventoryFollowsTheMachine(t *testing.T) {
	for kind, finding := range map[sim.FaultKind]string{
		sim.FaultUnbind: discovery.NoDriver, sim.FaultSurvivability: discovery.Survivability, sim.FaultVanish: "",
	} {
		fault := sim.Fault{Kind: kind, Address: first}
		simtest.Run(t, "late after "+string(kind), func(t *testing.T) {
			r := nodetest.New(t, b60)
			assert.NoError(t, r.Inject(fault))
			r.Restart()
			if report := r.Node.Report(); len(report.Offers) > 0 || strings.Join(reasons(report), "") != finding {
				t.Errorf("at first: %+v", report)
			}
			assert.NoError(t, r.Clear(fault))
			if report := r.Rescan(); len(report.Findings) > 0 {
				t.Errorf("later: %+v", report.Findings)
			}
			r.Run("a", r.OneOf(0, first, 0, 0))
		})
		simtest.Run(t, "away and back by "+string(kind), func(t *testing.T) {
			r := nodetest.Start(t, b60, flex)
			offers := r.Node.Report().Offers
			claim, before := r.Run("a", r.OneOf(0, first, 2048, 0))
			assert.NoError(t, r.Inject(fault))
			r.Rescan()
			if report := r.Rescan(); !report.Missing.Has(b60UID) || len(report.Missing) != 1 || strings.Join(reasons(report), "") != finding ||
				!slices.Equal(sets.List(report.Offers.Retired()), []string{claim.Held[0].Device}) {
				t.Errorf("while away: %+v", report)
			}
			r.Exit("a")
			r.Run("other", r.OneOf(0, second, 0, 0))

			assert.NoError(t, r.Clear(fault))
			r.Rescan()
			r.Settle()
			report := r.Rescan()
			if diff := cmp.Diff(offers, report.Offers); diff != "" || len(report.Missing)+len(report.Findings)+len(report.FailedClaims) > 0 {
				t.Errorf("once back: %+v: %s", report, diff)
			}
			if after := r.Enter(claim); after[0].MemoryMiB != 2048 || slices.Equal(after[0].Nodes, before[0].Nodes) {
				t.Errorf("the claim had %v and has %+v", before[0].Nodes, after[0].VF)
			}
			r.Release("a", "other")
			r.WantNothingLeft()
		})
	}
	for name, result := range map[string]func(*nodetest.Rig) ledger.Result{
		"VFs":  func(r *nodetest.Rig) ledger.Result { return r.OneOf(0, first, 0, 0) },
		"a VM": func(r *nodetest.Rig) ledger.Result { return forVM(r.Whole(first)) },
	} {
		simtest.Run(t, "gone for good with "+name, func(t *testing.T) {
			r := nodetest.Start(t, b60)
			r.Run("a", result(r))
			assert.NoError(t, r.Inject(sim.Fault{Kind: sim.FaultVanish, Address: first}))
			r.Rescan()
			r.Release("a")
			r.Settle()
			r.Rescan()
			r.Node.Dismiss(b60UID)
			r.Rescan()
			if saved := r.Saved(); len(saved.Offers)+len(saved.VFs)+len(saved.Rebound) > 0 {
				t.Errorf("the checkpoint has %+v", saved)
			}
		})
	}
}
