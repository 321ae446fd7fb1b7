package plugin

import (
	"context"
	"sync"
	"sync/atomic"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/health"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// facts is what the plugin knows beside its node's report. Its parts are never changed in place.
type facts struct {
	// unreachable says why the plugin has yet to reach the API server.
	unreachable error
	// reached is true once the plugin knows the cluster, and started once it knows the ledger, the
	// settings and the machine too.
	reached, started bool
	// nodeUID is empty while the Node does not exist.
	nodeUID types.UID
	// state is as last seen. Once it is deleted, only its taints and alerts remain.
	state   *v1alpha2.GpuAllocationState
	cluster cluster
	sick    health.Reasons
	effects map[string]resourceapi.DeviceTaintEffect
	// registered is true once the kubelet has accepted the plugin. If it refused, rejection says why.
	registered bool
	rejection  string
	// uninstalling is true while the chart's hook asks for the node to be cleared, and drained once it is.
	uninstalling, drained bool
	// uses is nil until the kubelet has been asked. disagreements counts those that last.
	uses          []v1alpha2.DeviceUse
	disagreements int
	// vitals returns what the last examination of each GPU has measured.
	vitals func() map[string]health.Vitals
	// retiring is what the controller is asked about, as in spec.retiredOffers.
	retiring map[string]string
	// overusing holds the pods that the controller is to evict, by UID.
	overusing map[string]v1alpha2.OverusingPod
	// troubles says, by the reason of its Event, what is wrong with the installation.
	troubles map[string]string
}

func (f facts) view(report node.Report) offer.View {
	return offer.View{
		Taints: f.state.Spec.TaintedDevices, Sick: f.sick, Unexamined: report.InVMs, Effects: f.effects,
		Usage: report.Usage, Features: f.cluster.features,
	}
}

// claimName fills in what Intel's driver does not keep, but the controller learns.
func (f facts) claimName(uid string, name types.NamespacedName) types.NamespacedName {
	// A pod can be deleted before the start has read the state.
	if name.Name != "" || f.state == nil {
		return name
	}
	reservation := f.state.Spec.AllocatedClaims[uid]
	return types.NamespacedName{Namespace: reservation.Namespace, Name: reservation.Name}
}

// board passes facts from the goroutines that learn them to those that publish them.
type board struct {
	mu      sync.Mutex
	facts   facts
	changed chan struct{}
	// measured is no fact, so that a scan wakes nobody.
	measured atomic.Pointer[usageapi.Report]
}

// read returns the facts, and a channel that is closed at their next change.
func (b *board) read() (current facts, outdated <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.facts, b.changed
}

func (b *board) update(edit func(*facts)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit(&b.facts)
	close(b.changed)
	b.changed = make(chan struct{})
}

// awaitFacts reports whether a condition came to hold before ctx ended.
func (b *board) awaitFacts(ctx context.Context, holds func(facts) bool) bool {
	for ctx.Err() == nil {
		current, outdated := b.read()
		if holds(current) {
			return true
		}
		select {
		case <-outdated:
		case <-ctx.Done():
		}
	}
	return false
}

func hasReached(f facts) bool { return f.reached }
func hasStarted(f facts) bool { return f.started }
