package compile_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// busyNode is a node whose claims can end, and whose slices can lag.
type busyNode struct {
	*cluster
	running []runningClaim
	// view is as last published.
	view offer.View
}

type runningClaim struct {
	results []ledger.Result
	device  v1alpha2.AllocatedGpu
}

func newBusyNode(t *testing.T, sizing sriov.Sizing, machine gpus) *busyNode {
	t.Helper()
	return &busyNode{cluster: newCluster(t, sizing, machine...), view: offer.View{Features: offer.Features{Sharing: true, Taints: true}, WithVFs: sets.New[string]()}}
}

// publish lets VFs linger until another mode takes their GPU.
func (n *busyNode) publish() {
	n.view.Usage = map[string]offer.Usage{}
	for _, claim := range n.running {
		offer.AddUsage(n.view.Usage, claim.device)
		if gpu := ledger.GPUOf(claim.device); claim.device.Mode == v1alpha2.ModeVF {
			n.view.WithVFs.Insert(gpu)
		} else {
			n.view.WithVFs.Delete(gpu)
		}
	}
}

func (n *busyNode) place(t *testing.T, spec claimSpec, view offer.View) (placed runningClaim, fits bool) {
	t.Helper()
	var held []ledger.Result
	for _, claim := range n.running {
		held = append(held, claim.results...)
	}
	claim := &resourceapi.ResourceClaim{Spec: n.compiled(t, spec)}
	claim.Status.Allocation = n.Place(t.Context(), t, offertest.Published(offertest.Name, n.Offers.Slices(view)), offertest.NewHeld(held...), claim)
	if claim.Status.Allocation == nil {
		return runningClaim{}, false
	}
	devices, err := ledger.NewBook(n.Offers.Allocatable()).Reserve(ledger.ClaimOn(offertest.Name, claim))
	assert.NoError(t, err)
	return runningClaim{ledger.Results(claim), devices[0]}, true
}

// start fails the test if the claim opens an idle GPU, and would have fitted with the idle ones tainted.
func (n *busyNode) start(t *testing.T, spec claimSpec) (joined bool) {
	t.Helper()
	claim, fits := n.place(t, spec, n.view)
	if !fits {
		return false
	}
	inUse := n.view
	inUse.Taints = v1alpha2.TaintedDevices{}
	for uid := range n.Offers {
		if !slices.ContainsFunc(n.running, func(c runningClaim) bool { return ledger.GPUOf(c.device) == uid }) {
			inUse.Taints[uid] = v1alpha2.TaintedGpu{}
		}
	}
	_, opens := inUse.Taints[ledger.GPUOf(claim.device)]
	if opens {
		if other, fits := n.place(t, spec, inUse); fits {
			t.Fatalf("%+v opens %s, and fits %s", spec, claim.device.Offer, other.device.Offer)
		}
	}
	n.running = append(n.running, claim)
	return !opens
}

func onRandomNodes(t *testing.T, models gpus, run func(*testing.T, *rand.Rand, *busyNode)) {
	t.Helper()
	for seed := range uint64(24) {
		random, machine := rand.New(rand.NewPCG(seed, 3)), gpus{}
		for range 2 + random.IntN(3) {
			machine = append(machine, models[random.IntN(len(models))])
		}
		if seed%4 == 0 {
			machine = append(machine, sim.GPU{Preset: "igpu"})
		}
		sizing := []sriov.Sizing{sriov.Exact, sriov.Exact, sriov.Equal}[seed%3]
		t.Run(fmt.Sprint(sizing, seed), func(t *testing.T) { run(t, random, newBusyNode(t, sizing, machine)) })
	}
}

func TestAClaimThatFitsAGPUInUseOpensNoOther(t *testing.T) {
	joined := 0
	onRandomNodes(t, gpus{flex170, flex170, arcB60, arcB60, {Preset: "flex-140"}, {Preset: "max-1550"}}, func(t *testing.T, random *rand.Rand, n *busyNode) {
		for range 30 {
			spec := claimSpec{Type: "vf", Memory: []uint64{0, 512, 1024, 2048, 3072, 4096, 4096, 6144, 7168, 12288}[random.IntN(10)]}
			switch random.IntN(8) {
			case 0:
				spec.Type, spec.Millicores = "gpu", 100
			case 1:
				spec.Type = "gpu"
			case 2:
				spec.Millicores = 100
			case 3:
				spec.Type = "any"
			}
			if n.start(t, spec) {
				joined++
			}
			for len(n.running) > 0 && random.IntN(5) < 2 {
				n.publish()
				i := random.IntN(len(n.running))
				n.running = slices.Delete(n.running, i, i+1)
			}
			n.publish()
		}
	})
	assert.Equal(t, true, joined > 100)
}

// The slices of a burst are those of the idle node. Each claim is small enough for any idle GPU.
func TestABurstFillsOneGPUAfterAnother(t *testing.T) {
	onRandomNodes(t, gpus{flex170, arcB60, {Preset: "max-1550"}}, func(t *testing.T, random *rand.Rand, n *busyNode) {
		for range 12 {
			n.start(t, claimSpec{Type: "vf", Memory: []uint64{0, 1024, 2048, 3072, 4096, 6144}[random.IntN(6)]})
		}
		assert.Equal(t, true, len(n.running) > 2)
	})
}

func TestThreeSmallVFsTakeOneGPU(t *testing.T) {
	for name, test := range map[string]struct {
		gpus   gpus
		sizing sriov.Sizing
		memory []uint64
	}{
		"when the last takes a quarter of only the smaller model": {gpus{arcB60, flex170}, sriov.Exact, []uint64{1024, 2048, 4096}},
		"when the first has opened larger equal VFs":              {gpus{flex170, flex170}, sriov.Equal, []uint64{2048, 1024, 1024}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newBusyNode(t, test.sizing, test.gpus)
			var joined []bool
			for _, memory := range test.memory {
				joined = append(joined, n.start(t, claimSpec{Type: "vf", Memory: memory}))
			}
			assert.Equal(t, []bool{false, true, true}, joined)
		})
	}
}

func TestAVFKeepsItsTimeOnADeferredGPU(t *testing.T) {
	n := newBusyNode(t, sriov.Exact, gpus{flex170, arcB60})
	n.start(t, claimSpec{Type: "vf", Memory: 24000})
	n.publish()
	n.start(t, claimSpec{Type: "vf", Memory: 4096})
	assert.Equal(t, uint64(250), n.running[1].device.Millicores)
}

func TestAClaimFitsTheOffersOfAPluginThatDefersNone(t *testing.T) {
	c := newCluster(t, sriov.Exact, flex170, arcB60)
	for _, device := range c.Slices()[0].Spec.Devices {
		delete(device.Attributes, names.AttrDeferred)
	}
	assert.Equal(t, tally{"03 vf 4096Mi 250m": 1}, c.allocate(t, c.compiled(t, claimSpec{Type: "vf", Memory: 4096})))
}
