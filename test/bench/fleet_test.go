//go:build bench

package bench

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

const (
	fleetNodes, claimsPerNode = 1000, 20
	probes                    = 200
	controllerLimitMiB        = 400
)

// fleet has GpuAllocationStates and claims as its plugins and the scheduler would leave them.
type fleet struct {
	plane
	gpus offer.Set
}

// absentPod is never created: the controller does not watch pods.
func absentPod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: string(uuid.NewUUID()), UID: uuid.NewUUID()}}
}

func (f fleet) fill(node string, count int) error {
	state := &v1alpha2.GpuAllocationState{
		ObjectMeta: metav1.ObjectMeta{Name: node}, Status: api.GpuAllocationStateStatusReady,
		Spec: v1alpha2.GpuAllocationStateSpec{AllocatableDevices: f.gpus.Allocatable(), PreparedClaims: map[string]v1alpha2.PreparedClaim{}},
	}
	var claims []ledger.Claim
	for i := range count {
		claim, err := f.addAllocated(shareOf(node, f.gpus.UIDs()[i%len(f.gpus)]), absentPod())
		if err != nil {
			return err
		}
		claims = append(claims, ledger.ClaimOn(node, claim))
	}
	state.Spec.AllocatedClaims = ledger.Decide(state, claims).Reservations
	for uid, reservation := range state.Spec.AllocatedClaims {
		state.Spec.PreparedClaims[uid] = v1alpha2.PreparedClaim(reservation.Gpus)
	}
	return errors.Join(errorOf(f.states().Create(f.b.Context(), state, metav1.CreateOptions{})),
		f.PatchState(f.b.Context(), driverNamespace, node, kube.Patch{}.Set("/metadata/managedFields", []metav1.ManagedFieldsEntry{{}})))
}

// awaitChange returns when a watch has shown a GpuAllocationState that meets a condition.
func (f fleet) awaitChange(changes watch.Interface, node string, done func(*v1alpha2.GpuAllocationState) bool) {
	for {
		state, isState := (<-changes.ResultChan()).Object.(*v1alpha2.GpuAllocationState)
		if !isState {
			f.b.Fatal("the GpuAllocationState of ", node, " has not changed")
		}
		if state.Name == node && done(state) {
			return
		}
	}
}

type probing struct {
	reserved, bare samples
	// cpu is the controller's, for a claim's whole life.
	cpu float64
}

// probe allocates one more claim at a time, on some nodes in turn. A bare write follows each.
func (f fleet) probe(controller process, node func(i int) string) (result probing) {
	ctx := f.b.Context()
	config, err := clientcmd.BuildConfigFromFlags("", f.kubeconfigOf("controller", "any"))
	f.must(err)
	asController := connect(f.b, config)
	latest, err := f.states().List(ctx, metav1.ListOptions{Limit: 1})
	f.must(err)
	changes, err := f.states().Watch(ctx, metav1.ListOptions{ResourceVersion: latest.ResourceVersion, TimeoutSeconds: new(int64(patience.Seconds()))})
	f.must(err)
	defer changes.Stop()

	before := controller.cpu()
	for i := range probes {
		claim, err := f.addAllocated(shareOf(node(i), f.gpus.UIDs()[0]), absentPod())
		f.must(err)
		began := time.Now()
		isReserved := func(state *v1alpha2.GpuAllocationState) bool {
			return state.Spec.AllocatedClaims[string(claim.UID)].Name != ""
		}
		f.awaitChange(changes, node(i), isReserved)
		result.reserved = append(result.reserved, time.Since(began))
		f.must(f.claims().Delete(ctx, claim.Name, metav1.DeleteOptions{}))
		f.awaitChange(changes, node(i), func(state *v1alpha2.GpuAllocationState) bool { return !isReserved(state) })
	}
	result.cpu = milliseconds(controller.cpu()-before) / probes

	for i := range probes {
		began, label := time.Now(), string(uuid.NewUUID())
		f.must(asController.PatchState(ctx, driverNamespace, node(i), kube.Patch{}.Set("/metadata/labels", map[string]string{"write": label})))
		f.awaitChange(changes, node(i), func(state *v1alpha2.GpuAllocationState) bool {
			return state.Labels["write"] == label
		})
		result.bare = append(result.bare, time.Since(began))
	}
	return result
}

func BenchmarkFleet(b *testing.B) {
	node := newNode(b, eightGPUs)
	f := fleet{startPlane(b), node.Offers}
	f.addNodes(fleetNodes, node.Slices())
	filled, emptyRate := 0, 0.0
	growTo := func(nodes int) {
		f.inParallel(filled, nodes, func(i int) error { return f.fill(nodeName(i), claimsPerNode) })
		rate, cleanUp := f.schedulingRate(compiled(b, node, v1alpha2.GpuClaimParametersSpec{Memory: 2048, Millicores: 125}), 60)
		if cleanUp(); nodes == 0 {
			emptyRate = rate
		} else {
			report(fmt.Sprintf("Scheduling rate on 1,000 nodes, %d shares against none", nodes*claimsPerNode), "pods/s", rate, emptyRate, target{})
		}
		filled = nodes
	}
	anyNode := func(i int) string { return nodeName(i * 7 % filled) }
	for _, nodes := range []int{0, 5, 25, 100} {
		growTo(nodes)
	}

	f.must(f.fill("quiet", 10))
	f.must(f.fill("crowded", 100))
	controller := f.startController()
	small := f.probe(controller, anyNode)
	quiet, crowded := f.probe(controller, func(int) string { return "quiet" }), f.probe(controller, func(int) string { return "crowded" })
	controller.stop()

	growTo(400)
	growTo(fleetNodes)
	controller = f.startController()
	large := f.probe(controller, anyNode)
	_, peak := controller.memoryMiB()
	report("Allocation to reservation, p99, against a bare write", "ms", large.reserved.percentile(99), large.bare.percentile(99), atMost(3))
	report("Controller memory at its peak, against the limit", "MiB", peak, controllerLimitMiB, atMost(1))
	report("Controller CPU per claim, 1,000 against 100 nodes", "ms", large.cpu, small.cpu, atMost(1.5))
	report("Controller CPU per claim, 100 against 10 claims on the node", "ms", crowded.cpu, quiet.cpu, atMost(1.5))
	report("  a bare write of those GpuAllocationStates", "ms", crowded.bare.median(), quiet.bare.median(), target{})
}
