package node_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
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

			must(t, change(r))
			r.Restart()
			must(t, r.Node.Rescan(r.Node.Report().Offers.Retired()))
			if diff := cmp.Diff(want, published()); diff != "" {
				t.Error(diff)
			}
			r.Release("a")
			must(t, r.Node.Rescan(r.Node.Report().Unclaimed))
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
		must(t, r.Inject(sim.Fault{Kind: sim.FaultUnbind, Address: before[0].VF.Address}))
		if _, got := r.Run("b", r.OneOf(0, second, 0, 0)); !slices.Equal(got[0].Nodes, before[0].Nodes) {
			t.Fatalf("the numbers of %v did not pass to %v", before[0].Nodes, got[0].Nodes)
		}
		must(t, r.Node.Rescan(nil))
		r.Settle()
		must(t, r.Node.Rescan(nil))
		r.Enter(claim)
	})
}
