package property

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// pod is the test's own record of a claim.
type pod struct {
	ledger.Claim
	demand             demand
	allocated, running bool
	// got is what the simulator showed behind each device when the pod started.
	got []simtest.Function
}

func waiting(p *pod) bool { return p.allocated && !p.running }

// world is a cluster of one node, whose parts act in random order.
type world struct {
	*nodetest.Rig
	t         *testing.T
	random    *rand.Rand
	scheduler offertest.Scheduler
	view      offer.View
	pods      []*pod
	serial    int
	seen      map[string]int
}

func randomGPUs(random *rand.Rand) []sim.GPU {
	var gpus []sim.GPU
	for count := 1 + random.IntN(3); len(gpus) < count; {
		gpu := pick(random, pick(random, simtest.Every(), simtest.WithVFs())...)
		if gpu.Preset == "igpu" && slices.ContainsFunc(gpus, func(g sim.GPU) bool { return g.Preset == "igpu" }) {
			continue
		}
		if gpu.Preset != "arc-a770" && gpu.Kernel != sim.KernelI915Upstream && random.IntN(6) == 0 {
			gpu.ExistingVFs = pick(random, 3, 4)
		}
		gpus = append(gpus, gpu)
	}
	return gpus
}

func newWorld(t *testing.T, seed uint64, s offertest.Scheduler, seen map[string]int) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	gpus := randomGPUs(random)
	w := &world{Rig: nodetest.New(t, gpus...), t: t, random: random, scheduler: s, seen: seen}
	sizing, policy := pick(random, sriov.Exact, sriov.Exact, sriov.Equal), pick(random, offer.Packed, offer.Balanced)
	counts := pick(random, nil, nil, []int{1, 3, 7}, []int{2, 5, 12})
	w.Configure = func(config *node.Config) {
		config.Offers = offer.Config{Sizing: sizing, Policy: policy, VFCounts: counts}
		w.view = offer.View{Features: config.Features}
	}
	w.t.Logf("GPUs %+v, %s, %s, counts %v", gpus, sizing, policy, counts)
	w.Restart()
	return w
}

func (w *world) Class(name string) *resourceapi.DeviceClass { return w.scheduler.Class(name) }

func (w *world) GPUs() (gpus []v1alpha2.AllocatableGpu) {
	for _, gpu := range w.NodeState.Spec.AllocatableDevices {
		gpus = append(gpus, gpu)
	}
	return gpus
}

func (w *world) step() {
	switch n := w.random.IntN(100); {
	case n < 32:
		w.submit(randomDemand(w.random))
	case n < 51:
		w.with(waiting, func(p *pod) { w.start(p, w.random.IntN(4) > 0) })
	case n < 54:
		w.with(waiting, w.overtake)
	case n < 64:
		w.with(func(*pod) bool { return true }, func(p *pod) { w.stop(p); w.deallocate(p) })
	case n < 69:
		// A force-deleted pod loses its allocation while it still runs.
		w.with(func(p *pod) bool { return p.allocated && p.running }, w.deallocate)
	case n < 72:
		w.with(func(p *pod) bool { return p.running }, w.stop)
	case n < 88:
		pick(w.random, w.Publish, w.Deliver, func() { w.Decide() }, func() { w.Sync() })()
	case n < 95:
		nodetest.Wait(pick(w.random, 30*time.Millisecond, 300*time.Millisecond, 2*time.Second, nodetest.Linger))
	case n < 98:
		assert.NoError(w.t, w.Node.Rescan(nil))
	default:
		w.t.Logf("restart")
		w.seen["restart"]++
		w.Restart()
	}
	w.pods = slices.DeleteFunc(w.pods, func(p *pod) bool { return !p.allocated && !p.running })
}

func (w *world) with(suits func(*pod) bool, act func(*pod)) {
	if pods := slices.DeleteFunc(slices.Clone(w.pods), func(p *pod) bool { return !suits(p) }); len(pods) > 0 {
		act(pick(w.random, pods...))
	}
}

func (w *world) allocations() (held []ledger.Result) {
	for _, p := range w.pods {
		if p.allocated {
			held = append(held, p.Held...)
		}
	}
	return held
}

func (w *world) submit(demand demand) {
	spec, err := demand.spec(w)
	assert.NoError(w.t, err)
	w.serial++
	uid := fmt.Sprintf("claim-%d", w.serial)
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: uid, UID: types.UID(uid)}, Spec: spec}

	report, held := w.Node.Report(), w.allocations()
	w.view.Usage = report.Usage
	claim.Status.Allocation = w.scheduler.Place(w.t.Context(), w.t, offertest.Published(nodetest.Name, report.Offers.Slices(w.view)), offertest.NewHeld(held...), claim)
	placed := claim.Status.Allocation != nil
	if demand.count == 1 && placed != fits(demand, report.Offers, held) {
		w.t.Fatalf("%+v: placed is %t, and the oracle disagrees\noffers: %+v\nheld: %+v", demand, placed, report.Offers, held)
	}
	if !placed {
		if demand.count == 1 && fits(demand, report.Offers, nil) {
			w.seen["refused for lack of room"]++
		}
		return
	}
	p := &pod{Claim: ledger.ClaimOn(nodetest.Name, claim), demand: demand, allocated: true}
	if got := len(p.Held) + len(p.Admin); uint64(got) != demand.count {
		w.t.Fatalf("%+v got %d devices", demand, got)
	}
	for _, result := range p.Held {
		w.t.Logf("%s, %+v, is allocated %s", uid, demand, result.Device)
	}
	w.pods = append(w.pods, p)
	w.Allocate(p.Claim)
}

// start lets a pod fail only for a reason: the GpuAllocationState lags, or a force-deleted pod is in the way.
func (w *world) start(p *pod, current bool) {
	if current {
		w.Sync()
	}
	err := w.Prepare(p.Claim)
	w.t.Logf("prepare %s: %v", p.UID, err)
	stranded := slices.ContainsFunc(w.pods, func(p *pod) bool { return p.running && !p.allocated })
	switch {
	case err == nil:
		p.running, p.got = true, w.Enter(p.Claim)
		w.checkStart(p)
	case !current:
		w.seen["waited for its reservation"]++
	case stranded:
		w.seen["waited for a force-deleted pod"]++
	default:
		w.t.Fatalf("%s is allocated, nothing is in its way, and it cannot start: %v", p.UID, err)
	}
}

// overtake force-deletes a pod before the GpuAllocationState hears that it runs, and submits its like, so that
// only the node knows of the conflict.
func (w *world) overtake(p *pod) {
	if w.start(p, true); !p.running {
		return
	}
	w.deallocate(p)
	w.submit(p.demand)
	if next := w.pods[len(w.pods)-1]; waiting(next) && w.Decide().Refused[next.UID] == nil {
		w.Deliver()
		if w.start(next, false); !next.running {
			w.seen["held back by the node alone"]++
		}
	}
}

func (w *world) stop(p *pod) {
	w.t.Logf("unprepare %s", p.UID)
	w.Exit(p.UID)
	assert.NoError(w.t, w.Node.Unprepare(p.UID))
	p.running = false
}

func (w *world) deallocate(p *pod) {
	w.t.Logf("deallocate %s", p.UID)
	w.Deallocate(p.UID)
	p.allocated = false
}
