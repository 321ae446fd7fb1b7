//go:build bench

package bench

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	smallFleetNodes, fleetNodes, claimsPerNode = 100, 1000, 20
	probes, plannedPods                        = 100, 100
	controllerLimitMiB                         = 400
)

// fleet has nodes of one kind.
type fleet struct {
	plane
	node fakeNode
}

// absentPod is never created: a reservation does not wait for its pod.
func absentPod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: string(uuid.NewUUID()), UID: uuid.NewUUID()}}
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
		claim, err := f.addAllocated(shareOf(node(i), f.node.Offers.UIDs()[0]), absentPod())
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

// timePlanning returns the time of all passes that one more pod causes, from its creation to its reservation.
func (f fleet) timePlanning(controller controller, pod *corev1.Pod) float64 {
	defer f.startScheduling()()
	f.awaitGate(pod)
	f.bind(pod, 1)
	controller.awaitRest()
	before := controller.metric(planningTime)
	for range plannedPods {
		f.bind(pod, 1)
	}
	controller.awaitRest()
	return (controller.metric(planningTime) - before) * 1000 / plannedPods
}

func BenchmarkFleet(b *testing.B) {
	f := fleet{startPlane(b), usualNode(b).withShares(claimsPerNode)}
	pod := f.podFor(compiled(b, f.node.Node, usualShare()), 1)
	f.addNodes(0, smallFleetNodes, f.node)
	f.must(f.addFake("quiet", f.node.withShares(10)))
	f.must(f.addFake("crowded", f.node.withShares(100)))
	anyOf := func(nodes int) func(int) string { return func(i int) string { return nodeName(i * 7 % nodes) } }

	controller := f.startController()
	small := f.probe(controller.process, anyOf(smallFleetNodes))
	quiet, crowded := f.probe(controller.process, func(int) string { return "quiet" }), f.probe(controller.process, func(int) string { return "crowded" })
	report("Controller CPU per claim, 100 against 10 claims on the node", "ms", crowded.cpu, quiet.cpu, atMost(1.5))
	report("  a bare write of those GpuAllocationStates", "ms", crowded.bare.median(), quiet.bare.median(), target{})
	planningSmall := f.timePlanning(controller, pod)
	controller.stop()

	f.addNodes(smallFleetNodes, fleetNodes, f.node)
	controller = f.startController()
	large := f.probe(controller.process, anyOf(fleetNodes))
	report("Allocation to reservation, p99, against a bare write", "ms", large.reserved.percentile(99), large.bare.percentile(99), atMost(3))
	report("Controller CPU per claim, 1,000 against 100 nodes", "ms", large.cpu, small.cpu, atMost(1.5))
	report("Time to plan a pod, 1,000 against 100 nodes", "ms", f.timePlanning(controller, pod), planningSmall, atMost(3))
	_, peak := controller.memoryMiB()
	report("Controller memory at its peak, against the limit", "MiB", peak, controllerLimitMiB, atMost(1))
}
